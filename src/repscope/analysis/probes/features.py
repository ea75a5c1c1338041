"""What a probe's models are given as input."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.analysis.probes.folds import Index

_LINEAR_RANGE = 3
"""A unit is linear up to this many times its scale, which is the 90th percentile of its absolute
deviation from the median. For a Gaussian that is 5 stds."""
_MOST_ROWS_FOR_STATISTICS = 4096
_COLUMNS_A_CHUNK = 64


def standardise(x: NDArray[Any], train: Index) -> Tensor:
    """All rows in float32, centred and scaled by the training rows, without their dead units.

    Far from its median a unit grows only as a logarithm, and it is held to the range of the
    training rows. So no outlier sets the scale, or takes a model far from what it was fitted on.
    `train` is in random order, and its first 4,096 rows give these statistics.
    """
    flat = x.reshape(len(x), -1)
    starts = range(0, flat.shape[1], _COLUMNS_A_CHUNK)
    parts = [
        _standardise(flat[:, start : start + _COLUMNS_A_CHUNK], train[:_MOST_ROWS_FOR_STATISTICS])
        for start in starts
    ]
    return torch.from_numpy(np.concatenate(parts, axis=1))


def _standardise(columns: NDArray[Any], train: Index) -> NDArray[np.float32]:
    columns = columns.astype(np.result_type(columns, np.float32), copy=False)
    ordered = np.sort(np.ascontiguousarray(columns[train].T))
    alive = ordered[:, -1] > ordered[:, 0]
    ordered, columns = ordered[alive], columns.compress(alive, axis=1)
    median = ordered[:, len(train) // 2]
    deviations = np.sort(np.abs(ordered - median[:, None]))
    active = (deviations > 0).sum(axis=1)  # a sparse unit is scaled by the rows where it is on
    ninetieth_percentile = len(train) - 1 - active // 10
    scale = deviations[np.arange(len(ordered)), ninetieth_percentile]
    with np.errstate(over="ignore"):
        z = (columns.clip(ordered[:, 0], ordered[:, -1]) - median) / scale / _LINEAR_RANGE
    z = z.clip(-1e30, 1e30).astype(np.float32, copy=False)
    far = np.abs(z) > 1
    z[far] = np.sign(z[far]) * (1 + np.log(np.abs(z[far])) / _LINEAR_RANGE)
    sample = z[train]
    return np.asarray((z - sample.mean(axis=0)) / sample.std(axis=0))
