"""The four metrics by nearest neighbours (KSG), which is the protocol of Garcin et al. (2025)."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from repscope.analysis.arrays import normal_scores, varying_units
from repscope.analysis.data.rows import Rows
from repscope.analysis.estimators.ksg import estimate, usable_rows
from repscope.analysis.estimators.mutual_information import (
    TooFewRowsError,
    as_fields,
    information,
    variable,
)
from repscope.analysis.estimators.variables import Labels, Points, Variable
from repscope.analysis.results import EstimateFields


class Neighbours:
    """The variables that every encoder is measured against, prepared once."""

    def __init__(
        self, rows: Rows, device: torch.device, note: Callable[[str], None], **settings: Any
    ) -> None:
        k = settings["k"]
        if len(rows) <= k:
            raise TooFewRowsError(
                f"the finished episodes hold {len(rows)} rows, and k = {k} needs more. Collect "
                "more steps."
            )
        self._device, self._note = device, note
        self._settings: dict[str, Any] = settings | {
            "groups": rows.episode_ids,
            "order": rows.times,
        }
        self._episodes = Labels(rows.episode_ids, device).index
        self._level = None if rows.levels is None else Labels(rows.levels, device)
        self._value = self._value_in_level = self._action = None
        if rows.values is not None:
            scores = normal_scores(rows.values)
            self._value = Points(scores, device)
            if self._level is not None:
                self._value_in_level = Points(scores, device, self._level)
        if rows.actions is not None:
            self._action = variable(rows.actions, "actions", rows.actions.dtype.kind != "f", device)

    def measure(
        self, latents: NDArray[Any], next_latents: NDArray[Any] | None, *, across_episodes: bool
    ) -> tuple[dict[str, EstimateFields], dict[str, float | None]]:
        """Every estimate, of which only the shuffles know of episodes; and the four again, with no
        neighbour from a row's own episode.
        """
        entries, across = {}, {}
        for metric, x, y, w in self._variables(latents, next_latents):
            try:
                found = information(x, y, w, exclude_groups=False, **self._settings)
                entries[metric] = as_fields(found)
            except TooFewRowsError as error:
                self._note(f"{metric} was not measured: {error}")
            if across_episodes and w is None:
                across[metric] = self._nats(x, y, self._episodes)
        return entries, across

    def nats(self, latents: NDArray[Any], next_latents: NDArray[Any]) -> dict[str, float]:
        """The four estimates alone, which is much quicker."""
        four = self._variables(latents, next_latents, given_level=False)
        found = {metric: self._nats(x, y, None) for metric, x, y, _ in four}
        return {metric: nats for metric, nats in found.items() if nats is not None}

    def _nats(self, x: Variable, y: Variable, groups: torch.Tensor | None) -> float | None:
        k = self._settings["k"]
        rows, ranks = usable_rows([x, y], k, groups)
        return estimate(x, y, None, rows, ranks, groups).nats if len(rows) > k else None

    def _variables(
        self, latents: NDArray[Any], next_latents: NDArray[Any] | None, *, given_level: bool = True
    ) -> Iterator[tuple[str, Variable, Variable, Variable | None]]:
        """One metric's at a time, as each may hold a large table of distances."""
        paired = next_latents is not None
        z, z_next, pair = without_flat_units(
            latents, latents if next_latents is None else next_latents
        )
        device, level = self._device, self._level
        if paired and self._action is not None:
            yield "inverse", Points(pair, device), self._action, None
        points = Points(z, device)
        if self._value is not None:
            yield "value", points, self._value, None
        if paired:
            yield "forward", points, Points(z_next, device), None
        if level is None:
            return
        yield "level", points, level, None
        if not given_level:
            return
        points = Points(z, device, level)
        if self._value_in_level is not None:
            yield "value_given_level", points, self._value_in_level, level
        if paired:
            yield "forward_given_level", points, Points(z_next, device, level), level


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
