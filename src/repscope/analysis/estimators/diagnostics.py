"""Signs of data on which the neighbour estimate is wrong. Each looks at a few columns at most."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.arrays import distinct_rows

COLUMNS = 64
_HEAVY_RATIO, _HEAVY_SHARE = 1.5, 0.1
_SERIAL = 0.5
_REPEATED_SHARE, _FEWEST_VALUES = 0.02, 32

Index = NDArray[np.int64]


def some_columns(flat: NDArray[Any], most: int = COLUMNS) -> NDArray[Any]:
    """At most `most` of the columns that vary, the same each time."""
    varying = np.flatnonzero(flat.max(axis=0) > flat.min(axis=0))
    return flat.take(np.random.default_rng(0).permutation(varying)[:most], axis=1)


def tails_and_memory(columns: NDArray[Any]) -> tuple[bool, bool]:
    """Whether a continuous variable has heavy tails, and whether its rows follow on in time.

    A column is heavy if its std, by which it is scaled, is well beyond nine in ten of its
    deviations from the median. Deviations of 0 do not count, so a sparse unit is not heavy.
    """
    if not columns.size:
        return False, False
    x = columns.T.astype(np.float64, order="C")
    x -= np.quantile(x, 0.5, axis=1, keepdims=True, method="lower")
    x /= np.abs(x).max(axis=1, keepdims=True).clip(min=np.finfo(np.float64).tiny)
    deviations, rows = np.sort(np.abs(x)), x.shape[1]
    bulk = deviations[np.arange(len(x)), rows - 1 - (deviations > 0).sum(axis=1) // 10]
    heavy = (x.std(axis=1) > _HEAVY_RATIO * bulk).mean() >= _HEAVY_SHARE
    x = x.clip(-bulk[:, None], bulk[:, None])
    steps = np.square(np.diff(x)).mean(axis=1) / (2 * x.var(axis=1)).clip(min=1e-300)
    return bool(heavy), _is_serial(1 - steps.mean(), rows)


def labels_persist(labels: Index) -> bool:
    """Whether consecutive rows share their label far more often than any two rows do."""
    by_chance = 1 - np.square(np.bincount(labels) / len(labels)).sum()
    return bool(by_chance > 0) and _is_serial(
        1 - (labels[1:] != labels[:-1]).mean() / by_chance, len(labels)
    )


def has_heavy_tails(values: NDArray[Any]) -> bool:
    """Whether outliers would set the scale of a continuous variable."""
    return tails_and_memory(some_columns(values.reshape(len(values), -1)))[0]


def is_serial(values: NDArray[Any], *, discrete: bool) -> bool:
    """Whether each row of a variable is much like the row before it."""
    if discrete:
        return labels_persist(distinct_rows(values)[1])
    return tails_and_memory(some_columns(values.reshape(len(values), -1)))[1]


def copies_as_groups(continuous: list[NDArray[Any]], discrete: list[NDArray[Any]]) -> Index | None:
    """If many rows are copied whole, as in a sampled buffer: a group for each set of copies.

    Values that coincide because there are few of them are not copies: some continuous variable must
    have many, and its repeats must nearly all be repeats of the whole row.
    """
    if not continuous:
        return None
    numbered = [distinct_rows(each)[1] for each in continuous + discrete]
    _, groups = distinct_rows(np.column_stack(numbered))
    counts, rows = np.bincount(groups), len(groups)
    values = max(each.max() + 1 for each in numbered[: len(continuous)])
    many_values = values >= max(_FEWEST_VALUES, rows / 10, 0.95 * len(counts))
    many_copies = (counts > 1).sum() >= max(3, _REPEATED_SHARE * rows)
    return groups if many_values and many_copies else None


def _is_serial(autocorrelation: float, rows: int) -> bool:
    return bool(autocorrelation > max(_SERIAL, 3 / rows**0.5))
