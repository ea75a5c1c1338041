"""Procgen's 16 games (Cobbe et al., 2020) through EnvPool."""

import zlib
from importlib.metadata import version
from typing import Literal, final

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from pydantic import field_validator

from repscope.envs.actions import Discrete
from repscope.envs.contract import (
    Environment,
    EnvSettings,
    Images,
    Restart,
    Spaces,
    Split,
    Step,
    env_seeds,
    level_range,
)
from repscope.envs.suites.procgen.loader import load_envpool
from repscope.errors import UserError, unknown
from repscope.settings import Count
from repscope.state import State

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
        return Spaces(Procgen.observation_shape, Procgen.actions)


@final
class Procgen(Environment):
    """EnvPool, less its filler step, and with a state that can be saved.

    EnvPool cannot save a game. But an env's level depends only on its seed and on how often it
    was reset, so that count and the current episode's actions bring the game back. One thing
    outlives a reset, the last move, by which dodgeball aims. It is made again before that reset.
    """

    observation_shape = (3, 64, 64)
    actions = Discrete(15)
    frame_rate = 15
    _histories: list[list[int]]
    _observation: Images

    def __init__(self, settings: ProcgenSettings, levels: range, seeds: list[int]) -> None:
        self.num_envs, self.num_levels = len(seeds), len(levels)
        self._settings, self._levels, self._seeds = settings, levels, seeds
        self._open()

    def reset(self) -> Images:
        self._observation = self._begin(np.arange(self.num_envs))
        return self._observation

    def step(self, actions: ArrayLike) -> Step:
        if not self._resets.all():
            raise UserError("call reset() before the first step().")
        executed = self.actions.executed(actions, self.num_envs)
        last_observation, reward, terminated, truncated, info = self._pool.step(
            executed.astype(np.int32)
        )
        for history, action in zip(self._histories, executed.tolist(), strict=True):
            history.append(action)
        self._note_moves(np.arange(self.num_envs), executed)
        self._observation = last_observation
        if (ended := np.flatnonzero(terminated | truncated)).size:
            self._observation = last_observation.copy()
            self._observation[ended] = self._begin(ended)
        return Step(
            observation=self._observation,
            reward=reward,
            terminated=terminated & ~truncated,
            truncated=truncated,
            last_observation=last_observation,
            level=info["level_seed"].astype(np.int64),
        )

    def state_dict(self) -> State:
        return {
            "resets": self._resets.copy(),
            "histories": [np.array(history, np.uint8) for history in self._histories],
            "carried_moves": self._carried_moves.copy(),
            "checksums": self._checksums(),
        }

    def load_state_dict(self, state: State) -> Restart | None:
        self.close()
        self._open()
        while (behind := np.flatnonzero(self._resets < state["resets"] - 1)).size:
            self._begin(behind)
        moves = np.asarray(state.get("carried_moves", self._carried_moves))  # 0.1.0 saved none
        self._replay(moved := np.flatnonzero(moves != _STAY), moves[moved])
        if (begun := np.flatnonzero(state["resets"])).size:
            self._observation[begun] = self._begin(begun)
        self._histories = [history.tolist() for history in state["histories"]]
        lengths = np.array([len(history) for history in self._histories])
        for time in range(lengths.max()):
            env_ids = np.flatnonzero(lengths > time)
            self._replay(env_ids, np.array([self._histories[env_id][time] for env_id in env_ids]))
        if not (astray := self._astray(state)).any():
            return None
        self._observation[astray] = self._begin(np.flatnonzero(astray))
        return Restart(astray, self._observation)

    def score(
        self, returns: NDArray[np.float64], levels: NDArray[np.int64]
    ) -> NDArray[np.float64] | None:
        if self._settings.difficulty != "easy":
            return None
        low, high = EASY_RETURN_RANGE[self._settings.task]
        return (returns - low) / (high - low)

    def provenance(self) -> dict[str, str]:
        return {"renderer": f"envpool {version('envpool')}"}

    def close(self) -> None:
        self._pool.close()

    def _open(self) -> None:
        self._pool = load_envpool().make(
            f"{self._settings.task.capitalize()}{self._settings.difficulty.capitalize()}-v0",
            env_type="gymnasium",
            num_envs=self.num_envs,
            num_threads=min(self.num_envs, torch.get_num_threads()),
            seed=[seed % 2**31 for seed in self._seeds],
            start_level=self._levels.start,
            num_levels=len(self._levels),
        )
        self._resets = np.zeros(self.num_envs, np.int64)
        self._last_moves, self._carried_moves = np.full((2, self.num_envs), _STAY)
        self._histories = [[] for _ in range(self.num_envs)]
        self._observation = np.zeros((self.num_envs, *self.observation_shape), np.uint8)

    def _begin(self, env_ids: NDArray[np.int64]) -> Images:
        """Start a new episode in these envs, which spares them the filler step."""
        self._resets[env_ids] += 1
        self._carried_moves[env_ids] = self._last_moves[env_ids]
        for env_id in env_ids:
            self._histories[env_id].clear()
        observation: Images = self._pool.reset(env_ids.astype(np.int32))[0]
        return observation

    def _note_moves(self, env_ids: NDArray[np.int64], actions: NDArray[np.int64]) -> None:
        moved = (actions < _MOVES) & (actions != _STAY)
        self._last_moves[env_ids[moved]] = actions[moved]

    def _replay(self, env_ids: NDArray[np.int64], actions: NDArray[np.int64]) -> None:
        if env_ids.size:
            step = self._pool.step(actions.astype(np.int32), env_ids.astype(np.int32))
            self._observation[env_ids] = step[0]
            self._note_moves(env_ids, actions)

    def _checksums(self) -> NDArray[np.int64]:
        return np.array([zlib.crc32(frame.tobytes()) for frame in self._observation])

    def _astray(self, state: State) -> NDArray[np.bool_]:
        """The envs that are not known to be as they were saved."""
        if "checksums" in state:
            return np.asarray(self._checksums() != state["checksums"])
        differs = zlib.crc32(self._observation.tobytes()) != state["checksum"]
        unknown_aim = (self._last_moves == _STAY) & (self._resets > 1)
        return np.asarray(differs | (unknown_aim & (self._settings.task == "dodgeball")))
