"""Correlated DM Control (Dunion et al., 2023): two bodies, and a colour that mostly tells which."""

import copy
import importlib
import os
from functools import cache, lru_cache
from typing import Any, NamedTuple, final

import mujoco  # before dm_control, so that its own choice of OpenGL is left as it is
import numpy as np
from numpy.typing import NDArray

from repscope.envs.actions import Box
from repscope.envs.contract import Pictures, Split, member_seeds
from repscope.envs.control.settings import CorrelatedSettings
from repscope.envs.control.suite_models import suite_model
from repscope.envs.rendering.base import Renderer
from repscope.envs.rendering.choice import make_renderer
from repscope.envs.replayed import Outcome, ReplayedWorld, Simulator

SCENARIOS = ("A blue", "A green", "B blue", "B green", "A other", "B other")
"""By level id."""
_RGB = {"blue": (0.0, 0.0, 1.0), "green": (0.0, 1.0, 0.0)}
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Scenario(NamedTuple):
    """What an episode's seed decides."""

    variant: str
    colour: str
    physics_seed: int


def draw_scenario(seed: int, settings: CorrelatedSettings, correlation: float) -> Scenario:
    """A or B evenly, then a colour with P(blue | A) = P(green | B) = ρ, unless keys fix them."""
    generator = np.random.default_rng(seed)
    variant_draw, colour_draw = generator.random(2)
    variant = "AB"[int(variant_draw < 0.5)] if settings.variant == "either" else settings.variant
    colour = settings.colour if isinstance(settings.colour, str) else "other"
    if colour == "correlated":
        colour = "blue" if (colour_draw < correlation) == (variant == "A") else "green"
    return Scenario(variant, colour, int(generator.integers(2**32)))


@final
class SuiteTask(Simulator):
    """dm_control's own task, on either variant's physics."""

    def __init__(self, settings: CorrelatedSettings, correlation: float) -> None:
        self._settings, self._correlation = settings, correlation
        self._env = cache(lambda variant: _suite_environment(settings.task, variant))
        self.reset(0)
        bounds = self._env(self.scenario.variant).action_spec()
        self.actions = Box(tuple(bounds.minimum.tolist()), tuple(bounds.maximum.tolist()))

    @property
    def physics(self) -> Any:
        return self._env(self.scenario.variant).physics

    def reset(self, seed: int) -> int:
        self.scenario = draw_scenario(seed, self._settings, self._correlation)
        env = self._env(self.scenario.variant)
        env.task.random.seed(self.scenario.physics_seed)
        env.reset()
        return SCENARIOS.index(f"{self.scenario.variant} {self.scenario.colour}")

    def step(self, action: NDArray[Any]) -> Outcome:
        env = self._env(self.scenario.variant)
        env.task.before_step(action, env.physics)
        env.physics.step(round(env.control_timestep() / env.physics.timestep()))
        env.task.after_step(env.physics)
        return Outcome(float(env.task.get_reward(env.physics)), False, False)


@final
class Correlated(ReplayedWorld[SuiteTask]):
    """The level's id is the scenario. The two splits differ in their correlation."""

    num_levels = 4

    def __init__(
        self, settings: CorrelatedSettings, split: Split, seed: int, num_envs: int
    ) -> None:
        self._own = settings
        self._renderers: dict[str, Renderer] = {}
        self._colours = _RGB | {"other": settings.colour}
        correlation = settings.correlation if split == "train" else settings.test_correlation
        tasks = [SuiteTask(settings, correlation) for _ in range(num_envs)]
        super().__init__(tasks, member_seeds(seed, split, num_envs), settings)

    def draw(self, simulators: list[SuiteTask]) -> Pictures:
        frames = np.empty((len(simulators), 3, self._own.size, self._own.size), np.uint8)
        variants = np.array([task.scenario.variant for task in simulators])
        for variant in sorted(set(variants)):
            tasks = [task for task in simulators if task.scenario.variant == variant]
            if variant not in self._renderers:
                model: mujoco.MjModel = tasks[0].physics.model.ptr
                self._renderers[variant] = make_renderer(self._own.renderer, model, self._own.size)
            datas = [task.physics.data.ptr for task in tasks]
            colours = np.array([self._colours[task.scenario.colour] for task in tasks])
            frames[variants == variant] = self._renderers[variant].render(datas, colours).pixels
        if self._own.greyscale:
            frames[:] = np.einsum("c,bchw->bhw", _LUMA, frames).round()[:, None]
        return frames

    def level_name(self, level: int) -> str:
        return SCENARIOS[level]

    def provenance(self) -> dict[str, str]:
        renderer = next(iter(self._renderers.values())).name
        return {"renderer": renderer, "physics": f"mujoco {mujoco.__version__}"}

    def close(self) -> None:
        for renderer in self._renderers.values():
            renderer.close()


def _suite_environment(name: str, variant: str) -> Any:
    """A member's own task and state. All share the model, which is large and slow to compile."""
    shared = _shared_environment(name, variant)
    physics, task = shared.physics.copy(share_model=True), copy.deepcopy(shared.task)
    return type(shared)(physics, task, control_timestep=shared.control_timestep())


@lru_cache(maxsize=2)
def _shared_environment(name: str, variant: str) -> Any:
    """The stock environment, with this variant's model loaded in place of its own."""
    domain, _, task = name.partition("_")
    env = load_suite().load(domain, task)
    env.physics.reload_from_xml_string(*suite_model(domain, variant))
    return env


@cache
def load_suite() -> Any:
    """`dm_control.suite`, without the search for OpenGL that importing it starts."""
    chosen = "MUJOCO_GL" in os.environ
    os.environ.setdefault("MUJOCO_GL", "disable")
    try:
        return importlib.import_module("dm_control.suite")
    finally:
        if not chosen:
            del os.environ["MUJOCO_GL"]
