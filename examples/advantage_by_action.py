"""The advantage objective with one output an action, so that the best action can depend on z."""

from torch import nn

import repscope


class AdvantageByAction(repscope.Objective):
    class Settings(repscope.Objective.Settings):
        weight: float = 0.25

    def __init__(self, settings, host):
        super().__init__(settings, host)
        self.head = nn.Linear(host.latent_size, host.action_size)

    def loss(self, batch):
        predicted = (self.head(batch.latents) * self.host.features(batch.actions)).sum(dim=1)
        return {"loss": (predicted - batch.advantages).square().mean()}
