"""Erasing a variable from latents by LEACE (Belrose et al., 2023), through its authors' library.

LEACE makes the least change to x after which no linear model reads y.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from concept_erasure import LeaceEraser
from numpy.typing import NDArray

from repscope.analysis.arrays import ROUNDING

Matrix = NDArray[np.float64]

_LEAST_COVARIANCE = 1e-6


@dataclass(frozen=True)
class Eraser:
    """r(x) = x − (x − mean)·read·write."""

    mean: Matrix
    read: Matrix
    """[features, rank]"""
    write: Matrix
    """[rank, features]"""
    directions: int
    """In how many directions x varies."""

    @property
    def rank(self) -> int:
        return len(self.write)

    def __call__(self, x: NDArray[Any]) -> Matrix:
        return np.asarray(x - (x - self.mean) @ self.read @ self.write)


def fit_eraser(x: NDArray[Any], y: NDArray[Any], weights: Matrix | None = None) -> Eraser:
    """For rows x and y, which may have weights. A y that is not of floats holds labels."""
    weights = np.ones(len(x)) if weights is None else weights / weights.mean()
    columns = y.reshape(len(y), -1)
    if y.dtype.kind != "f":
        columns = np.hstack([each[:, None] == np.unique(each) for each in columns.T])
    columns = columns.astype(np.float64) - columns[0]
    columns /= np.abs(columns).max(axis=0).clip(1e-300)  # so that no unit is lost beside another

    def weighted(rows: Matrix) -> Matrix:
        """The library takes no weights. These rows have the weighted covariance without any."""
        centred = (rows - np.average(rows, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
        return np.concatenate([centred, -centred])

    latents = weighted(x.astype(np.float64))
    _, spreads, axes = np.linalg.svd(latents / np.sqrt(len(latents)), full_matrices=False)
    axes = axes[spreads > ROUNDING * np.abs(x).max()]  # whitening would blow up the others
    mean = np.average(x, axis=0, weights=weights)
    if not len(axes) or not columns.size:
        return Eraser(mean, axes.T[:, :0], axes[:0], len(axes))
    leace = LeaceEraser.fit(
        torch.from_numpy(latents @ axes.T),
        torch.from_numpy(weighted(columns)),
        shrinkage=False,
        constrain_cov_trace=False,
        svd_tol=_LEAST_COVARIANCE,
    )
    read, write = leace.proj_right.numpy().T, leace.proj_left.numpy().T
    used = write.any(axis=1)
    return Eraser(mean, axes.T @ read[:, used], write[used] @ axes, len(axes))


def random_eraser(x: NDArray[Any], rank: int, generator: np.random.Generator) -> Eraser:
    """The control: it erases noise, and so a uniformly random subspace of the whitened latents."""
    return fit_eraser(x, generator.standard_normal((len(x), rank)))


def independence_weights(own: NDArray[Any], others: list[NDArray[Any]]) -> Matrix | None:
    """p(a)·p(b) / p(a, b) for each row's label a and other labels b, under which a and b are
    independent. None if some pair of them never occurs.
    """
    a, b = (
        np.unique(
            np.column_stack([_numbered(each) for each in group]), axis=0, return_inverse=True
        )[1].ravel()
        for group in ([own], others)
    )
    counts = np.zeros((a.max() + 1, b.max() + 1))
    np.add.at(counts, (a, b), 1)
    return (np.outer(counts.sum(1), counts.sum(0)) / counts)[a, b] if counts.all() else None


def _numbered(labels: NDArray[Any]) -> NDArray[np.int64]:
    return np.unique(labels.reshape(len(labels), -1), axis=0, return_inverse=True)[1].ravel()
