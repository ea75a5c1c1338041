"""The two engines that move a locomotion task, each with its stock rewards and endings."""

import io
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from importlib.metadata import version
from typing import Any, final

import gymnasium
import mujoco
import numpy as np
from numpy.typing import NDArray

from repscope.envs.actions import Box
from repscope.envs.mujoco_notices import without_deprecation_notices
from repscope.envs.replayed import Outcome
from repscope.envs.suites.distractors.stage import place_links, pose
from repscope.errors import UserError

GYMNASIUM_IDS = {
    "halfcheetah": "HalfCheetah-v5",
    "walker2d": "Walker2d-v5",
    "ant": "Ant-v5",
    "humanoid": "Humanoid-v5",
}


class Engine(ABC):
    """One body."""

    name: str
    actions: Box

    @abstractmethod
    def reset(self, level: int) -> None:
        """Go to the level's first state."""

    @abstractmethod
    def step(self, action: NDArray[Any]) -> Outcome:
        """One step, with no time limit."""

    @abstractmethod
    def show(self, stage: mujoco.MjModel, data: mujoco.MjData) -> None:
        """Pose a stage's body like this one."""


@final
class MujocoEngine(Engine):
    """Gymnasium's task."""

    name = f"mujoco {mujoco.__version__}"

    def __init__(self, task: str) -> None:
        with _quietly():
            self._env: Any = gymnasium.make(GYMNASIUM_IDS[task]).unwrapped
        space: Any = self._env.action_space
        self.actions = Box(tuple(space.low.tolist()), tuple(space.high.tolist()))

    def reset(self, level: int) -> None:
        self._env.reset(seed=level)

    def step(self, action: NDArray[Any]) -> Outcome:
        _, reward, terminated, _, _ = self._env.step(action)
        return Outcome(float(reward), bool(terminated), False)

    def show(self, stage: mujoco.MjModel, data: mujoco.MjData) -> None:
        pose(stage, data, self._env.data.qpos)


@final
class BraxEngine(Engine):
    """Brax's task, on its spring backend. One compilation serves every env of a process."""

    def __init__(self, task: str) -> None:
        self.name = f"brax {version('brax')} (spring)"
        self._reset, self._step, size = _compiled(task)
        self.actions = Box((-1.0,) * size, (1.0,) * size)

    def reset(self, level: int) -> None:
        self.state = self._reset(level)

    def step(self, action: NDArray[Any]) -> Outcome:
        self.state = self._step(self.state, action)
        return Outcome(float(self.state.reward), bool(self.state.done), False)

    def show(self, stage: mujoco.MjModel, data: mujoco.MjData) -> None:
        """Its joints are springs, so their angles alone would put a foot 0.1 m from where it is."""
        physics = self.state.pipeline_state
        pose(stage, data, np.asarray(physics.q, np.float64))
        place_links(stage, data, np.array(physics.x.pos, float), np.array(physics.x.rot, float))


@cache
def _compiled(task: str) -> tuple[Callable[..., Any], Callable[..., Any], int]:
    if int(mujoco.__version__.partition(".")[0]) > 3:
        raise UserError(
            f"Brax needs MuJoCo 3, and this is {mujoco.__version__}. In a new virtual "
            'environment, in repscope\'s folder, run: pip install ".[brax]"'
        )
    with _quietly():
        import jax
        from brax import envs

        env = envs.get_environment(task, backend="spring")
    reset = jax.jit(lambda level: env.reset(jax.random.PRNGKey(level)))
    return reset, jax.jit(env.step), env.action_size


@contextmanager
def _quietly() -> Iterator[None]:
    """Load a stock task without the notices that a user can do nothing about.

    Brax warns that it is not maintained, and prints to the standard output, which `--json` needs.
    """
    with without_deprecation_notices(), warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.filterwarnings("ignore", "(JAXopt|Brax System).* maintained")
        yield
