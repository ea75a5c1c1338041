"""A batch of simulators that each repeat themselves from a seed.

This is where they get their action repeat, time limit and frame stack. Their state is each env's
episode number and actions so far, which are replayed to restore it.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from repscope.components.observations import (
    Entry,
    Image,
    Numbers,
    Observations,
    ObservationSpace,
    named,
    unnamed,
)
from repscope.components.seeding import derive_seed
from repscope.components.settings import Few, TimeLimit
from repscope.components.state import State
from repscope.envs.actions import Actions
from repscope.envs.contract import (
    Environment,
    EnvSettings,
    Restart,
    Step,
    check_observation_size,
)
from repscope.errors import UserError

_LARGEST_REWARD = float(np.finfo(np.float32).max)


class ReplayedSettings(EnvSettings):
    """The `env.*` keys that all such environments have."""

    frame_stack: Few = 3
    """Frames in an observation, oldest first."""
    action_repeat: Few = 1
    """Environment steps for each action. Their rewards are summed."""
    time_limit: TimeLimit = 1000
    """An episode that has not ended by this many environment steps is truncated."""

    @property
    def steps_per_action(self) -> int:
        return self.action_repeat


class Outcome(NamedTuple):
    """Of one step of one simulator."""

    reward: float
    terminated: bool
    truncated: bool


class Simulator(ABC):
    """One env."""

    actions: Actions

    @abstractmethod
    def reset(self, seed: int) -> int:
        """Start the episode that this seed stands for, and give its level's id."""

    @abstractmethod
    def step(self, action: NDArray[Any]) -> Outcome:
        """One environment step."""

    def close(self) -> None:  # noqa: B027 (most hold nothing to release)
        """Release what it holds."""


S = TypeVar("S", bound=Simulator)


class ReplayedEnvironment(Environment, Generic[S]):
    """Envs step one after another, and are observed together.

    The frame stack is of an observation's images. If it has none, it is of its numbers.
    """

    def __init__(self, simulators: list[S], seeds: list[int], settings: ReplayedSettings) -> None:
        self.simulators, self._seeds, self._settings = simulators, seeds, settings
        self.num_envs, self.actions = len(simulators), simulators[0].actions
        self.steps_per_action = settings.action_repeat
        self._episodes, self._levels = np.zeros((2, self.num_envs), np.int64)
        self._times = [0] * self.num_envs
        self._histories: list[list[NDArray[Any]]] = [[] for _ in simulators]
        for env_id in range(self.num_envs):
            self._begin(env_id)
        first = named(self.observe(simulators))
        entries = self.describe(first)
        kind = Image if any(isinstance(each, Image) for each in entries.values()) else Numbers
        self._stacked = [name for name, each in entries.items() if isinstance(each, kind)]
        if settings.frame_stack == 1:
            self._stacked = []
        stacks = {name: _stack_of(entries[name], settings.frame_stack) for name in self._stacked}
        self.observation_space = ObservationSpace(entries | stacks)
        check_observation_size(self.observation_space.pixels * settings.frame_stack)
        self._entries = self._repeated(first)

    @abstractmethod
    def observe(self, simulators: list[S]) -> Observations:
        """The current observation of each, with one frame in any image."""

    def describe(self, first: dict[str, NDArray[Any]]) -> dict[str, Entry]:
        """What each entry of such observations is. By default, bytes are images."""
        return {
            name: Image(each.shape[1:], each.shape[1])
            if each.dtype == np.uint8
            else Numbers(each.shape[1:])
            for name, each in first.items()
        }

    def reset(self) -> Observations:
        self._episodes += 1
        return self._restart(np.ones(self.num_envs, bool))

    def step(self, actions: ArrayLike) -> Step:
        executed = self.actions.executed(actions, self.num_envs)
        outcomes = [self._act(env_id, action) for env_id, action in enumerate(executed)]
        rewards, terminations, truncations = zip(*outcomes, strict=True)
        if not all(abs(reward) <= _LARGEST_REWARD for reward in rewards):
            raise UserError(f"{self._settings.task} gave a reward that is NaN or infinite.")
        entries = named(self.observe(self.simulators))
        for name in self._stacked:
            older = self._entries[name][:, entries[name].shape[1] :]
            entries[name] = np.concatenate([older, entries[name]], axis=1)
        self._entries = entries
        terminated, truncated = np.array(terminations), np.array(truncations)
        level, observation = self._levels.copy(), unnamed(entries)
        if any(terminations) or any(truncations):
            self._episodes += terminated | truncated
            observation = self._restart(terminated | truncated)
        return Step(
            observation=observation,
            reward=np.array(rewards, np.float32),
            terminated=terminated,
            truncated=truncated,
            last_observation=unnamed(entries),
            level=level,
        )

    def state_dict(self) -> State:
        return {
            "episodes": self._episodes.copy(),
            "histories": [np.array(history) for history in self._histories],
            "observation": unnamed({name: each.copy() for name, each in self._entries.items()}),
        }

    def load_state_dict(self, state: State) -> Restart | None:
        self._episodes[:] = state["episodes"]
        self._entries = {name: each.copy() for name, each in named(state["observation"]).items()}
        astray = np.zeros(self.num_envs, bool)
        for env_id, history in enumerate(state["histories"]):
            self._begin(env_id)
            astray[env_id] = any(any(self._act(env_id, action)[1:]) for action in history)
        for name, now in named(self.observe(self.simulators)).items():
            saved = self._entries[name]
            newest = saved[:, -now.shape[1] :] if name in self._stacked else saved
            astray |= (now != newest).reshape(self.num_envs, -1).any(axis=1)
        return Restart(astray, self._restart(astray)) if astray.any() else None

    def close(self) -> None:
        for simulator in self.simulators:
            simulator.close()

    def _begin(self, env_id: int) -> None:
        seed = derive_seed(self._seeds[env_id], int(self._episodes[env_id]))
        self._levels[env_id], self._times[env_id] = self.simulators[env_id].reset(seed), 0
        self._histories[env_id] = []

    def _act(self, env_id: int, action: NDArray[Any]) -> Outcome:
        self._histories[env_id].append(action)
        total = 0.0
        for _ in range(self._settings.action_repeat):
            reward, terminated, truncated = self.simulators[env_id].step(action)
            total += reward
            self._times[env_id] += 1
            truncated = truncated or self._times[env_id] >= self._settings.time_limit
            if terminated or truncated:
                break
        return Outcome(total, terminated, truncated and not terminated)

    def _restart(self, which: NDArray[np.bool_]) -> Observations:
        """Begin these envs' current episodes, and give every env's observation."""
        if which.any():
            env_ids = np.flatnonzero(which).tolist()
            for env_id in env_ids:
                self._begin(env_id)
            first = named(self.observe([self.simulators[env_id] for env_id in env_ids]))
            self._entries = {name: each.copy() for name, each in self._entries.items()}
            for name, each in self._repeated(first).items():
                self._entries[name][env_ids] = each
        return unnamed(self._entries)

    def _repeated(self, first: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """An episode's first observation, whose frame fills the whole stack."""
        count = self._settings.frame_stack
        return first | {name: np.concatenate([first[name]] * count, 1) for name in self._stacked}


def _stack_of(entry: Any, count: int) -> Entry:
    stack: Entry = replace(entry, shape=(count * entry.shape[0], *entry.shape[1:]))
    return stack
