"""Some rows of experience, as one network sees them."""

from functools import cached_property

import torch
from torch import Tensor, nn

from repscope.agents.batch import SampleBatch, with_newest
from repscope.agents.graphs.tape import is_recording
from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.model import Network
from repscope.agents.sample import Sample
from repscope.networks.devices import rows_of
from repscope.networks.policies import Distribution
from repscope.networks.targets import in_evaluation_mode


class RolloutBatch(SampleBatch):
    """The batch that the agent's own losses and its objectives share."""

    def __init__(
        self, network: Network, sample: Sample, target: nn.Module | None, chunk_size: int
    ) -> None:
        super().__init__(sample, network.encoder, target, chunk_size)
        self.network = network

    def __getitem__(self, column: str) -> Tensor:
        return self.sample[column]

    @property
    def is_auxiliary(self) -> bool:
        store = self.sample.draw.store
        return isinstance(store, Experience) and "old_policy" in store.columns

    @property
    def advantages(self) -> Tensor:
        return self["standardised_advantages"]

    @cached_property
    def features(self) -> Tensor:
        """What the heads take."""
        with torch.enable_grad():  # whoever asks first, all share it
            return self._apply(self.network.features, self.observations)

    @cached_property
    def latents(self) -> Tensor:
        features, size = self.features, self.network.encoder.latent_size
        with torch.enable_grad():
            return features if features.shape[1] == size else features[:, -size:]

    @cached_property
    def next_latents(self) -> Tensor:
        with torch.enable_grad():
            return self._next(self.network.encoder, self.latents)

    @torch.no_grad()
    def latents_of(self, encoder: nn.Module) -> tuple[Tensor, Tensor]:
        with in_evaluation_mode(encoder):
            latents = self._apply(encoder, self.observations)
            return latents, self._next(encoder, latents)

    def policy(self, latents: Tensor) -> Distribution:
        return self.network.policy(with_newest(self.features, latents), self.sample.states)

    def value(self, latents: Tensor) -> Tensor:
        return self.network.value(with_newest(self.features, latents), self.sample.states)

    def _next(self, encoder: nn.Module, latents: Tensor) -> Tensor:
        """z′. Where a row's successor is in the batch, its z is reused and not encoded again."""
        # Batch normalisation must not see the others by themselves, and a graph has fixed shapes.
        if not self._chunk_size or is_recording():
            return self._apply(encoder, self.next_observations)
        others, places = self._successors
        return rows_of(
            torch.cat([latents, self._apply(encoder, self.sample.unpacked(others))]), places
        )

    @cached_property
    def _successors(self) -> tuple[Tensor, Tensor]:
        """Each o′ that the batch lacks, and the place of each row's o′ in the batch then those."""
        experience, rows = self.sample.draw.store, torch.from_numpy(self.sample.rows)
        assert isinstance(experience, Experience)
        place_of = torch.full((len(experience) + len(experience.last_observations),), -1)
        place_of[rows] = torch.arange(len(rows))
        successors = experience.successors[rows]
        lacking = successors[place_of[successors] < 0]
        place_of[lacking] = len(rows) + torch.arange(len(lacking))
        return experience.packed_at(lacking), place_of[successors]
