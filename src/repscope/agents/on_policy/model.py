"""The networks of an on-policy agent. Shared or decoupled is only how they are wired."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, final

import numpy as np
import torch
from torch import Tensor, nn

from repscope.agents.interface import Agent, Output, with_states
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.agents.routes import Routes
from repscope.agents.sample import Sample
from repscope.agents.settings import DEFAULT_NETWORKS, Networks
from repscope.components.observations import ObservationSpace, Tensors, row_count
from repscope.components.seeding import derive_seed, seeded_torch
from repscope.envs.actions import Actions, Box, MultiDiscrete
from repscope.envs.contract import Spaces
from repscope.errors import UserError
from repscope.networks.architecture import Architecture
from repscope.networks.encoders import Encoder, PerFrameEncoder, make_encoder, start_as_in_pytorch
from repscope.networks.initialisation import INITIALISATIONS
from repscope.networks.mlp import mlp
from repscope.networks.policies import Categorical, Distribution, Gaussian, MultiCategorical
from repscope.networks.recurrent import MemoryEncoder, Recurrent
from repscope.objectives.interface import Role


@final
class Network(nn.Module):
    """An encoder and the heads on its latent: what one optimiser trains.

    Where there is an auxiliary phase, a decoupled actor also has a value head, v_aux.
    """

    def __init__(
        self,
        name: str,
        settings: OnPolicySettings,
        actions: Actions,
        routes: Routes,
        networks: Networks,
    ) -> None:
        super().__init__()
        self.name, self._actions = name, actions
        self._reach: Tensor | None
        self._here: Tensor
        self.register_buffer("_here", torch.empty(0), persistent=False)
        self.register_buffer("_reach", _reach(actions), persistent=False)
        start = INITIALISATIONS[settings.initialisation]
        style = networks["critic" if name == "critic" else "actor"]
        self.encoder, size = _encoder(settings, routes.encoder_space(name), style)
        self._policy_takes_states = bool(routes.state_size("actor"))

        def head(role: Role, outputs: int, last: Callable[[nn.Linear], nn.Linear]) -> nn.Module:
            inputs = size + routes.state_size(role)
            width, depth = networks[role].head_shape(settings.head_size)
            if not depth:
                return last(nn.Linear(inputs, outputs))
            own = style.model_copy(update={"head_width": width, "head_depth": depth})
            *layers, _ = mlp(inputs, width, outputs, math.sqrt(2), own)
            return nn.Sequential(*layers, last(nn.Linear(width, outputs)))

        self.log_std: nn.Parameter | None = None
        if name != "critic":
            outputs = actions.size
            if isinstance(actions, Box) and settings.gaussian == "plain":
                self.log_std = nn.Parameter(torch.zeros(actions.size))
            elif isinstance(actions, Box):
                outputs = 2 * actions.size
            self.policy_head = head("actor", outputs, start.policy)
        if name != "actor" or settings.has_auxiliary_phase:
            self.value_head = head("critic", 1, start.value)
        if settings.initialisation == "pytorch":
            start_as_in_pytorch(self)

    @property
    def device(self) -> torch.device:
        return self._here.device

    @property
    def memory(self) -> MemoryEncoder | None:
        """Its encoder, if that is recurrent."""
        return self.encoder if isinstance(self.encoder, MemoryEncoder) else None

    def features(self, observations: Tensors) -> Tensor:
        """What the heads take: Z, or with per-frame encoding every frame's latent.

        With memory, it is what the recurrent cell takes.
        """
        encoder = self.encoder
        if isinstance(encoder, PerFrameEncoder):
            assert isinstance(observations, Tensor)
            return encoder.whole(observations)
        features: Tensor = (self.memory.inner if self.memory else encoder)(observations)
        return features

    def outputs(self, sample: Sample) -> Tensor:
        """All that the heads give, side by side. With memory, from each row's stored state."""
        features = self.features(sample.observations)
        if self.memory:
            state = self.memory.advance(features, sample[f"{self.name} memory"])
            features = state[:, : self.memory.latent_size]
        found = [] if self.name == "critic" else [self.policy_outputs(features, sample.states)]
        if hasattr(self, "value_head"):
            found.append(self.value(features, sample.states)[:, None])
        return torch.cat(found, dim=1)

    def trained_by(self, role: Role) -> dict[str, nn.Parameter]:
        """Its parameters; but of a shared network, not those of the other role's head."""
        others = {"actor": ("value_head",), "critic": ("policy_head", "log_std")}[role]
        return {
            name: each
            for name, each in self.named_parameters()
            if each.requires_grad and not (self.name == "shared" and name.startswith(others))
        }

    def distribution(self, outputs: Tensor) -> Distribution:
        """The policy that some outputs of the policy head stand for."""
        if isinstance(self._actions, MultiDiscrete):
            return MultiCategorical(outputs, self._actions.sizes)
        if isinstance(self._actions, Box):
            return Gaussian(outputs, self._reach, plain=self.log_std is not None)
        return Categorical(outputs)

    def policy_outputs(self, features: Tensor, states: Tensor | None) -> Tensor:
        if self.name == "critic":
            raise UserError("a decoupled critic has no policy. Put this objective on the actor.")
        inputs = with_states(features, states if self._policy_takes_states else None)
        outputs: Tensor = self.policy_head(inputs)
        if self.log_std is None:
            return outputs
        return torch.cat([outputs, self.log_std.expand_as(outputs)], dim=1)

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

    def __init__(
        self,
        settings: OnPolicySettings,
        spaces: Spaces,
        seed: int,
        networks: Networks = DEFAULT_NETWORKS,
    ) -> None:
        super().__init__(Agent.Settings())
        self._settings, self.routes = settings, settings.routes(spaces)
        self._remade = partial(type(self), settings, spaces, networks=networks)
        self.networks: dict[str, Network] = {}
        for name in settings.encoder_names:
            with seeded_torch(derive_seed(seed, "weights", name)):
                self.networks[name] = Network(name, settings, spaces.actions, self.routes, networks)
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

    def whole_networks(self) -> dict[str, nn.Module]:
        return dict(self.networks)

    def fresh_networks(self, seed: int) -> dict[str, nn.Module]:
        return self._remade(seed).to(next(self.parameters())).whole_networks()

    def acting_layer(self) -> nn.Module:
        encoder = self.acting.encoder
        if isinstance(encoder, MemoryEncoder):
            return encoder.latent
        return encoder.inner if isinstance(encoder, PerFrameEncoder) else encoder

    def act(self, observations: Any, generator: torch.Generator, *, evaluating: bool) -> Tensor:
        return _action(self._policy(observations), generator, evaluating=evaluating)

    def recurrent_policy(self, generator: torch.Generator, *, evaluating: bool) -> Recurrent | None:
        memory = self.acting.memory
        if memory is None:
            return None

        def step(observations: Tensors, state: Tensor) -> tuple[Tensor, Tensor]:
            latents, state = memory.step(self.routes.for_encoders(observations), state)
            policy = self.acting.policy(latents, self.routes.states(observations, "actor"))
            return _action(policy, generator, evaluating=evaluating), state

        return Recurrent(torch.no_grad()(step), memory.initial)

    def outputs(self) -> dict[str, Output]:
        """None with memory, where they depend on more than one observation."""
        return {} if self.acting.memory else {"value": self._value_of, "action": self._choice_of}

    def _value_of(self, observations: Tensors, chosen_for: Tensors) -> Tensor:
        features = self.valuing.features(self.routes.for_encoders(observations))
        return self.valuing.value(features, self.routes.states(observations))

    def _choice_of(self, observations: Tensors, chosen_for: Tensors) -> Tensor:
        policy, reference = self._policy(observations), self._policy(chosen_for)
        if isinstance(policy, Gaussian):
            return policy.mean
        assert not isinstance(reference, Gaussian)
        (action,) = reference.likeliest()
        actions = action.expand(row_count(observations), *action.shape)
        return policy.log_probability(actions)[:, None]

    def _policy(self, observations: Tensors) -> Distribution:
        features = self.acting.features(self.routes.for_encoders(observations))
        return self.acting.policy(features, self.routes.states(observations, "actor"))


def _action(policy: Distribution, generator: torch.Generator, *, evaluating: bool) -> Tensor:
    return policy.evaluation_action(generator) if evaluating else policy.sample(generator)


def _encoder(
    settings: OnPolicySettings, space: ObservationSpace, style: Architecture
) -> tuple[Encoder | PerFrameEncoder | MemoryEncoder, int]:
    """A network's encoder, and how many features it gives to the heads."""
    if settings.per_frame and not space.image:
        raise UserError(f"agent.per_frame needs an observation that is one image, not {space}.")
    encoder = make_encoder(
        settings.encoder,
        space.newest_frame if settings.per_frame else space,
        INITIALISATIONS[settings.initialisation],
        style,
        width=settings.width,
        normalise=settings.normalise_observations,
    )
    if settings.per_frame:
        return PerFrameEncoder(encoder, space.frame_channels), space.stack * encoder.latent_size
    if settings.memory != "none":
        return MemoryEncoder(encoder, settings.memory, settings.memory_size), settings.memory_size
    return encoder, encoder.latent_size


def _reach(actions: Actions) -> Tensor | None:
    """What lets a Gaussian's mean cover the ranges that reach beyond ±1, if there are any."""
    if not isinstance(actions, Box) or not actions.wide.any():
        return None
    low, high = np.where(actions.wide, actions.finite_ends, [[-1], [1]])
    reach = np.array([(high + low) / 2, (high - low) / 2, ~actions.bounded])
    return torch.tensor(reach, dtype=torch.get_default_dtype())
