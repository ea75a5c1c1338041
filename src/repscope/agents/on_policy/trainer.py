"""One network's optimiser step: its own loss and its objectives, chunk by chunk."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from repscope.agents.graphs.replaying import Replayed
from repscope.agents.objectives import HostAdam, Objectives
from repscope.agents.on_policy.batch import RolloutBatch
from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.memory_batch import MemoryBatch
from repscope.agents.on_policy.model import Network
from repscope.agents.sample import Draw, Sample, Sampling
from repscope.agents.settings import NetworkSettings
from repscope.agents.terms import Terms, backward
from repscope.components.state import State
from repscope.networks.targets import frozen_copy, polyak_update
from repscope.networks.user_encoders import couples_rows, track_next_pass

Loss = Callable[[RolloutBatch], Terms]
"""Each term is a mean over the batch's rows."""


class Trainer:
    """Adam and a gradient clip, for one network and the heads of its objectives."""

    def __init__(
        self,
        network: Network,
        objectives: Objectives,
        settings: NetworkSettings,
        sampling: Sampling,
        *,
        sequence: int,
        target_rate: float,
        chunk_size: int,
        compiled: bool,
    ) -> None:
        self.network, self.objectives, self.settings = network, objectives, settings
        self._sampling, self._sequence, self._target_rate = sampling, sequence, target_rate
        self._chunk_size = 0 if couples_rows(network) else chunk_size
        self.adam = HostAdam(network.parameters(), objectives, settings)
        self.target = frozen_copy(network.encoder) if objectives.need_target else None
        self._number, self._compiled = 0, compiled
        self.updates: dict[tuple[Loss, bool], Replayed[Draw]] = {}
        self._rate = next(network.parameters()).new_zeros((), dtype=torch.float32)

    def anneal(self, share: float) -> None:
        """Go on at this share of the learning rate. A graph can follow it only in a tensor."""
        rate = share * self.settings.learning_rate
        self.adam.param_groups[0]["lr"] = self._rate.fill_(rate) if self._compiled else rate

    def step(
        self, loss: Loss, experience: Experience, rows: Tensor, *, with_objectives: bool
    ) -> dict[str, Tensor]:
        """One step on a minibatch. Gives the terms' values, and the gradient's unclipped norm."""
        if (loss, with_objectives) not in self.updates:
            self.updates[loss, with_objectives] = Replayed(
                f"the update of the {self.network.name} network",
                partial(self._update, loss, with_objectives=with_objectives),
                [self.network, self.adam, *self.objectives.attached.values()],
                enabled=self._compiled,
            )
        values = self.updates[loss, with_objectives](Draw(experience, rows.numpy(), self._number))
        self._number += with_objectives
        return values

    def gradients(self, loss: Loss, draw: Draw, *, with_objectives: bool) -> dict[str, Tensor]:
        """Set the parameters' gradients to the minibatch's, and give the terms' values.

        The agent's own terms are means over rows, so chunks' gradients just add up. An objective
        may pair rows, so it gets all their latents at once, for one more forward pass.
        """
        self.adam.zero_grad()
        if not self._chunk_size:
            track_next_pass(self.network)
        if with_objectives and self.objectives.any_weighted:
            batch = self.batch(draw)
            return backward(
                loss(batch) | self.objectives.penalties(batch) | self.objectives.terms(batch)
            )
        values: dict[str, Tensor] = {}
        rows = len(draw.rows)
        size = self._chunk_size or rows
        if self.network.memory:
            size = max(1, size // self._sequence) * self._sequence
        for start in range(0, rows, size):
            chunk = self.batch(draw, slice(start, start + size))
            found = backward(
                loss(chunk) | self.objectives.penalties(chunk), len(chunk.sample.rows) / rows
            )
            values = {name: values.get(name, 0) + value for name, value in found.items()}
        if with_objectives:
            values |= backward(self.objectives.terms(self.batch(draw)))
        return values

    def state_dict(self) -> State:
        return {
            "adam": self.adam.state_dict(),
            "objectives": self.objectives.state_dict(),
            "number": self._number,
            "target": self.target.state_dict() if self.target else {},
        }

    def load_state_dict(self, state: State) -> None:
        self.adam.load_state_dict(state["adam"])
        self.objectives.load_state_dict(state["objectives"])
        self._number = state["number"]
        if self.target:
            self.target.load_state_dict(state["target"])

    def _update(self, loss: Loss, draw: Draw, *, with_objectives: bool) -> dict[str, Tensor]:
        values = self.gradients(loss, draw, with_objectives=with_objectives)
        norm = nn.utils.clip_grad_norm_(self.adam.trained, self.settings.max_gradient_norm)
        values[f"{self.network.name}/gradient_norm"] = norm
        self.adam.step()
        if self.target:
            polyak_update(self.target, self.network.encoder, self._target_rate)
        self.objectives.after_step()
        if with_objectives:
            values |= self.objectives.update(partial(self.batch, draw))
        return values

    def batch(self, draw: Draw, span: slice = slice(None)) -> RolloutBatch:
        sample = Sample(draw, self._sampling, span)
        if self.network.memory:
            return MemoryBatch(self.network, sample, self.target, self._chunk_size, self._sequence)
        return RolloutBatch(self.network, sample, self.target, self._chunk_size)
