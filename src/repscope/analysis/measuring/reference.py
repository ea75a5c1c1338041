"""The reference called `observation`: what the metrics read with no encoder at all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.arrays import ROUNDING
from repscope.analysis.data.records import as_observations
from repscope.analysis.data.rows import Rows
from repscope.analysis.encoding.layers import WIDEST, narrowed
from repscope.components.observations import named

_MOST_LABELS = 256
_LEAST_FOR_AN_IMAGE = 64


def observation_parts(rows: Rows) -> list[NDArray[Any]]:
    """In the place of an encoder's latents: a lone image as it is, or all entries standardised."""
    parts = [rows.observations, rows.next_observations]
    if rows.level_rows:
        parts.append(rows.level_rows.observations)
    if rows.observations.ndim == 4:
        return parts
    entries = named(as_observations(np.concatenate(parts))).values()
    images = [each for each in entries if each.ndim == 4]
    columns = [_as_columns(each) for each in entries if each.ndim != 4]
    room = WIDEST - sum(each.shape[1] for each in columns)
    columns += [narrowed(each, max(_LEAST_FOR_AN_IMAGE, room // len(images))) for each in images]
    flat = np.hstack(columns).astype(np.float64)
    varies = np.ptp(flat, axis=0) > ROUNDING * np.abs(flat).max(axis=0)
    standardised = (flat - flat.mean(axis=0)) / np.where(varies, flat.std(axis=0), np.inf)
    return np.split(standardised, np.cumsum([len(each) for each in parts])[:-1])


def _as_columns(entry: NDArray[Any]) -> NDArray[Any]:
    """Labels become one-hot."""
    flat = entry.reshape(len(entry), -1)
    if entry.dtype.kind != "i":
        return flat
    columns = []
    for column in flat.T:
        labels = np.unique(column)
        few = 2 < len(labels) <= _MOST_LABELS
        columns.append(column[:, None] == labels if few else column[:, None])
    return np.hstack(columns)
