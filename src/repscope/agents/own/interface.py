"""What an algorithm of one's own is, and what it is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, final

import numpy as np
import torch
from torch import Tensor, nn

from repscope.agents.replay import ReplayBuffer
from repscope.agents.sample import Numbers
from repscope.envs.actions import Actions
from repscope.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What the run's keys have made for an agent."""

    actor_encoder: nn.Module
    """From images on the scale 0 to 255 to latents. `agent.encoder` chooses it."""
    critic_encoder: nn.Module
    """The same module, unless `agent.shared_encoder` is false."""
    latent_size: int
    actions: Actions
    discount: float


class Steps(NamedTuple):
    """Transitions (o, a, r, o′), on the agent's device. o′ is never of another episode."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    """Raw."""
    next_observations: Tensor
    terminated: Tensor
    """o′ ends its episode, other than by a time limit."""
    ended: Tensor
    """o′ ends it, for either reason."""


@final
class Replay:
    """All that an agent has played and that its buffer still holds."""

    def __init__(
        self, buffer: ReplayBuffer, length: int, step: int, generator: torch.Generator
    ) -> None:
        self._buffer, self._length = buffer, length
        self.step = step
        """Environment steps so far."""
        self.generator = generator
        """A random stream on the CPU, which is checkpointed."""

    def rollout(self) -> Steps:
        """What was played since the last call of `learn`, as [steps, envs, ...]."""
        count, num_envs = self._buffer.count, self._buffer.stride
        rows = self._steps(np.arange(count - self._length * num_envs, count))
        return Steps(*(each.view(-1, num_envs, *each.shape[1:]) for each in rows))

    def sample(self, rows: int) -> Steps:
        """Transitions drawn uniformly from the newest `agent.buffer_size`, as [rows, ...]."""
        return self._steps(self._buffer.draw(rows, self.generator))

    def _steps(self, numbers: Numbers) -> Steps:
        buffer, names = self._buffer, ("actions", "rewards", "terminated", "ended")
        return Steps(
            observations=buffer.images(numbers),
            next_observations=buffer.images(numbers, 1),
            **{name: buffer.column(name, numbers) for name in names},
        )


class Agent(nn.Module, ABC):
    """An algorithm. It acts for `agent.rollout_length` steps of every env, and then learns.

    Its parameters and buffers, and the optimisers and schedulers that it makes in `__init__`, are
    checkpointed. Keep a counter in a buffer.
    """

    class Settings(Settings):
        """Extend this under the same name, and each field becomes a key under `agent.options`."""

    def __init__(self, settings: "Agent.Settings", setup: Setup) -> None:
        super().__init__()
        self.settings, self.setup = settings, setup
        self.actor_encoder, self.critic_encoder = setup.actor_encoder, setup.critic_encoder

    @abstractmethod
    def act(self, images: Tensor, generator: torch.Generator, *, evaluating: bool) -> Tensor:
        """An action for each image, without gradient. Draw from `generator`, on the CPU."""

    @abstractmethod
    def learn(self, replay: Replay) -> dict[str, Tensor]:
        """Step its optimisers. Gives scalars to log."""
