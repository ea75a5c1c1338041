"""One network's Adam step, with the gradient accumulated over chunks of the minibatch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from repscope.agents.on_policy.settings import NetworkSettings
from repscope.agents.terms import Terms

Loss = Callable[[Tensor], Terms]
"""From row numbers to terms, each a mean over those rows."""


def accumulate_gradients(loss: Loss, rows: Tensor, chunk_size: int) -> dict[str, Tensor]:
    """Add the gradient of the weighted terms over all `rows`, and give the terms' values."""
    values: dict[str, Tensor] = {}
    for chunk in torch.split(rows, chunk_size):
        share, terms = len(chunk) / len(rows), loss(chunk)
        weighted = [share * term.weight * term.value for term in terms.values() if term.weight]
        if weighted:
            torch.autograd.backward(torch.stack(weighted).sum())
        for name, term in terms.items():
            values[name] = values.get(name, 0) + share * term.value.detach()
    return values


class Optimiser:
    """Adam and a gradient clip, for one network alone."""

    def __init__(
        self, name: str, network: nn.Module, settings: NetworkSettings, chunk_size: int
    ) -> None:
        self._name, self._settings, self._chunk_size = name, settings, chunk_size
        self._parameters = list(network.parameters())
        self.adam = torch.optim.Adam(
            self._parameters, settings.learning_rate, eps=settings.adam_epsilon, fused=True
        )

    def step(self, loss: Loss, rows: Tensor) -> dict[str, Tensor]:
        """One step on a minibatch. Gives the terms' values, and the gradient's unclipped norm."""
        self.adam.zero_grad()
        values = accumulate_gradients(loss, rows, self._chunk_size)
        norm = nn.utils.clip_grad_norm_(self._parameters, self._settings.max_gradient_norm)
        self.adam.step()
        return values | {f"{self._name}/gradient_norm": norm.to(rows.device)}
