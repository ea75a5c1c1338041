"""The batch that objectives are given, as far as it is the same for every agent."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from repscope.agents.graphs.tape import cannot_replay
from repscope.agents.sample import Sample
from repscope.components.observations import Tensors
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
        self._known: dict[tuple[nn.Module, int], tuple[Tensors, Tensor]] = {}
        """By encoder and id: observations, which are held so that the id lasts, and latents."""

    @property
    def views(self) -> list[Tensors]:
        """Those of o that the agent trains on."""
        return [self.sample.observations]

    @property
    def next_view(self) -> Tensors:
        return self.sample.next_observations

    def remember(self, observations: Tensors, latents: Tensor, *, target: bool = False) -> None:
        """Take latents that the agent has computed already."""
        encoder = self._target_encoder() if target else self._encoder
        self._known[encoder, id(observations)] = observations, latents

    @property
    def number(self) -> int:
        cannot_replay(
            "an objective reads batch.number, which a compiled update cannot follow. Use "
            "batch.every(n)"
        )
        return self.sample.draw.number

    def every(self, interval: int) -> bool:
        return self.sample.every(interval)

    @property
    def observations(self) -> Tensors:
        return self.sample.observations

    @property
    def next_observations(self) -> Tensors:
        return self.sample.next_observations

    @property
    def previous_observations(self) -> Tensors:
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
    def shifted_observations(self) -> Tensors:
        return self.sample.shifted

    @property
    def shifted_next_observations(self) -> Tensors:
        return self.sample.shifted_next

    @property
    def convolved_observations(self) -> Tensors:
        return self.sample.convolved

    def same_episode_observations(self, generator: torch.Generator) -> Tensors:
        return self.sample.distant_observations(generator)

    def sequence(self, steps: int) -> Sequence:
        return self.sample.sequence(steps)

    def shift(self, observations: Tensors, generator: torch.Generator) -> Tensors:
        return self.sample.shift(observations, generator)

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

    def encode(self, observations: Tensors) -> Tensor:
        shared = self.sample.is_view(observations) and torch.is_grad_enabled()
        return (self._once if shared else self._apply)(self._encoder, observations)

    @torch.no_grad()
    def encode_target(self, observations: Tensors) -> Tensor:
        shared = self.sample.is_view(observations)
        return (self._once if shared else self._apply)(self._target_encoder(), observations)

    @torch.no_grad()
    def latents_of(self, encoder: nn.Module) -> tuple[Tensor, Tensor]:
        with in_evaluation_mode(encoder):
            return self._apply(encoder, self.views[0]), self._apply(encoder, self.next_view)

    def outputs(self, network: Any) -> Tensor:
        found: Tensor = network.outputs(self.sample)
        return found

    def _apply(self, encoder: Callable[[Any], Tensor], observations: Tensors) -> Tensor:
        return in_chunks(encoder, observations, self._chunk_size)

    def _once(self, encoder: nn.Module, observations: Tensors) -> Tensor:
        key = encoder, id(observations)
        if key not in self._known:
            with torch.enable_grad():  # whoever asks first, all share it
                self._known[key] = observations, self._apply(encoder, observations)
        return self._known[key][1]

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
