"""The shape of a set of latents, whatever they hold. Rows are on the first axis.

Everything here is computed on a layer's real units, however many there are.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Latents = NDArray[Any]

_DORMANT = 0.025
_ROUNDING = 1e-6
_BLOCK_UNITS = 1024


def principal_components(latents: Latents) -> NDArray[np.float64]:
    """The centred rows on their principal axes, from the greatest variance down.

    These have the same inner products as the rows, in at most as many columns as there are rows.
    """
    flat = latents.reshape(len(latents), -1)
    rows, units = flat.shape
    if units <= max(rows, _BLOCK_UNITS):
        left, values, _ = np.linalg.svd(_centred(flat), full_matrices=False)
        return np.asarray(left * values)
    gram, largest = np.zeros((rows, rows)), np.abs(flat).max()
    for start in range(0, units, _BLOCK_UNITS):
        block = _centred(flat[:, start : start + _BLOCK_UNITS], largest)
        gram += block @ block.T
    variances, axes = np.linalg.eigh(gram)
    variances[variances < rows * np.finfo(float).eps * variances.max()] = 0
    return np.asarray(axes * np.sqrt(variances))[:, ::-1]


def effective_rank(latents: Latents) -> float:
    """exp of the entropy of the centred singular values (Roy and Vetterli, 2007). 0 if constant."""
    return rank_of_components(principal_components(latents))


def rank_of_components(components: Latents) -> float:
    """`effective_rank`, for latents whose `principal_components` are at hand."""
    return rank_of_values(np.linalg.norm(components, axis=0))


def rank_of_values(values: NDArray[np.float64]) -> float:
    """`effective_rank`, from the singular values."""
    if not values.any():
        return 0.0
    shares = values[values > 0] / values.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))


def dormant_share(latents: Latents) -> float:
    """Of units whose mean |activation| is at most 0.025 of the layer's (Sokar et al., 2023).

    The units of a feature map, [rows, channels, height, width], are its channels. Those of a
    sequence, [rows, tokens, features], are its features.
    """
    unit_axis = 2 if latents.ndim == 3 else 1
    others = tuple(axis for axis in range(latents.ndim) if axis != unit_axis)
    return share_below(np.abs(latents).mean(axis=others, dtype=np.float64))


def share_below(activity: NDArray[np.float64]) -> float:
    """`dormant_share`, from each unit's mean |activation|."""
    return float((activity <= _DORMANT * activity.mean()).mean())


def spread(latents: Latents) -> float:
    """The units' mean standard deviation."""
    return float(_centred(latents).std(axis=0).mean())


def relative_spread(latents: Latents) -> float:
    """The units' `spread` over their mean |activation|."""
    return float(spread(latents) / max(np.abs(latents).mean(), 1e-30))


def cka(first: Latents, second: Latents) -> float | None:
    """Linear CKA (Kornblith et al., 2019), with the unbiased HSIC. None for a constant."""
    x, y = _centred(first), _centred(second)
    if len(x) < 4:
        return None
    own = _hsic(x, x), _hsic(y, y)
    if min(own) <= 0:
        return None
    return float(_hsic(x, y) / np.sqrt(own[0]) / np.sqrt(own[1]))


def principal_plane(components: Latents) -> tuple[NDArray[np.float64], float]:
    """The first two of some `principal_components`, and those two's share of the variance."""
    plane = np.pad(components[:, :2], [(0, 0), (0, 1)])[:, :2]
    signs = np.sign(plane[np.abs(plane).argmax(axis=0), [0, 1]])  # which the SVD leaves open
    return plane * signs, float(np.square(plane).sum() / max(np.square(components).sum(), 1e-300))


def _hsic(x: Latents, y: Latents) -> float:
    """Song et al.'s (2012), up to a factor of n, for centred rows and without the Gram matrices."""
    n, x_norms, y_norms = len(x), (x**2).sum(axis=1), (y**2).sum(axis=1)
    diagonal = x_norms @ y_norms
    whole = ((x.T @ y) ** 2).sum() + x_norms.sum() * y_norms.sum() / ((n - 1) * (n - 2))
    return float(whole - diagonal * n / (n - 2))


def _centred(latents: Latents, largest: float | None = None) -> NDArray[np.float64]:
    """A unit that moves only by the rounding of the `largest` activation is constant."""
    x = latents.astype(np.float64)
    if largest is None:
        largest = np.abs(x).max(initial=0)
    varies = np.ptp(x, axis=0) > _ROUNDING * largest
    return np.asarray((x - x.mean(axis=0)) * varies)
