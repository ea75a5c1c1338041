"""MICo (Castro et al., 2021): latents lie as far apart as their rewards and futures differ.

U(x, y) = ½(‖x‖² + ‖y‖²) + β·θ(x, y)
loss = mean_ij Huber(U(φ(o_i), φ̄(o_j)) − sg[|r_i − r_j| + γ·U(φ̄(o′_i), φ̄(o′_j))])
"""

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from repscope import Batch, Host, Objective
from repscope.toolkit import Fraction, NonNegative, Positive, Rule, frozen_copy, polyak_update

_ZERO_NORM = 1e-6


class Mico(Objective):
    """Latents lie as far apart as their rewards and futures differ."""

    preset_defaults = (
        Rule({"weight": 0.05, "target_rate": 0.05}, {"preset": "assembly"}),
        Rule(
            {"weight": 0.01, "target_rate": 0.05},
            {"preset": ("distractors", "shortcut", "sprites", "correlated")},
        ),
    )

    class Settings(Objective.Settings):
        weight: NonNegative = 0.5
        """The loss's weight."""
        target_rate: Fraction = 0.005
        """The Polyak rate τ of MICo's target encoder."""
        angle_weight: NonNegative = 0.1
        """β, the weight of the angle in the distance."""
        huber_threshold: Positive = 1.0
        """Where the Huber loss turns linear."""

    settings: Settings

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host)
        self.target = frozen_copy(host.encoder)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        beta, (targets, next_targets) = self.settings.angle_weight, batch.latents_of(self.target)
        reward_gaps = (batch.rewards[:, None] - batch.rewards).abs()
        wanted = reward_gaps + self.host.discount * distances(next_targets, next_targets, beta)
        found = distances(batch.latents, targets, beta)
        return {"loss": huber_loss(found, wanted, delta=self.settings.huber_threshold)}

    def after_step(self) -> None:
        polyak_update(self.target, self.host.encoder, self.settings.target_rate)

    @staticmethod
    def working_memory(rows: int) -> int:
        return 10 * 4 * rows**2


def distances(x: Tensor, y: Tensor, angle_weight: float) -> Tensor:
    """U(x_i, y_j) for every pair of rows, from one Gram matrix.

    The cosine stops one rounding step short of ±1, where the angle's slope is infinite.
    """
    limit = 1 - torch.finfo(x.dtype).eps
    angles = (_directions(x) @ _directions(y).T).clamp(-limit, limit).acos()
    return 0.5 * (x.square().sum(dim=1)[:, None] + y.square().sum(dim=1)) + angle_weight * angles


def _directions(x: Tensor) -> Tensor:
    """Unit rows. A zero row stays zero, at a right angle to all, and takes no gradient."""
    norms = torch.linalg.vector_norm(x, dim=1, keepdim=True)
    return torch.where(norms > _ZERO_NORM, x / norms.clamp(min=_ZERO_NORM), 0)


OBJECTIVE = Mico
