"""The networks of an off-policy agent. Inside it, every action runs from −1 to 1."""

import math
from typing import final

import torch
from torch import Tensor, nn

from repscope.agents.interface import Agent, Output, with_states
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.components.seeding import derive_seed, seeded_torch
from repscope.envs.actions import Box
from repscope.envs.contract import Spaces
from repscope.errors import UserError
from repscope.networks.encoders import OtherEncoder, other_encoder
from repscope.networks.features import Convolutions, FeatureEncoder
from repscope.networks.mlp import mlp
from repscope.networks.policies import SquashedGaussian
from repscope.system.messages import warn


@final
class Critic(nn.Module):
    """The encoder f, and two Q heads on its features."""

    def __init__(self, encoder: FeatureEncoder, inputs: int, hidden_size: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.heads = nn.ModuleList(mlp(inputs, hidden_size, 1) for _ in range(2))

    def q(self, features: Tensor, actions: Tensor, states: Tensor | None = None) -> Tensor:
        """Q1 and Q2, [2, batch]."""
        inputs = with_states(torch.cat([features, actions], dim=1), states)
        return torch.stack([head(inputs).squeeze(1) for head in self.heads])


class SoftActorCritic(Agent):
    """The networks. The actor has the critic's whole encoder, or its trunk, or nothing of it."""

    actor_encoder: FeatureEncoder

    def __init__(self, settings: OffPolicySettings, spaces: Spaces, seed: int) -> None:
        super().__init__(Agent.Settings())
        self._settings, actions = settings, spaces.actions
        if not isinstance(actions, Box):
            raise UserError(
                f"{settings.algorithm} needs continuous actions, and these are discrete. "
                "Set agent.algorithm to ppo, ppg or dcpg."
            )
        if not actions.bounded.all():
            warn(
                f"{settings.algorithm} squashes its actions, and some have no bound. "
                f"They are held to {actions.finite_ends.T.tolist()}. Bound them to reach further."
            )
        channels, height, width = spaces.shape
        shape = (spaces.frame_channels if settings.per_frame else channels, height, width)
        features, hidden = channels // shape[0] * settings.latent_size, settings.hidden_size

        actor_state, critic_state = settings.state_sizes(spaces)
        self.acts_on_states = bool(actor_state)

        def trunk() -> Convolutions | OtherEncoder:
            if settings.encoder == "convolutions":
                return Convolutions(shape, settings.convolutions, settings.channels)
            return other_encoder(settings.encoder, shape, spaces.frame_channels)

        def encoder(trunk: Convolutions | OtherEncoder) -> FeatureEncoder:
            return FeatureEncoder(trunk, trunk.latent_size, shape[0], settings.latent_size)

        with seeded_torch(derive_seed(seed, "weights", "critic")):
            inputs = features + actions.size + critic_state
            shared = trunk()
            self.critic = Critic(encoder(shared), inputs, hidden)
        with seeded_torch(derive_seed(seed, "weights", "actor")):
            self.policy_head = mlp(features + actor_state, hidden, 2 * actions.size)
            self.actor_encoder = self.critic.encoder
            if settings.encoder_names != ("shared",):
                self.actor_encoder = encoder(shared if settings.shared_encoder else trunk())
        self.log_temperature = nn.Parameter(torch.tensor(math.log(settings.initial_temperature)))
        ends = torch.tensor(actions.finite_ends.tolist())
        self.register_buffer("_ends", ends, persistent=False)

    def actor_parameters(self) -> list[nn.Parameter]:
        """What the actor's loss trains: all that it does not share with the critic."""
        shared = set(self.critic.parameters())
        own = [each for each in self.actor_encoder.parameters() if each not in shared]
        return [*own, *self.policy_head.parameters()]

    def policy(self, features: Tensor, states: Tensor | None = None) -> SquashedGaussian:
        """π(· | o), from the features that the actor's encoder gives for o."""
        bounds = self._settings.lowest_log_scale, self._settings.highest_log_scale
        inputs = with_states(features, states if self.acts_on_states else None)
        return SquashedGaussian(self.policy_head(inputs), *bounds)

    def in_range(self, actions: Tensor) -> Tensor:
        """Actions from ±1 to the environment's own range."""
        low, high = self.get_buffer("_ends").unbind()
        return (high + low) / 2 + (high - low) / 2 * actions

    def encoders(self) -> dict[str, nn.Module]:
        both = self.actor_encoder, self.critic.encoder
        return dict(zip(self._settings.encoder_names, both, strict=False))

    def acting_layer(self) -> nn.Module:
        return self.actor_encoder.projection

    def act(
        self,
        images: Tensor,
        generator: torch.Generator,
        *,
        evaluating: bool,
        states: Tensor | None = None,
    ) -> Tensor:
        policy = self.policy(self.actor_encoder.whole(images), states)
        return self.in_range(policy.mean.tanh() if evaluating else policy.sample(generator))

    def outputs(self) -> dict[str, Output]:
        return {"value": self._value_of, "action": self._choice_of}

    def _value_of(self, images: Tensor, chosen_for: Tensor, states: Tensor | None) -> Tensor:
        with torch.no_grad():
            action = self._mean_action(chosen_for, states).expand(len(images), -1)
        return self.critic.q(self.critic.encoder.whole(images), action, states).amin(dim=0)

    def _choice_of(self, images: Tensor, chosen_for: Tensor, states: Tensor | None) -> Tensor:
        return self.in_range(self._mean_action(images, states))

    def _mean_action(self, images: Tensor, states: Tensor | None) -> Tensor:
        return self.policy(self.actor_encoder.whole(images), states).mean.tanh()
