"""L2 Init (Kumar et al., 2023): hold the weights near those that they started from.

loss = λ·‖θ − θ₀‖²
"""

import torch
from torch import Tensor, nn

from repscope import Batch, Host, Treatment
from repscope.toolkit import Listed, NonNegative


class L2Init(Treatment):
    """Penalise the squared distance from the initial weights."""

    class Settings(Treatment.Settings):
        weight: NonNegative = 1e-3
        """The loss's weight λ."""
        layers: Listed = "all"
        """The layers to hold: all, heads, or names such as encoder.layers.2, with commas
        between."""

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host)
        chosen = self.parameters_in(settings.layers)
        self.names = list(chosen)
        copies = [each.detach().clone() for each in chosen.values()]
        self.initial = nn.ParameterList(copies).requires_grad_(False)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        pairs = zip(self.names, self.initial, strict=True)
        squares = [(self.host.parameters[name] - start).square().sum() for name, start in pairs]
        return {"loss": torch.stack(squares).sum()}


OBJECTIVE = L2Init
