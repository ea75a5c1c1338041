"""Whether each factor has a feature of its own: MIG (Chen et al., 2018), and DCI (Eastwood and
Williams, 2018). Both need independent factors, and see only the order of a feature's values.

    MIG = mean over factors of (the largest I(feature; factor) − the next) / H(factor)

With R[factor, feature] a random forest's importances, disentanglement is 1 less the entropy of a
feature's column, weighted by its sum; and completeness is 1 less that of a factor's row.
"""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from repscope.analysis.arrays import varying_units
from repscope.analysis.results import Disentangled

Column = NDArray[Any]
Weights = NDArray[np.float64]

_MOST_BINS, _ROWS_A_CELL, _RAKED_BINS, _RAKINGS = 10, 10, 4, 20
_TREES, _LEAF_ROWS = 10, 5
_HELD_OUT = 4  # one episode in so many
_LEAST_R2 = 0.02


def disentanglement(
    latents: NDArray[Any],
    factors: Mapping[str, Column],
    weights: Weights,
    episodes: NDArray[np.int64],
    seed: int,
) -> Disentangled:
    """Each factor is a column that varies: floats are continuous, and all else labels.

    The forests are scored on whole `episodes` that they were not fitted to.
    """
    episodes = np.unique(episodes, return_inverse=True)[1]
    held = np.random.default_rng(seed).permutation(episodes.max() + 1)[episodes] % _HELD_OUT == 0
    varying = varying_units(latents, np.abs(latents).max())
    ranks = np.where(varying, stats.rankdata(latents, "min", axis=0), 1.0)
    information, importances, gaps, held_out = [], [], [], []
    for values in factors.values():
        codes = _binned(values, _bins(weights))
        # A feature's bins are its quantiles when each of the factor's codes weighs the same.
        # However rare a code is, a feature that sets it apart then gives it bins of its own.
        counts = np.bincount(codes)
        most = max(2, math.ceil(2 * _bins(weights) / len(counts)))
        bins = len(counts) * int(np.clip(counts.min() // _ROWS_A_CELL, 1, most))
        binned = (_binned(feature, bins, 1 / counts[codes]) for feature in ranks.T)
        nats = [_information(each, codes, weights) for each in binned]
        *_, second, first = sorted([0.0, *nats])
        gaps.append((first - second) / _entropy(codes, weights))
        information.append(nats)
        importance, score = _forest(ranks, values, weights, held, seed)
        importances.append(importance)
        held_out.append(score)
    matrix = np.array(importances)
    return {
        "mig": float(np.mean(gaps)),
        "disentanglement": _concentration(matrix.T),
        "completeness": _concentration(matrix),
        "informativeness": float(np.mean(held_out)),
        "information": np.round(information, 4).tolist(),
    }


def raked_weights(factors: Mapping[str, Column]) -> Weights:
    """Rows' weights under which each pair of factors is independent, as far as the rows allow."""
    codes = [_binned(each, _RAKED_BINS) for each in factors.values()]
    weights, shares = np.ones(len(codes[0])), [np.bincount(c)[c] / len(c) for c in codes]
    for _ in range(_RAKINGS):
        for i, j in combinations(range(len(codes)), 2):
            cells = codes[i] * (codes[j].max() + 1) + codes[j]
            weights *= shares[i] * shares[j] / np.bincount(cells, weights)[cells]
            weights = (weights / weights.sum()).clip(1e-12)
    return weights


def dependence(factors: Mapping[str, Column], weights: Weights) -> float:
    """The largest share of one factor's entropy that another explains."""
    codes = [_binned(each, _bins(weights)) for each in factors.values()]
    return max(
        _information(a, b, weights) / min(_entropy(a, weights), _entropy(b, weights))
        for a, b in combinations(codes, 2)
    )


def effective_rows(weights: Weights) -> float:
    """How many rows of equal weight would tell as much (Kish, 1965)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _bins(weights: Weights) -> int:
    return int(np.clip(np.sqrt(effective_rows(weights) / _ROWS_A_CELL), 2, _MOST_BINS))


def _binned(values: Column, bins: int, masses: Weights | None = None) -> NDArray[np.int64]:
    """Labels and few values keep a bin each. Others are cut at their quantiles, by any `masses`."""
    distinct, index = np.unique(values, return_inverse=True)
    if values.dtype.kind != "f" or len(distinct) <= bins:
        return index
    counts = np.bincount(index, masses)
    middles = counts.cumsum() - counts / 2
    return np.unique((middles * bins // counts.sum())[index], return_inverse=True)[1]


def _entropy(codes: NDArray[np.int64], weights: Weights) -> float:
    """With the Miller–Madow correction for few rows."""
    shares = np.bincount(codes, weights)
    return float(
        stats.entropy(shares) + (np.count_nonzero(shares) - 1) / 2 / effective_rows(weights)
    )


def _information(a: NDArray[np.int64], b: NDArray[np.int64], weights: Weights) -> float:
    both = _entropy(a * (b.max() + 1) + b, weights)
    return max(0.0, _entropy(a, weights) + _entropy(b, weights) - both)


def _forest(
    ranks: NDArray[Any], values: Column, weights: Weights, held: NDArray[np.bool_], seed: int
) -> tuple[NDArray[np.float64], float]:
    """Each feature's importance, and R² on held-out rows. Labels are predicted one-hot.

    A forest that predicts nothing on them has only memorised, so none of its features is important.
    """
    from sklearn.ensemble import RandomForestRegressor  # slow to import
    from sklearn.metrics import r2_score

    targets = stats.rankdata(values)
    if values.dtype.kind != "f":
        targets = (values[:, None] == np.unique(values)).astype(float)
    forest = RandomForestRegressor(_TREES, min_samples_leaf=_LEAF_ROWS, random_state=seed % 2**32)
    forest.fit(ranks[~held], targets[~held], weights[~held] / weights.mean())
    score = r2_score(
        targets[held],
        forest.predict(ranks[held]),
        sample_weight=weights[held],
        multioutput="variance_weighted",
    )
    if not score > _LEAST_R2:
        return np.zeros(ranks.shape[1]), max(0.0, float(score))
    return forest.feature_importances_, float(score)


def _concentration(matrix: NDArray[np.float64]) -> float:
    """1 less each row's entropy, in the base of its length, weighted by the rows' sums."""
    rows = matrix[matrix.sum(axis=1) > 0]
    if not len(rows):
        return 0.0
    entropies = stats.entropy(rows, base=max(2, rows.shape[1]), axis=1)
    return float(np.average(1 - entropies, weights=rows.sum(axis=1)))
