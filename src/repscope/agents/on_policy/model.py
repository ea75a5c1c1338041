"""The networks of an on-policy agent. Shared or decoupled is only how they are wired."""

from typing import final

import torch
from torch import Tensor, nn

from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.envs.contract import Discrete
from repscope.networks.encoders import ENCODERS, Shape
from repscope.networks.initialisation import orthogonal
from repscope.networks.policies import Categorical
from repscope.seeding import derive_seed, seeded_torch


@final
class Network(nn.Module):
    """An encoder and the linear heads on its latent: what one optimiser trains."""

    def __init__(
        self, settings: OnPolicySettings, shape: Shape, actions: Discrete | None, *, value: bool
    ) -> None:
        super().__init__()
        self.encoder = ENCODERS[settings.encoder](shape)
        size = self.encoder.latent_size
        if actions:
            self.policy_head = orthogonal(nn.Linear(size, actions.size), 0.01)
        if value:
            self.value_head = orthogonal(nn.Linear(size, 1), 1.0)

    def policy(self, latent: Tensor) -> Categorical:
        """π(· | z)."""
        return Categorical(self.policy_head(latent).log_softmax(dim=1))

    def value(self, latent: Tensor) -> Tensor:
        """V(z), [batch]."""
        value: Tensor = self.value_head(latent).squeeze(1)
        return value


@final
class ActorCritic(nn.Module):
    """One network called `shared`, or two called `actor` and `critic`."""

    def __init__(
        self, settings: OnPolicySettings, shape: Shape, actions: Discrete, seed: int
    ) -> None:
        super().__init__()
        self.networks: dict[str, Network] = {}
        for name in ["shared"] if settings.shared_encoder else ["actor", "critic"]:
            with seeded_torch(derive_seed(seed, "weights", name)):
                acts = None if name == "critic" else actions
                self.networks[name] = Network(settings, shape, acts, value=name != "actor")
            self.add_module(name, self.networks[name])

    @property
    def acting(self) -> Network:
        """The network that holds the policy."""
        return self.networks.get("actor") or self.networks["shared"]

    @property
    def valuing(self) -> Network:
        """The network whose values give the advantages."""
        return self.networks.get("critic") or self.networks["shared"]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def encoders(self) -> dict[str, nn.Module]:
        """Each network's encoder, by the network's name."""
        return {name: network.encoder for name, network in self.networks.items()}


@final
class Policy(nn.Module):
    """A model as a function from pictures to sampled actions, with a random stream of its own."""

    def __init__(self, model: ActorCritic, seed: int) -> None:
        super().__init__()
        self.network = model.acting
        self._generator = torch.Generator().manual_seed(seed)

    @torch.no_grad()
    def forward(self, pictures: Tensor) -> Tensor:
        latent = self.network.encoder(pictures)
        return self.network.policy(latent).sample(self._generator)
