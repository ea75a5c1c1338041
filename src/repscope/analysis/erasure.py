"""LEACE (Belrose et al., 2023): the least change to x after which no linear model reads y.

r(x) = x − W⁺·P·W·(x − E[x]),  with W = Cov(x)^(−1/2) and P the projection onto W·Cov(x, y)
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

_LEAST_STD = 1e-5  # of the largest entry; less is float32's rounding
_LEAST_CORRELATION = 1e-6


@dataclass(frozen=True)
class Eraser:
    """Removes a subspace of the whitened latents."""

    mean: Matrix
    whiten: Matrix
    """[features, directions in which x varies]"""
    unwhiten: Matrix
    basis: Matrix
    """Of that subspace, [directions, rank]."""

    @property
    def rank(self) -> int:
        return len(self.basis.T)

    @property
    def factors(self) -> tuple[Matrix, Matrix]:
        """A and B, with r(x) = x − (x − mean)·A·B."""
        return self.whiten @ self.basis, self.basis.T @ self.unwhiten

    def __call__(self, x: NDArray[Any]) -> Matrix:
        read, write = self.factors
        return np.asarray(x - (x - self.mean) @ read @ write)

    def random(self, generator: np.random.Generator) -> Self:
        """The same for a uniformly random subspace of that rank."""
        return replace(self, basis=np.linalg.qr(generator.standard_normal(self.basis.shape)).Q)


def fit_eraser(x: NDArray[Any], y: NDArray[Any], weights: Matrix | None = None) -> Eraser:
    """For rows x and y, which may have weights. A y that is not of floats holds labels."""
    shares = np.full(len(x), 1 / len(x)) if weights is None else weights / weights.sum()
    columns = y.reshape(len(y), -1)
    if y.dtype.kind != "f":
        columns = np.hstack([each[:, None] == np.unique(each) for each in columns.T])
    columns = columns.astype(np.float64) - columns[0]
    columns /= np.abs(columns).max(axis=0).clip(1e-300)  # so that no unit is lost beside another
    mean, whiten, unwhiten = _whitening(x.astype(np.float64), shares)
    y_mean, y_whiten, _ = _whitening(columns, shares)
    cross = ((x - mean) @ whiten).T @ (shares[:, None] * (columns - y_mean) @ y_whiten)
    directions, correlations, _ = np.linalg.svd(cross, full_matrices=False)
    return Eraser(mean, whiten, unwhiten, directions[:, correlations > _LEAST_CORRELATION])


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


def _whitening(rows: Matrix, shares: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    mean = shares @ rows
    _, stds, axes = np.linalg.svd((rows - mean) * np.sqrt(shares)[:, None], full_matrices=False)
    kept = stds > _LEAST_STD * np.abs(rows).max()
    return mean, axes[kept].T / stds[kept], stds[kept, None] * axes[kept]
