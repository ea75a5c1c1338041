"""One network's optimiser step: its own loss and its objectives, chunk by chunk."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from repscope.agents.objectives import HostAdam, Objectives
from repscope.agents.on_policy.batch import RolloutBatch
from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.model import Network
from repscope.agents.sample import Sample, Sampling
from repscope.agents.settings import NetworkSettings
from repscope.agents.terms import Terms, backward
from repscope.networks.targets import frozen_copy, polyak_update
from repscope.networks.user_encoders import couples_rows, track_next_pass
from repscope.state import State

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
        target_rate: float,
        chunk_size: int,
    ) -> None:
        self.network, self.objectives, self.settings = network, objectives, settings
        self._sampling, self._target_rate = sampling, target_rate
        self._chunk_size = 0 if couples_rows(network) else chunk_size
        self._adam = HostAdam(network.parameters(), objectives, settings)
        self.target = frozen_copy(network.encoder) if objectives.need_target else None
        self._number = 0

    def anneal(self, share: float) -> None:
        """Go on at this share of the learning rate."""
        self._adam.param_groups[0]["lr"] = share * self.settings.learning_rate

    def step(
        self, loss: Loss, experience: Experience, rows: Tensor, *, with_objectives: bool
    ) -> dict[str, Tensor]:
        """One step on a minibatch. Gives the terms' values, and the gradient's unclipped norm."""
        values = self.gradients(loss, experience, rows, with_objectives=with_objectives)
        norm = nn.utils.clip_grad_norm_(self._adam.trained, self.settings.max_gradient_norm)
        values[f"{self.network.name}/gradient_norm"] = norm
        self._adam.step()
        if self.target:
            polyak_update(self.target, self.network.encoder, self._target_rate)
        self.objectives.after_step()
        if with_objectives:
            values |= self.objectives.update(partial(self._batch, experience, rows))
            self._number += 1
        return values

    def gradients(
        self, loss: Loss, experience: Experience, rows: Tensor, *, with_objectives: bool
    ) -> dict[str, Tensor]:
        """Set the parameters' gradients to the minibatch's, and give the terms' values.

        The agent's own terms are means over rows, so chunks' gradients just add up. An objective
        may pair rows, so it gets all their latents at once, for one more forward pass.
        """
        self._adam.zero_grad()
        if not self._chunk_size:
            track_next_pass(self.network)
        if with_objectives and self.objectives.any_weighted:
            batch = self._batch(experience, rows)
            return backward(loss(batch) | self.objectives.terms(batch))
        values: dict[str, Tensor] = {}
        for chunk in torch.split(rows, self._chunk_size or len(rows)):
            found = backward(loss(self._batch(experience, chunk)), len(chunk) / len(rows))
            values = {name: values.get(name, 0) + value for name, value in found.items()}
        if with_objectives:
            values |= backward(self.objectives.terms(self._batch(experience, rows)))
        return values

    def state_dict(self) -> State:
        return {
            "adam": self._adam.state_dict(),
            "objectives": self.objectives.state_dict(),
            "number": self._number,
            "target": self.target.state_dict() if self.target else {},
        }

    def load_state_dict(self, state: State) -> None:
        self._adam.load_state_dict(state["adam"])
        self.objectives.load_state_dict(state["objectives"])
        self._number = state.get("number", 0)
        if self.target:
            self.target.load_state_dict(state["target"])

    def _batch(self, experience: Experience, rows: Tensor) -> RolloutBatch:
        sample = Sample(experience, rows.numpy(), self._number, self._sampling)
        return RolloutBatch(self.network, sample, self.target, self._chunk_size)
