"""Some rows of experience, as one network sees them."""

from functools import cached_property
from typing import final

import torch
from torch import Tensor, nn

from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.model import Network
from repscope.networks.chunks import in_chunks
from repscope.networks.devices import rows_of
from repscope.networks.policies import Distribution
from repscope.networks.targets import in_evaluation_mode
from repscope.objectives.interface import Batch


@final
class RolloutBatch(Batch):
    """The batch that the agent's own losses and its objectives share."""

    def __init__(
        self, network: Network, experience: Experience, rows: Tensor, chunk_size: int
    ) -> None:
        self.network = network
        self._experience, self._rows, self._chunk_size = experience, rows, chunk_size

    def __getitem__(self, column: str) -> Tensor:
        return rows_of(self._experience[column], self._rows)

    @cached_property
    def observations(self) -> Tensor:
        return rows_of(self._experience.observations, self._rows)

    @cached_property
    def next_observations(self) -> Tensor:
        return self._experience.images(self._experience.successors[self._rows])

    @cached_property
    def actions(self) -> Tensor:
        return self["actions"]

    @cached_property
    def rewards(self) -> Tensor:
        return self["rewards"]

    @cached_property
    def terminated(self) -> Tensor:
        return self["terminated"]

    @cached_property
    def advantages(self) -> Tensor:
        return self["standardised_advantages"]

    @cached_property
    def latents(self) -> Tensor:
        with torch.enable_grad():  # whoever asks first, all share it
            return self.encode(self.observations)

    @cached_property
    def next_latents(self) -> Tensor:
        with torch.enable_grad():
            return self._next(self.network.encoder, self.latents)

    def encode(self, pictures: Tensor) -> Tensor:
        return in_chunks(self.network.encoder, pictures, self._chunk_size)

    @torch.no_grad()
    def latents_of(self, encoder: nn.Module) -> tuple[Tensor, Tensor]:
        with in_evaluation_mode(encoder):
            latents = in_chunks(encoder, self.observations, self._chunk_size)
            return latents, self._next(encoder, latents)

    def policy(self, latents: Tensor) -> Distribution:
        return self.network.policy(latents)

    def value(self, latents: Tensor) -> Tensor:
        return self.network.value(latents)

    def _next(self, encoder: nn.Module, latents: Tensor) -> Tensor:
        """z′. Where a row's successor is in the batch, its z is reused and not encoded again."""
        others, places = self._successors
        known = torch.cat([latents, in_chunks(encoder, others, self._chunk_size)])
        return rows_of(known, places)

    @cached_property
    def _successors(self) -> tuple[Tensor, Tensor]:
        """The next images that the batch lacks, and each row's place in the batch then those."""
        experience, rows = self._experience, self._rows
        place_of = torch.full((len(experience) + len(experience.last_observations),), -1)
        place_of[rows] = torch.arange(len(rows))
        successors = experience.successors[rows]
        lacking = successors[place_of[successors] < 0]
        place_of[lacking] = len(rows) + torch.arange(len(lacking))
        return experience.images(lacking), place_of[successors]
