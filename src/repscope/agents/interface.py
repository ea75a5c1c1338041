"""What an RL algorithm is to repscope. The built-in ones and a user's own are all an `Agent`.

A run alternates two calls: its `Replay` collects some steps, and the agent learns from them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from repscope.agents.holdings import Optimisers
from repscope.agents.replay import BufferReplay, Replay, Training
from repscope.agents.routes import Routes
from repscope.agents.sample import Sample
from repscope.agents.terms import TermRecord
from repscope.agents.treating import Patient
from repscope.components.observations import ObservationSpace, Tensors
from repscope.components.settings import Settings
from repscope.components.state import Stateful
from repscope.envs.actions import Actions
from repscope.errors import UserError
from repscope.networks.devices import to_device
from repscope.networks.recurrent import Recurrent

if TYPE_CHECKING:
    from repscope.agents.collector import Collector

Output = Callable[[Tensors, Tensors], Tensor]
"""A number for each of some observations. It is also given the one observation whose action is
being explained."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What the run's keys have made for an agent."""

    actor_encoder: nn.Module
    """From observations to latents. `agent.encoder` chooses it."""
    critic_encoder: nn.Module
    """The same module, unless `agent.shared_encoder` is false."""
    latent_size: int
    observations: ObservationSpace
    actions: Actions
    discount: float


class Agent(nn.Module, ABC):
    """An algorithm. It acts for `agent.rollout_length` steps of every env, and then learns.

    Only `act` and `learn` must be written. Its parameters and buffers, and the optimisers and
    schedulers that it makes in `__init__`, are checkpointed. Keep a counter in a buffer.
    """

    class Settings(Settings):
        """Extend this under the same name, and each field becomes a key under `agent.options`."""

    routes: Routes
    """Where it sends each entry of an observation."""

    def __init__(self, settings: "Agent.Settings", setup: Setup | None = None) -> None:
        """An agent without a `setup` builds its encoders itself, and names them in `encoders`."""
        super().__init__()
        self.settings = settings
        if setup:
            self.setup, self.routes = setup, Routes(setup.observations)
            self.actor_encoder, self.critic_encoder = setup.actor_encoder, setup.critic_encoder

    @abstractmethod
    def act(self, observations: Any, generator: torch.Generator, *, evaluating: bool) -> Tensor:
        """An action for each observation, without gradient. Draw from `generator`, on the CPU.

        Observations are a tensor or a dictionary of tensors, with images from 0 to 255.
        """

    @abstractmethod
    def learn(self, replay: Replay) -> dict[str, Tensor] | TermRecord:
        """Step its optimisers. Gives scalars to log."""

    def recurrent_policy(self, generator: torch.Generator, *, evaluating: bool) -> Recurrent | None:
        """What takes the place of `act`, if the agent has memory."""
        return None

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

    def whole_networks(self) -> dict[str, nn.Module]:
        """What is diagnosed layer by layer. Each has a method `outputs(sample)`."""
        return {name: _EncoderAlone(each) for name, each in self.encoders().items()}

    def fresh_networks(self, seed: int) -> dict[str, nn.Module]:
        """The same, with the first weights of another seed."""
        raise UserError("only the built-in algorithms can make fresh copies of their networks.")

    def own_loss(self, name: str, sample: Sample) -> Tensor | None:
        """What one of those networks minimises, without objectives. It must change nothing."""
        return None

    def patients(self, replay: Replay) -> list[Patient]:
        """The networks that treatments may be attached to."""
        return []

    def encoders_replaced(self) -> None:
        """Called before training, once the encoders have been given another run's weights."""

    def start_training(self, training: Training) -> Replay:
        """Get ready to learn, and give the `Replay` that will collect steps for `learn`."""

        def choose(collector: "Collector") -> tuple[Tensor, Tensor]:
            seen = self.routes.space.unpack(collector.packed.clone())  # `act` may write to it
            with torch.no_grad():
                actions = self.act(seen, collector.generator, evaluating=False)
            return actions, actions

        return BufferReplay(training, choose, device_of(self))

    def training_state(self) -> dict[str, Stateful]:
        """By name, all that a checkpoint must hold beside the weights. This is asked for once."""
        return {"optimisers": Optimisers(self, type(self).__name__)}


class _EncoderAlone(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def outputs(self, sample: Sample) -> Tensor:
        latents: Tensor = self.encoder(sample.observations)
        return latents


def device_of(module: nn.Module) -> torch.device:
    """Where a module's weights are."""
    return next(module.parameters()).device


def with_states(features: Tensor, states: Tensor | None) -> Tensor:
    """A head's input: the features, and any state vectors. One vector may stand for every row."""
    if states is None:
        return features
    states = to_device(states, features.device).to(features.dtype)
    return torch.cat([features, states.expand(len(features), -1)], dim=1)
