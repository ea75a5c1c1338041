"""The shape of a set of latents, [rows, units], whatever they hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Latents = NDArray[Any]

_DORMANT = 0.025
_ROUNDING = 1e-6


def effective_rank(latents: Latents) -> float:
    """exp of the entropy of the centred singular values (Roy and Vetterli, 2007). 0 if constant."""
    values = np.linalg.svd(_centred(latents), compute_uv=False)
    if not values.any():
        return 0.0
    shares = values[values > 0] / values.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))


def dormant_share(latents: Latents) -> float:
    """Of units whose mean |activation| is at most 0.025 of the layer's (Sokar et al., 2023)."""
    activity = np.abs(latents).mean(axis=0, dtype=np.float64)
    return float((activity <= _DORMANT * activity.mean()).mean())


def relative_spread(latents: Latents) -> float:
    """The units' mean std over their mean |activation|. Near 0, they are all but constant."""
    return float(_centred(latents).std(axis=0).mean() / max(np.abs(latents).mean(), 1e-30))


def cka(first: Latents, second: Latents) -> float | None:
    """Linear CKA (Kornblith et al., 2019), with the unbiased HSIC. None for a constant."""
    x, y = _centred(first), _centred(second)
    if len(x) < 4 or min(own := (_hsic(x, x), _hsic(y, y))) <= 0:
        return None
    return float(_hsic(x, y) / np.sqrt(own[0]) / np.sqrt(own[1]))


def principal_plane(latents: Latents) -> tuple[NDArray[np.float64], float]:
    """The rows on their first two principal components, and those two's share of the variance."""
    left, values, _ = np.linalg.svd(np.pad(_centred(latents), [(0, 0), (0, 1)]), False)
    plane = left[:, :2] * values[:2]
    signs = np.sign(plane[np.abs(plane).argmax(axis=0), [0, 1]])  # which the SVD leaves open
    return plane * signs, float((values[:2] ** 2).sum() / max((values**2).sum(), 1e-300))


def _hsic(x: Latents, y: Latents) -> float:
    """Song et al.'s (2012), up to a factor of n, for centred rows and without the Gram matrices."""
    n, x_norms, y_norms = len(x), (x**2).sum(axis=1), (y**2).sum(axis=1)
    diagonal = x_norms @ y_norms
    whole = ((x.T @ y) ** 2).sum() + x_norms.sum() * y_norms.sum() / ((n - 1) * (n - 2))
    return float(whole - diagonal * n / (n - 2))


def _centred(latents: Latents) -> NDArray[np.float64]:
    """A unit that only rounding moves is constant."""
    x = latents.astype(np.float64)
    varies = np.ptp(x, axis=0) > _ROUNDING * np.abs(x).max(initial=0)
    return np.asarray((x - x.mean(axis=0)) * varies)
