"""One update's transitions, and what an encoder makes of them."""

from functools import cached_property
from typing import final

import torch
from torch import Tensor, nn

from repscope.agents.off_policy.replay import Numbers, ReplayBuffer
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.agents.off_policy.views import draw_views
from repscope.networks.augmentations import random_shift
from repscope.networks.features import FeatureEncoder
from repscope.networks.targets import in_evaluation_mode
from repscope.objectives.interface import Batch


@final
class Sample:
    """Rows of the buffer and their views, drawn once for all that one update does."""

    def __init__(
        self,
        buffer: ReplayBuffer,
        agent: OffPolicySettings,
        number: int,
        generator: torch.Generator,
    ) -> None:
        self.buffer, self.number, self.padding = buffer, number, agent.padding
        self.rows: Numbers = buffer.sample(agent.batch_size, generator)
        self.o, self.o_next = buffer.observations(self.rows), buffer.observations(self.rows, 1)
        self.actions, self.rewards, self.terminated = (
            buffer.column(name, self.rows) for name in ("actions", "rewards", "terminated")
        )
        self.views = draw_views(agent, self.o, self.o_next, buffer.frame_channels, generator)


@final
class ReplayBatch(Batch):
    """A sample, for one encoder's objectives. Set a latent that is known, to save computing it."""

    def __init__(self, sample: Sample, encoder: FeatureEncoder, target: FeatureEncoder) -> None:
        self._sample, self._encoder, self._target = sample, encoder, target

    @property
    def number(self) -> int:
        return self._sample.number

    @property
    def observations(self) -> Tensor:
        return self._sample.o

    @property
    def next_observations(self) -> Tensor:
        return self._sample.o_next

    @cached_property
    def previous_observations(self) -> Tensor:
        return self._sample.buffer.observations(self._sample.rows, -1)

    @property
    def actions(self) -> Tensor:
        return self._sample.actions

    @cached_property
    def previous_actions(self) -> Tensor:
        return self._sample.buffer.previous_actions(self._sample.rows)

    @property
    def rewards(self) -> Tensor:
        return self._sample.rewards

    @property
    def terminated(self) -> Tensor:
        return self._sample.terminated

    @cached_property
    def latents(self) -> Tensor:
        return self._live(self._sample.views.current[0])

    @cached_property
    def view_latents(self) -> Tensor:
        return torch.stack([self.latents, *map(self._live, self._sample.views.current[1:])])

    @cached_property
    def next_latents(self) -> Tensor:
        return self._live(self._sample.views.next[0])

    @cached_property
    def target_next_latents(self) -> Tensor:
        return self.encode_target(self._sample.views.next[0])

    def same_episode_observations(self, generator: torch.Generator) -> Tensor:
        buffer = self._sample.buffer
        return buffer.observations(buffer.same_episode(self._sample.rows, generator), 1)

    def shift(self, pictures: Tensor, generator: torch.Generator) -> Tensor:
        return random_shift(pictures, self._sample.padding, generator)

    def encode(self, pictures: Tensor) -> Tensor:
        latents: Tensor = self._encoder(pictures)
        return latents

    @torch.no_grad()
    def encode_target(self, pictures: Tensor) -> Tensor:
        latents: Tensor = self._target(pictures)
        return latents

    @torch.no_grad()
    def latents_of(self, encoder: nn.Module) -> tuple[Tensor, Tensor]:
        views = self._sample.views
        with in_evaluation_mode(encoder):
            return encoder(views.current[0]), encoder(views.next[0])

    def _live(self, images: Tensor) -> Tensor:
        with torch.enable_grad():  # whoever asks first, all share it
            return self.encode(images)
