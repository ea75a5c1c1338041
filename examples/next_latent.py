"""An objective of your own: predict the next latent from this one and the action."""

import torch
from torch import nn

import repscope


class NextLatent(repscope.Objective):
    class Settings(repscope.Objective.Settings):
        weight: float = 0.1
        hidden_size: int = 64

    def __init__(self, settings, host):
        super().__init__(settings, host)
        self.predict = nn.Sequential(
            nn.Linear(host.latent_size + host.action_size, settings.hidden_size),
            nn.ReLU(),
            nn.Linear(settings.hidden_size, host.latent_size),
        )

    def loss(self, batch):
        inputs = torch.cat([batch.latents, self.host.features(batch.actions)], dim=1)
        error = self.predict(inputs) - batch.next_latents.detach()
        return {"error": error.square().mean()}
