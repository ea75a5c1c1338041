"""Dynamics (Moon et al., 2022): a discriminator d tells real transitions from altered ones.

loss = BCE(d(z, a, z′), 1) + BCE(d(z, a, ẑ′), 0) + ½·BCE(d(z, â, z′), 0)
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from repscope import Batch, Host, Objective
from repscope.toolkit import (
    Box,
    Categorical,
    Count,
    NonNegative,
    Rule,
    mlp,
    to_device,
)


class Dynamics(Objective):
    """Tell real transitions from those with another action or another next step."""

    preset_defaults = (
        Rule({"weight": 0.1, "hidden_size": 64}, {"preset": "assembly"}),
        Rule({"weight": 0.01}, {"preset": ("distractors", "shortcut", "sprites", "correlated")}),
    )

    class Settings(Objective.Settings):
        weight: NonNegative = 1.0
        """The loss's weight."""
        real_weight: NonNegative = 1.0
        """The weight of the term for real transitions."""
        other_next_weight: NonNegative = 1.0
        """The weight of the term for transitions with a wrong next latent."""
        other_action_weight: NonNegative = 0.5
        """The weight of the term for transitions with a wrong action."""
        action_noise: NonNegative = 0.3
        """The std of the noise that makes another continuous action."""
        hidden_size: Count = 256
        """Units in each of the discriminator's two hidden layers."""

    settings: Settings

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host)
        inputs = 2 * host.latent_size + host.action_size
        self.discriminator = mlp(inputs, settings.hidden_size, 1, gain=math.sqrt(2))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        def logits(actions: Tensor, next_latents: Tensor) -> Tensor:
            inputs = batch.latents, self.host.features(actions), next_latents
            output: Tensor = self.discriminator(torch.cat(inputs, dim=1))
            return output

        settings, actions, z_next = self.settings, batch.actions, batch.next_latents
        order = torch.randperm(len(actions), generator=self.host.generator)
        real = logits(actions, z_next)
        other_next = logits(actions, z_next.index_select(0, to_device(order, z_next.device)))
        other_action = logits(self.other_actions(actions), z_next)
        return {
            "real": settings.real_weight * softplus(-real).mean(),
            "other_next": settings.other_next_weight * softplus(other_next).mean(),
            "other_action": settings.other_action_weight * softplus(other_action).mean(),
        }

    def other_actions(self, actions: Tensor) -> Tensor:
        """â: one of the minibatch's other actions, by their counts; or a continuous a + noise."""
        if isinstance(self.host.actions, Box):
            noise = to_device(
                torch.randn(actions.shape, generator=self.host.generator), actions.device
            )
            return actions + self.settings.action_noise * noise.to(actions.dtype)
        others = []
        for own in torch.split(self.host.features(actions), list(self.host.actions.sizes), dim=1):
            counts = own.sum(dim=0) * (1 - own)
            counts = torch.where(counts.any(dim=1, keepdim=True), counts, 1 - own)
            others.append(Categorical(counts.log()).sample(self.host.generator))
        return torch.stack(others, dim=1).view_as(actions)


OBJECTIVE = Dynamics
