"""Correlated DM Control (Dunion et al., 2023): two bodies, and a colour that mostly tells which."""

import copy
import importlib
import os
from functools import cache, lru_cache
from typing import Any, final

import mujoco  # before dm_control, so that its own choice of OpenGL is left as it is
import numpy as np
from numpy.typing import NDArray

from repscope.envs.actions import Box
from repscope.envs.contract import Images, Split
from repscope.envs.replayed import Outcome
from repscope.envs.scenarios import ScenarioEnvironment, ScenarioSimulator
from repscope.envs.suites.correlated.settings import CorrelatedSettings
from repscope.envs.suites.correlated.suite_models import suite_model
from repscope.rendering.base import Renderer, make_drawable
from repscope.rendering.choice import make_renderer
from repscope.system.variables import variable_set


@final
class SuiteTask(ScenarioSimulator):
    """dm_control's own task, on either variant's physics."""

    def __init__(self, settings: CorrelatedSettings, correlation: float) -> None:
        super().__init__(settings, correlation)
        self._env = cache(lambda variant: _suite_environment(settings.task, variant))
        self.reset(0)
        bounds = self._env(self.scenario.variant).action_spec()
        self.actions = Box(tuple(bounds.minimum.tolist()), tuple(bounds.maximum.tolist()))

    @property
    def physics(self) -> Any:
        return self._env(self.scenario.variant).physics

    def begin(self) -> None:
        env = self._env(self.scenario.variant)
        env.task.random.seed(self.scenario.physics_seed)
        env.reset()

    def pose(self) -> NDArray[np.float64]:
        return np.array(self.physics.data.qpos)

    def step(self, action: NDArray[Any]) -> Outcome:
        env = self._env(self.scenario.variant)
        env.task.before_step(action, env.physics)
        env.physics.step(round(env.control_timestep() / env.physics.timestep()))
        env.task.after_step(env.physics)
        return Outcome(float(env.task.get_reward(env.physics)), False, False)


@final
class Correlated(ScenarioEnvironment[SuiteTask]):
    """Each variant has a model, and so a renderer, of its own."""

    def __init__(
        self, settings: CorrelatedSettings, split: Split, seed: int, num_envs: int
    ) -> None:
        self._own = settings
        self._renderers: dict[str, Renderer] = {}
        self._datas: dict[str, list[mujoco.MjData]] = {}
        super().__init__(settings, SuiteTask, split, seed, num_envs)
        model = self.simulators[0].physics.model.ptr
        self.pose_names = [model.joint(number).name for number in range(model.njnt)]
        self._turns = (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE) & (model.jnt_limited == 0)

    def named(self, poses: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
        """An image does not show how many whole turns a hinge has made."""
        return super().named(np.where(self._turns, (poses + np.pi) % (2 * np.pi) - np.pi, poses))

    def paint(
        self, variant: str, poses: NDArray[np.float64], colours: NDArray[np.float64]
    ) -> tuple[Images, NDArray[np.bool_]]:
        model = next(s.physics.model.ptr for s in self.simulators if s.scenario.variant == variant)
        if variant not in self._renderers:
            self._renderers[variant] = make_renderer(self._own.renderer, model, self._own.size)
        datas = self._datas.setdefault(variant, [])
        datas += [mujoco.MjData(model) for _ in range(len(poses) - len(datas))]
        for data, pose in zip(datas, poses, strict=False):
            data.qpos[:] = pose
            make_drawable(model, data)
        return self._renderers[variant].render(datas[: len(poses)], colours)

    def provenance(self) -> dict[str, str]:
        renderer = next(iter(self._renderers.values())).name
        return {"renderer": renderer, "physics": f"mujoco {mujoco.__version__}"}

    def close(self) -> None:
        for renderer in self._renderers.values():
            renderer.close()


def _suite_environment(name: str, variant: str) -> Any:
    """An env's own task and state. All share the model, which is large and slow to compile."""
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
    with variable_set("MUJOCO_GL", os.environ.get("MUJOCO_GL", "disable")):
        return importlib.import_module("dm_control.suite")
