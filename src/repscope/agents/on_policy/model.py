"""The networks of an on-policy agent. Shared or decoupled is only how they are wired."""

from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from repscope.agents.model import AgentModel
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.envs.actions import Actions, Box, MultiDiscrete
from repscope.envs.contract import Spaces
from repscope.errors import UserError
from repscope.networks.encoders import Shape, make_encoder
from repscope.networks.initialisation import INITIALISATIONS
from repscope.networks.policies import Categorical, Distribution, Gaussian, MultiCategorical
from repscope.seeding import derive_seed, seeded_torch


@final
class Network(nn.Module):
    """An encoder and the linear heads on its latent: what one optimiser trains.

    Where there is an auxiliary phase, a decoupled actor also has a value head, v_aux.
    """

    def __init__(
        self, name: str, settings: OnPolicySettings, shape: Shape, actions: Actions
    ) -> None:
        super().__init__()
        self.name, self._actions = name, actions
        self._reach: Tensor | None
        self.register_buffer("_reach", _reach(actions), persistent=False)
        start = INITIALISATIONS[settings.initialisation]
        self.encoder = make_encoder(settings.encoder, shape, settings.width, start)
        size = self.encoder.latent_size
        if name != "critic":
            outputs = 2 * actions.size if isinstance(actions, Box) else actions.size
            self.policy_head = start.policy(nn.Linear(size, outputs))
        if name != "actor" or settings.has_auxiliary_phase:
            self.value_head = start.value(nn.Linear(size, 1))

    def distribution(self, outputs: Tensor) -> Distribution:
        """The policy that some outputs of the policy head stand for."""
        if isinstance(self._actions, MultiDiscrete):
            return MultiCategorical(outputs, self._actions.sizes)
        if isinstance(self._actions, Box):
            return Gaussian(outputs, self._reach)
        return Categorical(outputs)

    def policy(self, latent: Tensor) -> Distribution:
        """π(· | z)."""
        if self.name == "critic":
            raise UserError("a decoupled critic has no policy. Put this objective on the actor.")
        return self.distribution(self.policy_head(latent))

    def value(self, latent: Tensor) -> Tensor:
        """V(z), [batch]."""
        if not hasattr(self, "value_head"):
            raise UserError("a decoupled PPO actor has no value. Put this objective on the critic.")
        value: Tensor = self.value_head(latent).squeeze(1)
        return value


@final
class ActorCritic(AgentModel):
    """One network called `shared`, or two called `actor` and `critic`."""

    def __init__(self, settings: OnPolicySettings, spaces: Spaces, seed: int) -> None:
        super().__init__()
        self.networks: dict[str, Network] = {}
        for name in settings.encoder_names:
            with seeded_torch(derive_seed(seed, "weights", name)):
                self.networks[name] = Network(name, settings, spaces.shape, spaces.actions)
            self.add_module(name, self.networks[name])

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

    def act(self, images: Tensor, generator: torch.Generator, *, evaluating: bool) -> Tensor:
        policy = self._policy(images)
        return (policy.evaluation_action if evaluating else policy.sample)(generator)

    def value_of(self, images: Tensor, chosen_for: Tensor) -> Tensor:
        return self.valuing.value(self.valuing.encoder(images))

    def choice_of(self, images: Tensor, chosen_for: Tensor) -> Tensor:
        policy, reference = self._policy(images), self._policy(chosen_for)
        if isinstance(policy, Gaussian):
            return policy.mean
        assert not isinstance(reference, Gaussian)
        (action,) = reference.likeliest()
        return policy.log_probability(action.expand(len(images), *action.shape))[:, None]

    def _policy(self, images: Tensor) -> Distribution:
        return self.acting.policy(self.acting.encoder(images))


def _reach(actions: Actions) -> Tensor | None:
    """What lets a Gaussian's mean cover the ranges that reach beyond ±1, if there are any."""
    if not isinstance(actions, Box) or not actions.wide.any():
        return None
    low, high = np.where(actions.wide, actions.finite_ends, [[-1], [1]])
    reach = np.array([(high + low) / 2, (high - low) / 2, ~actions.bounded])
    return torch.tensor(reach, dtype=torch.get_default_dtype())
