"""Advantage prediction (Raileanu and Fergus, 2021).

loss = mean((linear(z, a) − Â)²)
"""

import torch
from torch import Tensor, nn

from repscope import Batch, Host, Objective
from repscope.toolkit import NonNegative, orthogonal


class Advantage(Objective):
    """Predict the advantage from the latent and the action."""

    class Settings(Objective.Settings):
        weight: NonNegative = 0.25
        """The loss's weight."""

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host)
        self.head = orthogonal(nn.Linear(host.latent_size + host.action_size, 1), 1.0)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        inputs = torch.cat([batch.latents, self.host.features(batch.actions)], dim=1)
        return {"loss": (self.head(inputs).squeeze(1) - batch.advantages).square().mean()}


OBJECTIVE = Advantage
