"""The four metrics by nearest neighbours (KSG), which is the protocol of Garcin et al. (2025)."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special, stats

from repscope.analysis.estimators.mutual_information import (
    TooFewRowsError,
    as_fields,
    information,
    variable,
)
from repscope.analysis.estimators.variables import Labels, Points, Variable
from repscope.analysis.latents import varying_units
from repscope.analysis.results import EstimateFields
from repscope.analysis.rows import Rows


class Neighbours:
    """The variables that every encoder is measured against, prepared once."""

    def __init__(
        self, rows: Rows, device: torch.device, note: Callable[[str], None], **settings: Any
    ) -> None:
        self._device, self._note = device, note
        self._settings: dict[str, Any] = settings | {
            "groups": rows.episode_ids,
            "order": rows.times,
        }
        scores = normal_scores(rows.values)
        self._value = Points(scores, device)
        self._action = variable(rows.actions, "actions", rows.actions.dtype.kind != "f", device)
        self._level = None if rows.levels is None else Labels(rows.levels, device)
        if self._level is not None:
            self._value_in_level = Points(scores, device, self._level)

    def measure(
        self, latents: NDArray[Any], next_latents: NDArray[Any], *, across_episodes: bool
    ) -> tuple[dict[str, EstimateFields], dict[str, float]]:
        """Every estimate for one encoder; and the four again, with no neighbour from a row's own
        episode. In the first, only the shuffles know of episodes.
        """
        entries, across = {}, {}
        unshuffled: dict[str, Any] = self._settings | {"shuffles": 0}

        def add(metric: str, x: Variable, y: Variable, w: Variable | None = None) -> None:
            try:
                found = information(x, y, w, exclude_groups=False, **self._settings)
                entries[metric] = as_fields(found)
            except TooFewRowsError as error:
                self._note(f"{metric} was not measured: {error}")
            if across_episodes and w is None:
                with suppress(TooFewRowsError):
                    across[metric] = information(x, y, **unshuffled).nats

        z, z_next, pair = without_flat_units(latents, next_latents)
        device, level = self._device, self._level
        add("inverse", Points(pair, device), self._action)
        points = Points(z, device)
        add("value", points, self._value)
        add("forward", points, Points(z_next, device))
        if level is not None:
            add("level", points, level)
            points = Points(z, device, level)
            add("value_given_level", points, self._value_in_level, level)
            add("forward_given_level", points, Points(z_next, device, level), level)
        return entries, across


def normal_scores(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Φ⁻¹((rank − ½) / n), ties sharing their mean rank, so that no outlier sets the scale."""
    return np.asarray(special.ndtri((stats.rankdata(values) - 0.5) / len(values)))


def without_flat_units(latents: NDArray[Any], next_latents: NDArray[Any]) -> list[NDArray[Any]]:
    """Z, Z′, and Z beside Z′ − Z, each with only the units that really vary.

    Z′ − Z holds the same information beside Z as Z′ does, but lets neighbours see a small step.
    """
    z, z_next = (each.reshape(len(each), -1) for each in (latents, next_latents))
    if z.dtype == np.uint8:  # raw images, which are large and have no rounding
        return [z, z_next, np.concatenate([z, np.subtract(z_next, z, dtype=np.int16)], axis=1)]
    z, z_next = z.astype(np.float64), z_next.astype(np.float64)
    largest = max(np.abs(z).max(), np.abs(z_next).max())
    parts = z, z_next, np.concatenate([z, z_next - z], axis=1)
    return [part.compress(varying_units(part, largest), axis=1) for part in parts]
