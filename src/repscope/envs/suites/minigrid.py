"""MiniGrid (Chevalier-Boisvert et al., 2023) through EnvPool.

EnvPool takes a seed only when a pool is made. So each episode has a pool of its own, which takes
under a millisecond, and a level is a seed.
"""

from importlib.metadata import version
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from repscope.components.registry import Rule
from repscope.components.settings import Count, Few, NumEnvs, TimeLimit
from repscope.envs.actions import Discrete
from repscope.envs.contract import Environment, Images, Split, env_seeds, level_range
from repscope.envs.envpool_loader import make_pool, pool_tasks
from repscope.envs.preset import ON_POLICY, SMOKE, Preset
from repscope.envs.replayed import Outcome, ReplayedEnvironment, ReplayedSettings, Simulator
from repscope.errors import unknown
from repscope.system.messages import warn

_PREFIX = "MiniGrid-"
_SCALES = np.array([25, 51, 127], np.uint8)
"""They spread a cell's object (0 to 10), colour (0 to 5) and state (0 to 2) over 0 to 255."""
_CELL = 2  # pixels a side
_NEED_THE_MISSION = ("Fetch", "GoToDoor", "GoToObject", "PutNear")


class MiniGridSettings(ReplayedSettings):
    """The `env.*` keys of MiniGrid."""

    task: str = "DoorKey-5x5-v0"
    """A MiniGrid id, such as DoorKey-5x5-v0. The prefix MiniGrid- may be left out."""
    num_envs: NumEnvs = 16
    """Envs that step together in training."""
    num_levels: Count = 200
    """Training levels, which are the seeds from 0. All later seeds are test levels."""
    frame_stack: Few = 1
    """Frames in an observation, oldest first."""
    time_limit: TimeLimit = 10_000
    """An episode is truncated by this many steps, if the task's own limit has not come."""

    @property
    def test_split(self) -> str:
        return "other seeds, whose layouts may repeat those of training"

    def has_continuous_actions(self) -> bool:
        return False

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        ids = [each for each in pool_tasks("MiniGrid") if each.startswith(_PREFIX)]
        task = _PREFIX + self.task.removeprefix(_PREFIX)
        if task not in ids:
            raise unknown("MiniGrid task", task, ids)
        if task.removeprefix(_PREFIX).startswith(_NEED_THE_MISSION):
            warn(
                f"{task} names its goal in a mission, which the agent is not told. "
                "So the agent can only guess."
            )
        grids = [Grid(task, level_range(self.num_levels, split)) for _ in range(num_envs)]
        return MiniGrid(grids, env_seeds(seed, split, num_envs), self)


@final
class Grid(Simulator):
    """One env."""

    def __init__(self, task: str, levels: range) -> None:
        self._task, self.levels = task, levels
        self._pool = make_pool(task, num_envs=1, num_threads=1)
        self.actions = Discrete(int(self._pool.action_space.n))

    def reset(self, seed: int) -> int:
        self.close()
        level = self.levels[seed % len(self.levels)]
        self._pool = make_pool(self._task, num_envs=1, num_threads=1, seed=level)
        self.observation, self.info = self._pool.reset()
        return level

    def step(self, action: NDArray[Any]) -> Outcome:
        step = self._pool.step(np.array([action], np.int32))
        self.observation, (reward,), (terminated,), (truncated,), self.info = step
        return Outcome(float(reward), bool(terminated or reward), bool(truncated))

    def close(self) -> None:
        self._pool.close()


@final
class MiniGrid(ReplayedEnvironment[Grid]):
    """The agent's own view of 7 × 7 cells, facing up. It is not told the mission."""

    frame_rate = 6

    @property
    def num_levels(self) -> int:  # type: ignore[override]
        return len(self.simulators[0].levels)

    def observe(self, simulators: list[Grid]) -> Images:
        cells = np.concatenate([grid.observation["image"] for grid in simulators]) * _SCALES
        return np.asarray(cells.transpose(0, 3, 2, 1).repeat(_CELL, axis=2).repeat(_CELL, axis=3))

    def provenance(self) -> dict[str, str]:
        return {"renderer": f"envpool {version('envpool')}"}

    def _true_state(self) -> dict[str, NDArray[Any]]:
        return {
            "position": np.concatenate([grid.info["agent_pos"] for grid in self.simulators]),
            "direction": np.concatenate(
                [grid.observation["direction"] for grid in self.simulators]
            ),
        }


PRESET = Preset(
    description="In MiniGrid, the agent walks a small grid of rooms, doors and keys, and sees only "
    "the cells before it. A level is the seed of a layout.",
    env=MiniGridSettings,
    tasks=(),
    defaults=(
        Rule({"steps": 300_000, "evaluation.episodes": 200, "evaluation.num_envs": 16}),
        Rule({"measurement.steps": 2**15, "measurement.num_envs": 16}),
        Rule(
            {
                "agent.encoder": "small",
                "agent.rollout_length": 128,
                "agent.discount": 0.99,
                "agent.scale_rewards": False,
                "agent.auxiliary_period": 8,
                "agent.auxiliary_rollouts": 8,
                "actor.learning_rate": 1e-3,
                "critic.learning_rate": 1e-3,
            },
            ON_POLICY,
        ),
        Rule({"actor.epochs": 4, "critic.epochs": 4}, {"agent.algorithm": "ppo"}),
    ),
    scale_caps=(Rule({"env.time_limit": 20}, SMOKE),),
)
