"""SPR (Schwarzer et al., 2021): from z and the next K actions, predict the next K latents.

ẑ_0 = z,  ẑ_k = transition(ẑ_{k−1}, a_{k−1})
loss = −mean cos(predict(project(ẑ_k)), project̄(f̄(o_k))), over the steps inside the episode
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from repscope import Batch, Host, Objective
from repscope.toolkit import Count, Few, Fraction, NonNegative, frozen_copy, mlp, polyak_update


class Spr(Objective):
    """Predict the target encoder's next few latents from this latent and the actions."""

    needs = ("target",)

    class Settings(Objective.Settings):
        weight: NonNegative = 0.1
        """The loss's weight."""
        steps: Few = 5
        """How many steps ahead it predicts."""
        hidden_size: Count = 256
        """Units in the transition model's two hidden layers, and in the projection."""
        target_rate: Fraction = 0.05
        """The Polyak rate τ of the target projection."""

    settings: Settings

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host)
        size, hidden = host.latent_size, settings.hidden_size
        self.transition = mlp(size + host.action_size, hidden, size)
        self.project, self.predict = nn.Linear(size, hidden), nn.Linear(hidden, hidden)
        self.target_project = frozen_copy(self.project)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        sequence, latents, cosines = batch.sequence(self.settings.steps), batch.latents, []
        futures = batch.target_future_latents(self.settings.steps)
        for actions, future in zip(sequence.actions, futures, strict=True):
            latents = self.transition(torch.cat([latents, self.host.features(actions)], dim=1))
            target = self.target_project(future)
            cosines.append(cosine_similarity(self.predict(self.project(latents)), target))
        return {"loss": -(torch.stack(cosines) * sequence.valid).sum() / sequence.valid.sum()}

    def after_step(self) -> None:
        polyak_update(self.target_project, self.project, self.settings.target_rate)


OBJECTIVE = Spr
