"""A minibatch of whole sequences, as a network with memory sees it. Its latents are h[t]."""

from functools import cached_property
from typing import Any, NoReturn, final

import torch
from torch import Tensor, nn

from repscope.agents.on_policy.batch import RolloutBatch
from repscope.agents.on_policy.model import Network
from repscope.agents.on_policy.passes import memory_column
from repscope.agents.sample import Sample
from repscope.components.observations import Tensors, rows_at
from repscope.errors import UserError
from repscope.networks.chunks import in_chunks
from repscope.networks.recurrent import MemoryEncoder
from repscope.networks.targets import in_evaluation_mode
from repscope.objectives.interface import Sequence


@final
class MemoryBatch(RolloutBatch):
    """Each sequence starts from the state that was stored when it was played."""

    def __init__(
        self,
        network: Network,
        sample: Sample,
        target: nn.Module | None,
        chunk_size: int,
        sequence: int,
    ) -> None:
        super().__init__(network, sample, target, chunk_size)
        self._sequence = sequence
        self._states_of_o: dict[nn.Module, Tensor] = {}

    @cached_property
    def features(self) -> Tensor:
        return self._apply(self._encoder, self.observations)

    @cached_property
    def next_latents(self) -> Tensor:
        with torch.enable_grad():
            return self._apply(self._encoder, self.next_observations)

    @torch.no_grad()
    def latents_of(self, encoder: nn.Module) -> tuple[Tensor, Tensor]:
        with in_evaluation_mode(encoder):
            return self._apply(encoder, self.observations), self._apply(encoder, self.next_view)

    @torch.no_grad()
    def target_future_latents(self, steps: int) -> Tensor:
        target: Any = self._target_encoder()
        future, state = self.sample.sequence(steps).next_observations, self._states(target)
        latents = []
        for step in range(steps):
            state = target.advance(self._inputs(target, rows_at(future, step)), state)
            latents.append(state[:, : target.latent_size])
        return torch.stack(latents)

    def sequence(self, steps: int) -> Sequence:
        """Without its observations, which only `target_future_latents` can encode in order."""
        return super().sequence(steps)._replace(next_observations=None)

    @property
    def previous_observations(self) -> NoReturn:
        raise _no_state("previous_observations")

    def same_episode_observations(self, generator: torch.Generator) -> NoReturn:
        raise _no_state("same_episode_observations")

    def _apply(self, encoder: Any, observations: Tensors) -> Tensor:
        """h[t + 1] for a view of o′, and otherwise h[t] with these in the place of o."""
        views = vars(self.sample)
        if any(observations is views.get(name) for name in ("next_observations", "shifted_next")):
            states = encoder.advance(self._inputs(encoder, observations), self._states(encoder))
        elif observations is self.observations:
            states = self._states(encoder)
        else:
            states = self._unrolled(encoder, observations)
        with torch.set_grad_enabled(states.requires_grad):
            latents: Tensor = states[:, : encoder.latent_size]
        return latents

    def _states(self, encoder: MemoryEncoder) -> Tensor:
        """The state after each row's o."""
        if encoder not in self._states_of_o:
            with torch.enable_grad():  # whoever asks first, all share it
                self._states_of_o[encoder] = self._unrolled(encoder, self.observations)
        return self._states_of_o[encoder]

    def _unrolled(self, encoder: MemoryEncoder, observations: Tensors) -> Tensor:
        starts = self[memory_column(self.network)][:: self._sequence]
        return encoder.unroll(self._inputs(encoder, observations), starts, self["first"])

    def _inputs(self, encoder: MemoryEncoder, observations: Tensors) -> Tensor:
        return in_chunks(encoder.inner, observations, self._chunk_size)


def _no_state(name: str) -> UserError:
    return UserError(
        f"an objective uses batch.{name}. An agent with memory cannot encode those, since it has "
        "no recurrent state for them."
    )
