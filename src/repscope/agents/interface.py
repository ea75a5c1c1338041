"""What an RL algorithm is to repscope. The built-in ones and a user's own are all an `Agent`.

A run alternates two calls: its `Replay` collects some steps, and the agent learns from them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, final

import torch
from torch import Tensor, nn

from repscope.agents.holdings import Optimisers
from repscope.agents.replay import BufferReplay, Replay, Training
from repscope.agents.terms import TermRecord
from repscope.components.settings import Settings
from repscope.components.state import Stateful
from repscope.envs.actions import Actions
from repscope.errors import UserError
from repscope.networks.devices import to_device

if TYPE_CHECKING:
    from repscope.agents.collector import Collector

Output = Callable[[Tensor, Tensor, Tensor | None], Tensor]
"""A number for each of some images. It is also given the one image whose action is being
explained, and that image's state vector."""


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


class Agent(nn.Module, ABC):
    """An algorithm. It acts for `agent.rollout_length` steps of every env, and then learns.

    Only `act` and `learn` must be written. Its parameters and buffers, and the optimisers and
    schedulers that it makes in `__init__`, are checkpointed. Keep a counter in a buffer.
    """

    class Settings(Settings):
        """Extend this under the same name, and each field becomes a key under `agent.options`."""

    acts_on_states = False
    """Whether `act` also takes the environment's state vectors, as `states`."""

    def __init__(self, settings: "Agent.Settings", setup: Setup | None = None) -> None:
        """An agent without a `setup` builds its encoders itself, and names them in `encoders`."""
        super().__init__()
        self.settings = settings
        if setup:
            self.setup = setup
            self.actor_encoder, self.critic_encoder = setup.actor_encoder, setup.critic_encoder

    @abstractmethod
    def act(self, images: Tensor, generator: torch.Generator, *, evaluating: bool) -> Tensor:
        """An action for each image, without gradient. Draw from `generator`, on the CPU."""

    @abstractmethod
    def learn(self, replay: Replay) -> dict[str, Tensor] | TermRecord:
        """Step its optimisers. Gives scalars to log."""

    def encoders(self) -> dict[str, nn.Module]:
        """What is measured: `actor` and `critic`, or `shared`, in that order."""
        if self.actor_encoder is self.critic_encoder:
            return {"shared": self.actor_encoder}
        return {"actor": self.actor_encoder, "critic": self.critic_encoder}

    def acting_layer(self) -> nn.Module:
        """The module whose output the policy acts on, where an intervention erases a variable."""
        return self.actor_encoder

    def outputs(self) -> dict[str, Output]:
        """What saliency explains beside the encoders, such as the `value` and the `action`."""
        return {}

    def encoders_replaced(self) -> None:
        """Called before training, once the encoders have been given another run's weights."""

    def start_training(self, training: Training) -> Replay:
        """Get ready to learn, and give the `Replay` that will collect steps for `learn`."""

        def choose(collector: "Collector") -> tuple[Tensor, Tensor]:
            images = torch.tensor(collector.observation)  # a copy, which `act` may write to
            with torch.no_grad():
                actions = self.act(images, collector.generator, evaluating=False)
            return actions, actions

        return BufferReplay(training, choose, device_of(self))

    def training_state(self) -> dict[str, Stateful]:
        """By name, all that a checkpoint must hold beside the weights. This is asked for once."""
        return {"optimisers": Optimisers(self, type(self).__name__)}


@final
class Policy(nn.Module):
    """An agent as a function from images to actions, with a random stream of its own."""

    def __init__(self, agent: Agent, seed: int, *, evaluating: bool = False) -> None:
        super().__init__()
        self.agent, self._evaluating, self.takes_states = agent, evaluating, agent.acts_on_states
        self._generator = torch.Generator().manual_seed(seed)

    @torch.no_grad()
    def forward(self, images: Tensor, states: Tensor | None = None) -> Tensor:
        if self.takes_states and states is None:
            raise UserError("this policy also takes states: policy(images, env.state_vectors()).")
        extras = {"states": torch.as_tensor(states)} if self.takes_states else {}
        return self.agent.act(images, self._generator, evaluating=self._evaluating, **extras)


def device_of(module: nn.Module) -> torch.device:
    """Where a module's weights are."""
    return next(module.parameters()).device


def with_states(features: Tensor, states: Tensor | None) -> Tensor:
    """A head's input: the features, and any state vectors. One vector may stand for every row."""
    if states is None:
        return features
    states = to_device(states, features.device).to(features.dtype)
    return torch.cat([features, states.expand(len(features), -1)], dim=1)
