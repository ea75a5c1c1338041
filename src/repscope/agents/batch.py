"""The batch that objectives are given, as far as it is the same for every agent."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor, nn

from repscope.agents.graphs.tape import cannot_replay
from repscope.agents.sample import Sample
from repscope.errors import UserError
from repscope.networks.chunks import in_chunks
from repscope.networks.targets import in_evaluation_mode
from repscope.objectives.interface import Batch, Sequence


class SampleBatch(Batch):
    """A sample, as one encoder sees it. Each of the sample's views is encoded at most once."""

    def __init__(
        self, sample: Sample, encoder: nn.Module, target: nn.Module | None, chunk_size: int
    ) -> None:
        self.sample, self._encoder, self._target = sample, encoder, target
        self._chunk_size = chunk_size
        self._known: dict[tuple[nn.Module, Tensor], Tensor] = {}

    @property
    def views(self) -> list[Tensor]:
        """Those of o that the agent trains on."""
        return [self.sample.observations]

    @property
    def next_view(self) -> Tensor:
        return self.sample.next_observations

    def remember(self, images: Tensor, latents: Tensor, *, target: bool = False) -> None:
        """Take latents that the agent has computed already."""
        self._known[self._target_encoder() if target else self._encoder, images] = latents

    @property
    def number(self) -> int:
        cannot_replay("an objective reads batch.number. For a schedule, use batch.every")
        return self.sample.draw.number

    def every(self, interval: int) -> bool:
        return self.sample.every(interval)

    @property
    def observations(self) -> Tensor:
        return self.sample.observations

    @property
    def next_observations(self) -> Tensor:
        return self.sample.next_observations

    @property
    def previous_observations(self) -> Tensor:
        return self.sample.previous_observations

    @property
    def actions(self) -> Tensor:
        return self.sample["actions"]

    @property
    def previous_actions(self) -> Tensor:
        return self.sample.previous_actions

    @property
    def rewards(self) -> Tensor:
        return self.sample["rewards"]

    @property
    def terminated(self) -> Tensor:
        return self.sample["terminated"]

    @property
    def shifted_observations(self) -> Tensor:
        return self.sample.shifted

    @property
    def shifted_next_observations(self) -> Tensor:
        return self.sample.shifted_next

    @property
    def convolved_observations(self) -> Tensor:
        return self.sample.convolved

    def same_episode_observations(self, generator: torch.Generator) -> Tensor:
        return self.sample.distant_observations(generator)

    def sequence(self, steps: int) -> Sequence:
        return self.sample.sequence(steps)

    def shift(self, images: Tensor, generator: torch.Generator) -> Tensor:
        return self.sample.shift(images, generator)

    @property
    def latents(self) -> Tensor:
        return self._once(self._encoder, self.views[0])

    @cached_property
    def view_latents(self) -> Tensor:
        return torch.stack([self.latents, *(self._once(self._encoder, v) for v in self.views[1:])])

    @property
    def next_latents(self) -> Tensor:
        return self._once(self._encoder, self.next_view)

    @property
    def target_next_latents(self) -> Tensor:
        return self._once(self._target_encoder(), self.next_view)

    def encode(self, images: Tensor) -> Tensor:
        shared = self.sample.is_view(images) and torch.is_grad_enabled()
        return (self._once if shared else self._apply)(self._encoder, images)

    @torch.no_grad()
    def encode_target(self, images: Tensor) -> Tensor:
        shared = self.sample.is_view(images)
        return (self._once if shared else self._apply)(self._target_encoder(), images)

    @torch.no_grad()
    def latents_of(self, encoder: nn.Module) -> tuple[Tensor, Tensor]:
        with in_evaluation_mode(encoder):
            return self._apply(encoder, self.views[0]), self._apply(encoder, self.next_view)

    def _apply(self, encoder: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        return in_chunks(encoder, images, self._chunk_size or len(images))

    def _once(self, encoder: nn.Module, images: Tensor) -> Tensor:
        if (encoder, images) not in self._known:
            with torch.enable_grad():  # whoever asks first, all share it
                self._known[encoder, images] = self._apply(encoder, images)
        return self._known[encoder, images]

    def _target_encoder(self) -> nn.Module:
        if self._target is None:
            raise UserError(
                'an objective uses the target encoder. Add needs = ("target",) to its class.'
            )
        return self._target


def with_newest(features: Tensor, latents: Tensor) -> Tensor:
    """Every frame's latents side by side, with these in the place of the newest frame's."""
    older = features.shape[1] - latents.shape[1]
    return torch.cat([features[:, :older], latents], dim=1) if older else latents
