"""ReDo (Sokar et al., 2023): recycle the units that have gone dormant.

score_i = mean |h_i| / the mean of that over the layer
Where score_i ≤ τ, unit i gets fresh incoming weights, and its outgoing weights become 0.
"""

import torch
from torch import Tensor, nn

from repscope import Batch, Progress, Treatment
from repscope.toolkit import (
    Count,
    NonNegative,
    activations_of,
    in_evaluation_mode,
    readers_of_units,
)


class Redo(Treatment):
    """Give dormant units fresh incoming weights, and zero outgoing ones."""

    class Settings(Treatment.Settings):
        interval: Count = 1000
        """Optimiser steps between two recyclings. An on-policy agent waits for the end of the
        rollout's update."""
        threshold: NonNegative = 0.1
        """A unit is recycled if its activity is at most this share of its layer's mean."""

    settings: Settings

    @torch.no_grad()
    def after_update(self, progress: Progress, batch: Batch) -> dict[str, Tensor]:
        if not progress.every_updates(self.settings.interval):
            return {}
        networks, trained = (
            nn.ModuleList(progress.networks.values()),
            set(self.host.parameters.values()),
        )
        with in_evaluation_mode(networks):
            readers = readers_of_units(networks, batch.outputs)
            dormant = {}
            for each in activations_of(self.host.network, batch.outputs):
                if each.is_direct and each.layer in readers and each.layer.weight in trained:
                    activity = each.by_unit(each.after).abs().flatten(0, -2).mean(dim=0)
                    dormant[each.layer] = activity <= self.settings.threshold * activity.mean()

        fresh = dict(
            zip(self.host.network.modules(), progress.fresh_network().modules(), strict=True)
        )
        for layer, units in dormant.items():
            for own, new in zip(layer.parameters(), fresh[layer].parameters(), strict=True):
                progress.rewrite(own, new.expand_as, _along(units, 0, own))
        # Outgoing weights come last, or a recycled unit would read the new units before it.
        for layer, units in dormant.items():
            for reader, sources in readers[layer].items():
                inputs = (sources >= 0) & units[sources]
                progress.rewrite(reader.weight, torch.zeros_like, _along(inputs, 1, reader.weight))
        return {"recycled": torch.cat([*dormant.values()]).float().mean()} if dormant else {}


def _along(mask: Tensor, axis: int, weights: Tensor) -> Tensor:
    """A mask over one axis, for all of a layer's weights."""
    return mask.view([-1 if each == axis else 1 for each in range(weights.ndim)]).expand_as(weights)


OBJECTIVE = Redo
