"""Procgen's 16 games (Cobbe et al., 2020) through EnvPool."""

from typing import Any, Literal, final

import numpy as np
from numpy.typing import NDArray
from pydantic import field_validator

from repscope.components.observations import Image, ObservationSpace
from repscope.components.settings import Count
from repscope.components.state import State
from repscope.envs.actions import Discrete
from repscope.envs.contract import (
    Environment,
    EnvSettings,
    Spaces,
    Split,
    env_seeds,
    level_range,
)
from repscope.envs.envpool_loader import load_envpool
from repscope.envs.pooled import Ids, Info, PoolEnvironment
from repscope.errors import unknown

EASY_RETURN_RANGE = {
    "bigfish": (1, 40),
    "bossfight": (0.5, 13),
    "caveflyer": (3.5, 12),
    "chaser": (0.5, 13),
    "climber": (2, 12.6),
    "coinrun": (5, 10),
    "dodgeball": (1.5, 19),
    "fruitbot": (-1.5, 32.4),
    "heist": (3.5, 10),
    "jumper": (3, 10),
    "leaper": (3, 10),
    "maze": (5, 10),
    "miner": (1.5, 13),
    "ninja": (3.5, 10),
    "plunder": (4.5, 30),
    "starpilot": (2.5, 64),
}
"""The returns that score 0 and 1 in easy mode."""
GAMES = tuple(EASY_RETURN_RANGE)

_FRAME = Image((3, 64, 64))
_STAY, _MOVES = 4, 9  # of the actions: the first nine are directions, and the middle one is none


class ProcgenSettings(EnvSettings):
    """The `env.*` keys of Procgen."""

    task: str = "starpilot"
    """One of the 16 games."""
    num_levels: Count = 200
    """Training levels, with ids from 0. All later ids are test levels."""
    difficulty: Literal["easy", "hard"] = "easy"
    """Procgen's distribution mode."""

    @field_validator("task")
    @classmethod
    def _is_a_game(cls, task: str) -> str:
        if task not in GAMES:
            raise unknown("Procgen game", task, GAMES)
        return task

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        return Procgen(self, level_range(self.num_levels, split), env_seeds(seed, split, num_envs))

    def spaces(self) -> Spaces:
        """Known beforehand, so that loading a run needs no EnvPool."""
        return Spaces(ObservationSpace.of(_FRAME), Procgen.actions)


@final
class Procgen(PoolEnvironment):
    """One thing outlives a reset, the last move, by which dodgeball aims. In restoring a game, it
    is made again before that reset.
    """

    actions = Discrete(15)
    frame_rate = 15

    def __init__(self, settings: ProcgenSettings, levels: range, seeds: list[int]) -> None:
        self.num_levels, self._settings, self._levels = len(levels), settings, levels
        super().__init__(seeds, _FRAME)

    def state_dict(self) -> State:
        return super().state_dict() | {"carried_moves": self._carried_moves.copy()}

    def score(
        self, returns: NDArray[np.float64], levels: NDArray[np.int64]
    ) -> NDArray[np.float64] | None:
        if self._settings.difficulty != "easy":
            return None
        low, high = EASY_RETURN_RANGE[self._settings.task]
        return (returns - low) / (high - low)

    def _make_pool(self, **options: Any) -> Any:
        self._last_moves, self._carried_moves = np.full((2, self.num_envs), _STAY)
        return load_envpool().make(
            f"{self._settings.task.capitalize()}{self._settings.difficulty.capitalize()}-v0",
            env_type="gymnasium",
            start_level=self._levels.start,
            num_levels=len(self._levels),
            **options,
        )

    def _levels_of(self, info: Info) -> NDArray[np.int64]:
        return info["level_seed"].astype(np.int64)

    def _note_reset(self, env_ids: Ids, info: Info) -> None:
        self._carried_moves[env_ids] = self._last_moves[env_ids]

    def _note_step(self, env_ids: Ids, actions: Ids, info: Info) -> None:
        moved = (actions < _MOVES) & (actions != _STAY)
        self._last_moves[env_ids[moved]] = actions[moved]

    def _before_last_reset(self, state: State) -> None:
        moves = state["carried_moves"]
        moved = np.flatnonzero(moves != _STAY)
        self._replay(moved, moves[moved])
