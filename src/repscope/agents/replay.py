"""Collecting an agent's steps, and handing them to its `learn`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, final

import numpy as np
import torch
from torch import Tensor

from repscope.agents.collector import Collector
from repscope.agents.replay_buffer import ReplayBuffer
from repscope.agents.sample import Numbers, Store
from repscope.agents.settings import AgentSettings, NetworkSettings
from repscope.components.observations import Tensors, for_each_entry
from repscope.components.seeding import derive_seed
from repscope.components.state import Stateful
from repscope.envs.contract import Environment
from repscope.objectives.interface import Role

OnProgress = Callable[[float], None]
"""Is told now and then how far a long update has come, in environment steps."""
Choose = Callable[[Collector], tuple[Tensor, Tensor]]
"""Gives each env's next action: as the environment takes it, and as the buffer stores it."""


class Training(NamedTuple):
    """What a run gives an agent to train with."""

    env: Environment
    settings: AgentSettings
    networks: dict[Role, NetworkSettings]
    seed: int
    chunk_size: int
    compiled: bool = False


class Steps(NamedTuple):
    """Transitions (o, a, r, o′), on the agent's device. o′ is never of another episode."""

    observations: Any
    """A tensor, or a dictionary of tensors, as `act` takes them."""
    actions: Tensor
    rewards: Tensor
    """Raw."""
    next_observations: Any
    terminated: Tensor
    """o′ ends its episode, other than by a time limit."""
    ended: Tensor
    """o′ ends it, for either reason."""


class Replay(ABC):
    """All that an agent has played and that is still held."""

    def __init__(self, collector: Collector, seed: int) -> None:
        self.collector, self._space = collector, collector.env.observation_space
        self.step = 0
        """Environment steps so far."""
        self.generator = torch.Generator().manual_seed(derive_seed(seed, "minibatches"))
        """A random stream on the CPU, which is checkpointed."""

    def rollout(self) -> Steps:
        """What was played since the last call of `learn`, as [steps, envs, ...]."""
        numbers = self._newest_numbers()
        by_step = partial(torch.unflatten, dim=0, sizes=numbers.shape)
        return Steps(*(for_each_entry(by_step, each) for each in self._steps(numbers.ravel())))

    def newest_observations(self) -> Tensors:
        """Those of `rollout`, as [rows, ...]."""
        return self._space.unpack(self.store.packed(self._newest_numbers().ravel()))

    def sample(self, rows: int) -> Steps:
        """Transitions drawn uniformly from the newest `agent.buffer_size`, as [rows, ...]."""
        return self._steps(self.store.draw(rows, self.generator))

    @property
    @abstractmethod
    def store(self) -> Store:
        """The transitions, by number."""

    @abstractmethod
    def collect(self, on_progress: OnProgress) -> None:
        """Play the steps that come before the next call of `learn`."""

    def after_learning(self) -> None:  # noqa: B027 (most have nothing left to do)
        """Finish whatever `collect` left for after `learn`."""

    @abstractmethod
    def spread(self, count: int) -> Numbers:
        """Up to so many of the transitions held, evenly spaced. It draws no random number."""

    def parts(self) -> dict[str, Stateful]:
        """By name, all of it that a checkpoint must hold."""
        return {"collector": self.collector}

    @abstractmethod
    def _newest_numbers(self) -> Numbers:
        """Those of the transitions that `collect` last added, [steps, envs]."""

    def _steps(self, numbers: Numbers) -> Steps:
        store, names = self.store, ("actions", "rewards", "terminated", "ended")
        return Steps(
            observations=self._space.unpack(store.packed(numbers)),
            next_observations=self._space.unpack(store.packed(numbers, 1)),
            **{name: store.column(name, numbers) for name in names},
        )


@final
class BufferReplay(Replay):
    """Keeps the newest transitions in a replay buffer.

    With `overlap`, the envs step after `learn`, so that a GPU and the simulator work at once.
    """

    def __init__(
        self,
        training: Training,
        choose: Choose,
        device: torch.device,
        *,
        recent_episodes: int = 100,
        overlap: bool = False,
    ) -> None:
        env, settings = training.env, training.settings
        collector = Collector(env, derive_seed(training.seed, "actions"), recent_episodes)
        super().__init__(collector, training.seed)
        self.buffer = ReplayBuffer(
            settings.capacity(env.num_envs), env.observation_space, device, env.num_envs
        )
        self._choose, self._length, self._overlap = choose, settings.steps_at_a_time, overlap
        self._postponed: list[Callable[[], None]] = []

    @property
    def store(self) -> ReplayBuffer:
        return self.buffer

    def collect(self, on_progress: OnProgress) -> None:
        collector = self.collector
        for _ in range(self._length):
            play = partial(collector.take_into, self.buffer, *self._choose(collector))
            if self._overlap and self.buffer.count > 0:
                self._postponed.append(play)
            else:
                play()
            self.step += collector.env.num_envs * collector.env.steps_per_action

    def after_learning(self) -> None:
        while self._postponed:
            self._postponed.pop()()

    def spread(self, count: int) -> Numbers:
        oldest, newest = self.buffer.oldest, self.buffer.count - 1
        return np.linspace(oldest, newest, min(count, newest + 1 - oldest), dtype=int)

    def parts(self) -> dict[str, Stateful]:
        return super().parts() | {"buffer": self.buffer}

    def _newest_numbers(self) -> Numbers:
        count, num_envs = self.buffer.count, self.buffer.stride
        return np.arange(count - self._length * num_envs, count).reshape(-1, num_envs)
