"""Shrink and perturb (Ash and Adams, 2020), on a schedule as D'Oro et al. (2023) use it.

θ ← α·θ + (1 − α)·θ′, where θ′ is a fresh initialisation
"""

from functools import partial

import torch
from torch import Tensor

from repscope import Host, Progress, Treatment
from repscope.toolkit import Count, Fraction, Listed


class ShrinkPerturb(Treatment):
    """Move the weights part of the way to a fresh initialisation, on a schedule."""

    class Settings(Treatment.Settings):
        interval: Count = 40_000
        """Environment steps between two applications."""
        keep: Fraction = 0.8
        """α, the share of the weights that is kept."""
        layers: Listed = "all"
        """The layers to change: all, heads, or names such as encoder.layers.2, with commas
        between."""

    settings: Settings

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host)
        self.names = list(self.parameters_in(settings.layers))

    def before_rollout(self, progress: Progress) -> dict[str, Tensor]:
        if progress.every_steps(self.settings.interval):
            fresh, share = progress.fresh_network(), 1 - self.settings.keep
            for name in self.names:
                towards_fresh = partial(torch.lerp, end=fresh.get_parameter(name), weight=share)
                progress.rewrite(self.host.parameters[name], towards_fresh)
        return {}


OBJECTIVE = ShrinkPerturb
