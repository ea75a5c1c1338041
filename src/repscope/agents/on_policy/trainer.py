"""One network's optimiser step: its own loss and its objectives, chunk by chunk."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from repscope.agents.objectives import HostAdam, Objectives
from repscope.agents.on_policy.batch import RolloutBatch
from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.model import Network
from repscope.agents.settings import NetworkSettings
from repscope.agents.terms import Terms, backward
from repscope.state import State

Loss = Callable[[RolloutBatch], Terms]
"""Each term is a mean over the batch's rows."""


class Trainer:
    """Adam and a gradient clip, for one network and the heads of its objectives."""

    def __init__(
        self, network: Network, objectives: Objectives, settings: NetworkSettings, chunk_size: int
    ) -> None:
        self.network, self.objectives, self.settings = network, objectives, settings
        self._chunk_size = chunk_size
        self._adam = HostAdam(network.parameters(), objectives, settings)

    def step(
        self, loss: Loss, experience: Experience, rows: Tensor, *, with_objectives: bool
    ) -> dict[str, Tensor]:
        """One step on a minibatch. Gives the terms' values, and the gradient's unclipped norm."""
        values = self.gradients(loss, experience, rows, with_objectives=with_objectives)
        norm = nn.utils.clip_grad_norm_(self._adam.trained, self.settings.max_gradient_norm)
        values[f"{self.network.name}/gradient_norm"] = norm
        self._adam.step()
        self.objectives.after_step()
        if with_objectives:
            values |= self.objectives.update(partial(self._batch, experience, rows))
        return values

    def gradients(
        self, loss: Loss, experience: Experience, rows: Tensor, *, with_objectives: bool
    ) -> dict[str, Tensor]:
        """Set the parameters' gradients to the minibatch's, and give the terms' values.

        The agent's own terms are means over rows, so chunks' gradients just add up. An objective
        may pair rows, so it gets all their latents at once, for one more forward pass.
        """
        self._adam.zero_grad()
        if with_objectives and self.objectives.any_weighted:
            batch = self._batch(experience, rows)
            return backward(loss(batch) | self.objectives.terms(batch))
        values: dict[str, Tensor] = {}
        for chunk in torch.split(rows, self._chunk_size):
            found = backward(loss(self._batch(experience, chunk)), len(chunk) / len(rows))
            values = {name: values.get(name, 0) + value for name, value in found.items()}
        if with_objectives:
            values |= backward(self.objectives.terms(self._batch(experience, rows)))
        return values

    def state_dict(self) -> State:
        return {"adam": self._adam.state_dict(), "objectives": self.objectives.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self._adam.load_state_dict(state["adam"])
        self.objectives.load_state_dict(state["objectives"])

    def _batch(self, experience: Experience, rows: Tensor) -> RolloutBatch:
        return RolloutBatch(self.network, experience, rows, self._chunk_size)
