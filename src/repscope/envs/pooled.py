"""A batch of games in EnvPool, less its filler step, and with a state that can be saved.

EnvPool cannot save a game. But an env's episode depends only on its seed and on how often it was
reset, so that count and the episode's actions bring the game back. A checksum tells if they did.
"""

import zlib
from abc import abstractmethod
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from repscope.components.observations import Image, ObservationSpace
from repscope.components.state import State
from repscope.envs.actions import Discrete
from repscope.envs.contract import Environment, Images, Restart, Step
from repscope.errors import UserError

Ids = NDArray[np.int64]
Info = dict[str, NDArray[Any]]


class PoolEnvironment(Environment):
    """A suite makes the pool, and may keep notes of what it reports."""

    actions: Discrete
    _histories: list[list[int]]
    _observation: Images

    def __init__(self, seeds: list[int], image: Image) -> None:
        self.observation_space, self._shape = ObservationSpace.of(image), image.shape
        self.num_envs, self._seeds = len(seeds), seeds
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
        life_lost = self._lives_lost(info)
        self._note_step(np.arange(self.num_envs), executed, info)
        self._observation = last_observation
        ended = np.flatnonzero(terminated | truncated)
        if ended.size:
            self._observation = last_observation.copy()
            self._observation[ended] = self._begin(ended)
        return Step(
            observation=self._observation,
            reward=reward,
            terminated=terminated & ~truncated,
            truncated=truncated,
            last_observation=last_observation,
            level=self._levels_of(info),
            life_lost=life_lost,
        )

    def state_dict(self) -> State:
        return {
            "resets": self._resets.copy(),
            "histories": [np.array(history, np.uint8) for history in self._histories],
            "checksums": self._checksums(),
        }

    def load_state_dict(self, state: State) -> Restart | None:
        self.close()
        self._open()
        for done in range(state["resets"].max() - 1):
            self._begin(np.flatnonzero(done < state["resets"] - 1))
        self._before_last_reset(state)
        begun = np.flatnonzero(state["resets"])
        if begun.size:
            self._observation[begun] = self._begin(begun)
        self._histories = [history.tolist() for history in state["histories"]]
        lengths = np.array([len(history) for history in self._histories])
        for time in range(lengths.max()):
            env_ids = np.flatnonzero(lengths > time)
            actions = np.array([self._histories[env_id][time] for env_id in env_ids])
            lengths[self._replay(env_ids, actions)] = -1  # it ended too soon
        astray = self._astray(state) | (lengths < 0)
        if not astray.any():
            return None
        self._observation[astray] = self._begin(np.flatnonzero(astray))
        return Restart(astray, self._observation)

    def provenance(self) -> dict[str, str]:
        return {"renderer": f"envpool {version('envpool')}"}

    def close(self) -> None:
        self._pool.close()

    @abstractmethod
    def _make_pool(self, **options: Any) -> Any:
        """With these options of EnvPool, and its own."""

    @abstractmethod
    def _levels_of(self, info: Info) -> Ids:
        """Each env's level."""

    @abstractmethod
    def _note_reset(self, env_ids: Ids, info: Info) -> None:
        """Take in the start of these envs' episodes."""

    @abstractmethod
    def _note_step(self, env_ids: Ids, actions: Ids, info: Info) -> None:
        """Take in a step of these envs."""

    def _lives_lost(self, info: Info) -> NDArray[np.bool_] | None:
        """In a step that is yet to be noted."""
        return None

    def _before_last_reset(self, state: State) -> None:
        """Bring back whatever outlives a reset."""

    def _open(self) -> None:
        self._pool = self._make_pool(
            num_envs=self.num_envs,
            num_threads=min(self.num_envs, torch.get_num_threads()),
            seed=[seed % 2**31 for seed in self._seeds],
        )
        self._resets = np.zeros(self.num_envs, np.int64)
        self._histories = [[] for _ in range(self.num_envs)]
        self._observation = np.zeros((self.num_envs, *self._shape), np.uint8)

    def _begin(self, env_ids: Ids) -> Images:
        """Start a new episode in these envs, which spares them the filler step."""
        self._resets[env_ids] += 1
        for env_id in env_ids:
            self._histories[env_id].clear()
        observation, info = self._pool.reset(env_ids.astype(np.int32))
        self._note_reset(env_ids, info)
        return np.asarray(observation)

    def _replay(self, env_ids: Ids, actions: Ids) -> Ids:
        """Step these envs, and give those whose episodes then end."""
        if not env_ids.size:
            return env_ids
        step = self._pool.step(actions.astype(np.int32), env_ids.astype(np.int32))
        self._observation[env_ids], _, terminated, truncated, info = step
        self._note_step(env_ids, actions, info)
        return np.asarray(env_ids[terminated | truncated])

    def _checksums(self) -> Ids:
        return np.array([zlib.crc32(frame.tobytes()) for frame in self._observation])

    def _astray(self, state: State) -> NDArray[np.bool_]:
        """The envs that are not known to be as they were saved."""
        return np.asarray(self._checksums() != state["checksums"])
