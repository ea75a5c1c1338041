"""The networks of an on-policy agent. Shared or decoupled is only how they are wired."""

import math
from collections.abc import Callable
from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from repscope.agents.interface import Agent, Output, with_states
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.components.seeding import derive_seed, seeded_torch
from repscope.envs.actions import Actions, Box, MultiDiscrete
from repscope.envs.contract import Spaces
from repscope.errors import UserError
from repscope.networks.encoders import PerFrameEncoder, make_encoder
from repscope.networks.initialisation import INITIALISATIONS
from repscope.networks.mlp import mlp
from repscope.networks.policies import Categorical, Distribution, Gaussian, MultiCategorical


@final
class Network(nn.Module):
    """An encoder and the heads on its latent: what one optimiser trains.

    Where there is an auxiliary phase, a decoupled actor also has a value head, v_aux.
    """

    def __init__(self, name: str, settings: OnPolicySettings, spaces: Spaces) -> None:
        super().__init__()
        actions = spaces.actions
        self.name, self._actions = name, actions
        self._reach: Tensor | None
        self.register_buffer("_reach", _reach(actions), persistent=False)
        start, (channels, height, width) = INITIALISATIONS[settings.initialisation], spaces.shape
        shape = (spaces.frame_channels if settings.per_frame else channels, height, width)
        encoder = make_encoder(
            settings.encoder, shape, spaces.frame_channels, settings.width, start
        )
        self.encoder = PerFrameEncoder(encoder, shape[0]) if settings.per_frame else encoder
        size, hidden = channels // shape[0] * encoder.latent_size, settings.head_size
        actor_state, critic_state = settings.state_sizes(spaces)
        self.acts_on_states = bool(actor_state)

        def head(inputs: int, outputs: int, last: Callable[[nn.Linear], nn.Linear]) -> nn.Module:
            if not hidden:
                return last(nn.Linear(inputs, outputs))
            *layers, _ = mlp(inputs, hidden, outputs, math.sqrt(2))
            return nn.Sequential(*layers, last(nn.Linear(hidden, outputs)))

        if name != "critic":
            outputs = 2 * actions.size if isinstance(actions, Box) else actions.size
            self.policy_head = head(size + actor_state, outputs, start.policy)
        if name != "actor" or settings.has_auxiliary_phase:
            self.value_head = head(size + critic_state, 1, start.value)

    def features(self, images: Tensor) -> Tensor:
        """What the heads take: Z, or with per-frame encoding every frame's latent."""
        per_frame = self.encoder if isinstance(self.encoder, PerFrameEncoder) else None
        features: Tensor = per_frame.whole(images) if per_frame else self.encoder(images)
        return features

    def distribution(self, outputs: Tensor) -> Distribution:
        """The policy that some outputs of the policy head stand for."""
        if isinstance(self._actions, MultiDiscrete):
            return MultiCategorical(outputs, self._actions.sizes)
        if isinstance(self._actions, Box):
            return Gaussian(outputs, self._reach)
        return Categorical(outputs)

    def policy_outputs(self, features: Tensor, states: Tensor | None) -> Tensor:
        if self.name == "critic":
            raise UserError("a decoupled critic has no policy. Put this objective on the actor.")
        inputs = with_states(features, states if self.acts_on_states else None)
        outputs: Tensor = self.policy_head(inputs)
        return outputs

    def policy(self, features: Tensor, states: Tensor | None = None) -> Distribution:
        """π(· | z)."""
        return self.distribution(self.policy_outputs(features, states))

    def value(self, features: Tensor, states: Tensor | None = None) -> Tensor:
        """V(z), [batch]."""
        if not hasattr(self, "value_head"):
            raise UserError("a decoupled PPO actor has no value. Put this objective on the critic.")
        value: Tensor = self.value_head(with_states(features, states)).squeeze(1)
        return value


class ActorCritic(Agent):
    """The networks: one called `shared`, or two called `actor` and `critic`."""

    def __init__(self, settings: OnPolicySettings, spaces: Spaces, seed: int) -> None:
        super().__init__(Agent.Settings())
        self._settings = settings
        self.networks: dict[str, Network] = {}
        for name in settings.encoder_names:
            with seeded_torch(derive_seed(seed, "weights", name)):
                self.networks[name] = Network(name, settings, spaces)
            self.add_module(name, self.networks[name])
        self.acts_on_states = self.acting.acts_on_states

    @property
    def acting(self) -> Network:
        """The network that holds the policy."""
        return self.networks.get("actor") or self.networks["shared"]

    @property
    def valuing(self) -> Network:
        """The network whose values give the advantages."""
        return self.networks.get("critic") or self.networks["shared"]

    def encoders(self) -> dict[str, nn.Module]:
        return {name: network.encoder for name, network in self.networks.items()}

    def acting_layer(self) -> nn.Module:
        encoder = self.acting.encoder
        return encoder.inner if isinstance(encoder, PerFrameEncoder) else encoder

    def act(
        self,
        images: Tensor,
        generator: torch.Generator,
        *,
        evaluating: bool,
        states: Tensor | None = None,
    ) -> Tensor:
        policy = self._policy(images, states)
        return (policy.evaluation_action if evaluating else policy.sample)(generator)

    def outputs(self) -> dict[str, Output]:
        return {"value": self._value_of, "action": self._choice_of}

    def _value_of(self, images: Tensor, chosen_for: Tensor, states: Tensor | None) -> Tensor:
        return self.valuing.value(self.valuing.features(images), states)

    def _choice_of(self, images: Tensor, chosen_for: Tensor, states: Tensor | None) -> Tensor:
        policy, reference = self._policy(images, states), self._policy(chosen_for, states)
        if isinstance(policy, Gaussian):
            return policy.mean
        assert not isinstance(reference, Gaussian)
        (action,) = reference.likeliest()
        return policy.log_probability(action.expand(len(images), *action.shape))[:, None]

    def _policy(self, images: Tensor, states: Tensor | None) -> Distribution:
        return self.acting.policy(self.acting.features(images), states)


def _reach(actions: Actions) -> Tensor | None:
    """What lets a Gaussian's mean cover the ranges that reach beyond ±1, if there are any."""
    if not isinstance(actions, Box) or not actions.wide.any():
        return None
    low, high = np.where(actions.wide, actions.finite_ends, [[-1], [1]])
    reach = np.array([(high + low) / 2, (high - low) / 2, ~actions.bounded])
    return torch.tensor(reach, dtype=torch.get_default_dtype())
