"""The networks of an off-policy agent. Inside it, every action runs from −1 to 1."""

import math
from functools import partial
from typing import Any, final

import torch
from torch import Tensor, nn

from repscope.agents.interface import Agent, Output, with_states
from repscope.agents.off_policy.encoders import actor_encoder, critic_encoder, latent_size
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.agents.sample import Sample
from repscope.agents.settings import DEFAULT_NETWORKS, Networks
from repscope.components.observations import Tensors, row_count
from repscope.components.seeding import derive_seed, seeded_torch
from repscope.envs.actions import Box
from repscope.envs.contract import Spaces
from repscope.errors import UserError
from repscope.networks.architecture import Architecture
from repscope.networks.features import FeatureEncoder, TwinQEncoder
from repscope.networks.mlp import mlp
from repscope.networks.policies import SquashedGaussian
from repscope.system.messages import warn


@final
class Critic(nn.Module):
    """The encoder f, and two Q heads on its features."""

    def __init__(
        self, encoder: FeatureEncoder, inputs: int, hidden_size: int, style: Architecture
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.heads = nn.ModuleList(mlp(inputs, hidden_size, 1, style=style) for _ in range(2))

    def q(self, features: Tensor, actions: Tensor, states: Tensor | None = None) -> Tensor:
        """Q1 and Q2, [2, batch]."""
        inputs = [with_states(torch.cat([features, actions], dim=1), states)] * 2
        if isinstance(self.encoder, TwinQEncoder):
            inputs = [twin(inputs[0]) for twin in self.encoder.twins]
        return torch.stack([head(x).squeeze(1) for head, x in zip(self.heads, inputs, strict=True)])

    def outputs(self, sample: Sample) -> Tensor:
        """Q1 and Q2 of the actions that were taken, [batch, 2]."""
        return self.q(self.encoder.whole(sample.observations), sample["actions"], sample.states).T


@final
class Actor(nn.Module):
    """The actor's encoder and head as one network. The agent holds the two apart."""

    def __init__(
        self, encoder: FeatureEncoder, policy_head: nn.Module, *, takes_states: bool
    ) -> None:
        super().__init__()
        self.encoder, self.policy_head, self._takes_states = encoder, policy_head, takes_states

    def outputs(self, sample: Sample) -> Tensor:
        """The parameters of the policy."""
        states = sample.states if self._takes_states else None
        found: Tensor = self.policy_head(
            with_states(self.encoder.whole(sample.observations), states)
        )
        return found


class SoftActorCritic(Agent):
    """The networks. The actor has the critic's whole encoder, or its trunk, or nothing of it."""

    actor_encoder: FeatureEncoder

    def __init__(
        self,
        settings: OffPolicySettings,
        spaces: Spaces,
        seed: int,
        networks: Networks = DEFAULT_NETWORKS,
    ) -> None:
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
        self.routes = routes = settings.routes(spaces)
        frames = routes.space.stack if settings.per_frame else 1
        hidden = 0 if settings.is_plain_mlp else settings.hidden_size

        with seeded_torch(derive_seed(seed, "weights", "critic")):
            encoder = critic_encoder(settings, routes, actions.size, networks["critic"])
            inputs = frames * encoder.latent_size + routes.state_size("critic")
            inputs += 0 if settings.is_plain_mlp else actions.size
            self.critic = Critic(encoder, inputs, hidden, networks["critic"])
        with seeded_torch(derive_seed(seed, "weights", "actor")):
            style, size = networks["actor"], encoder.latent_size
            if settings.encoder_names != ("shared",):
                size = latent_size(settings, style)
            inputs = frames * size + routes.state_size("actor")
            self.policy_head = mlp(inputs, hidden, 2 * actions.size, style=style)
            self.actor_encoder = actor_encoder(settings, routes, encoder, style)
        self._remade = partial(type(self), settings, spaces, networks=networks)
        actor = Actor(
            self.actor_encoder, self.policy_head, takes_states=bool(routes.state_size("actor"))
        )
        self._whole: dict[str, nn.Module] = {"actor": actor, "critic": self.critic}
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
        inputs = with_states(features, states if self.routes.state_size("actor") else None)
        return SquashedGaussian(self.policy_head(inputs), *bounds)

    def in_range(self, actions: Tensor) -> Tensor:
        """Actions from ±1 to the environment's own range."""
        low, high = self.get_buffer("_ends").unbind()
        return (high + low) / 2 + (high - low) / 2 * actions

    def encoders(self) -> dict[str, nn.Module]:
        both = self.actor_encoder, self.critic.encoder
        return dict(zip(self._settings.encoder_names, both, strict=False))

    def whole_networks(self) -> dict[str, nn.Module]:
        return self._whole

    def fresh_networks(self, seed: int) -> dict[str, nn.Module]:
        return self._remade(seed).to(self.log_temperature).whole_networks()

    def acting_layer(self) -> nn.Module:
        return self.actor_encoder.projection

    def act(self, observations: Any, generator: torch.Generator, *, evaluating: bool) -> Tensor:
        policy = self.policy_at(observations)
        return self.in_range(policy.mean.tanh() if evaluating else policy.sample(generator))

    def policy_at(self, observations: Tensors) -> SquashedGaussian:
        """π(· | o), from whole observations."""
        features = self.actor_encoder.whole(self.routes.for_encoders(observations))
        return self.policy(features, self.routes.states(observations, "actor"))

    def outputs(self) -> dict[str, Output]:
        return {"value": self._value_of, "action": self._choice_of}

    def _value_of(self, observations: Tensors, chosen_for: Tensors) -> Tensor:
        with torch.no_grad():
            action = self.policy_at(chosen_for).mean.tanh().expand(row_count(observations), -1)
        features = self.critic.encoder.whole(self.routes.for_encoders(observations))
        return self.critic.q(features, action, self.routes.states(observations)).amin(dim=0)

    def _choice_of(self, observations: Tensors, chosen_for: Tensors) -> Tensor:
        return self.in_range(self.policy_at(observations).mean.tanh())
