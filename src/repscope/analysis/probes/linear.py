"""Linear models in closed form. Each gives logits for log q(y | x) − log q(y), up to a scale."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from repscope.analysis.probes.scoring import Calibration, Choices, climb

_COMPONENTS = 64
_WIDE = 1024  # above so many features, systems are solved in float32, at twice the speed
_JITTER = 1e-6
_MOST_CORRELATION = 0.999


class Linear(NamedTuple):
    """logits = features @ weights + bias"""

    weights: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return torch.addmm(self.bias, features, self.weights)


class Moments(NamedTuple):
    """All that a linear model needs of its rows. Those of two sets of rows add up."""

    gram: Tensor
    sums: Tensor
    """Of the features, for each label or bin."""
    counts: Tensor

    @classmethod
    def of(cls, features: Tensor, answers: Tensor, choices: int) -> "Moments":
        sums = features.new_zeros(choices, features.shape[1]).index_add_(0, answers, features)
        counts = answers.bincount(minlength=choices)
        precision = torch.float64 if features.shape[1] <= _WIDE else torch.float32
        return cls(*(each.to(precision) for each in (_gram(features), sums, counts)))

    def plus(self, other: "Moments") -> "Moments":
        return Moments(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


def in_span(features: Tensor, rows: Tensor) -> Tensor:
    """The features on an orthonormal basis of the span of some rows, if that is far narrower.

    A model that is fitted to those rows, with one penalty for all features, has its weights in
    that span. So it predicts the same, from a smaller system.
    """
    if 3 * len(rows) > 2 * features.shape[1]:
        return features
    # With X for those rows, and L·Lᵀ = X·Xᵀ, the columns of Xᵀ·L⁻ᵀ are such a basis.
    own = features[rows]
    products = _gram(own.T)
    root = _cholesky(products, _JITTER * products.diagonal().mean().expand(len(rows)))
    others = torch.ones(len(features), dtype=torch.bool).index_fill_(0, rows, False)
    spanned = features.new_empty(len(features), len(rows))
    spanned[rows] = root
    spanned[others] = torch.linalg.solve_triangular(root, own @ features[others].T, upper=False).T
    return spanned


def _gram(features: Tensor) -> Tensor:
    """XᵀX. NumPy computes only half of a symmetric product, which pays for a wide one."""
    if features.shape[1] <= _WIDE:
        return features.T @ features
    array = features.numpy()
    return torch.from_numpy(array.T @ array)


def discriminant(moments: Moments, penalty: Tensor) -> Linear:
    """Linear discriminant analysis, with `penalty` added to the variances within labels."""
    gram, sums, counts = moments
    means = sums / counts.clamp(min=1)[:, None]
    rows = float(counts.sum())
    within = torch.addmm(gram, means.T, sums, beta=1 / rows, alpha=-1 / rows)
    weights = _solve(within, penalty, means.T)
    return Linear(weights.float(), (-0.5 * (means.T * weights).sum(dim=0)).float())


def ridge(moments: Moments, penalty: Tensor, scores: Tensor) -> Tensor:
    """The weights of a ridge regression on the bins' `scores`."""
    gram, sums, counts = moments
    rows, scores = float(counts.sum()), scores.to(gram.dtype)
    mean = sums.sum(dim=0) / rows
    with_scores = sums.T @ (scores - counts @ scores / rows) / rows
    covariance = torch.addr(gram, mean, mean, beta=1 / rows, alpha=-1)
    return _solve(covariance, penalty, with_scores[:, None])[:, 0].float()


def gaussian_bins(weights: Tensor, scores: Tensor, predicted: Tensor, true: Tensor) -> Linear:
    """Logits of bins, if the regression's output is Gaussian about a line in the true score.

    The line is fitted to held-out `predicted` and `true` scores.
    """
    centred = true - true.mean()
    slope = (predicted @ centred / (centred @ centred).clamp(min=1e-6)).clamp(min=0)
    means = slope * (scores - true.mean())
    return Linear(weights.outer(means), -means * (predicted.mean() + means / 2))


def canonical_critic(
    fit: tuple[Tensor, Tensor], validation: tuple[Tensor, Tensor], worth: float
) -> Callable[[float], tuple[Linear, Linear, Tensor]]:
    """For a penalty: maps u and v onto canonical variates, and their held-out correlations.

    One that chance could give on `worth` independent rows, by Fisher's z, is taken as 0.
    """
    first, second = (each - each.mean(dim=0) for each in fit)
    pairs = (first, first), (second, second), (first, second)
    own, other, cross = ((a.T @ b).double() / len(a) for a, b in pairs)

    def solve(penalty: float) -> tuple[Linear, Linear, Tensor]:
        left, right = (
            _cholesky(each, each.new_full((len(each),), penalty)) for each in (own, other)
        )
        whitened = torch.linalg.solve_triangular(left, cross, upper=False)
        whitened = torch.linalg.solve_triangular(right, whitened.T, upper=False)
        directions = torch.linalg.eigh(whitened.T @ whitened).eigenvectors[:, -_COMPONENTS:]
        maps = []
        for root, axes, rows in zip(
            (left, right), (directions, whitened @ directions), validation, strict=True
        ):
            weights = torch.linalg.solve_triangular(root.T, axes, upper=True).float()
            std, mean = torch.std_mean(rows @ weights, dim=0, correction=0)
            std = std.clamp(min=1e-6)
            maps.append(Linear(weights / std, -mean / std))
        u, v = maps
        correlations = (u(validation[0]) * v(validation[1])).mean(dim=0)
        beyond_chance = correlations > math.tanh(3 / max(worth - 3, 0.5) ** 0.5)
        return u, v, correlations.clamp(max=_MOST_CORRELATION) * beyond_chance

    return solve


def best_penalty(
    logits: Callable[[float], Tensor], validation: Choices, worth: float
) -> tuple[float, float, Calibration]:
    """The power of ten, from 10⁻⁴ to 100, that validates best, with its nats and calibration."""

    @cache
    def calibrated(power: float) -> tuple[float, Calibration]:
        return validation.calibrate(logits(10**power), worth)

    power = climb(lambda power: calibrated(power)[0], start=-1, step=1, limit=3)
    return 10**power, *calibrated(power)


def _solve(covariance: Tensor, penalty: Tensor, right: Tensor) -> Tensor:
    root = _cholesky(covariance, penalty)
    halfway = torch.linalg.solve_triangular(root, right, upper=False)
    return torch.as_tensor(torch.linalg.solve_triangular(root.T, halfway, upper=True))


def _cholesky(covariance: Tensor, penalty: Tensor) -> Tensor:
    """With more of a penalty, if rounding has left the sum short of positive definite."""
    penalised = covariance.clone()
    penalised.diagonal().add_(penalty)
    root, failed = torch.linalg.cholesky_ex(penalised.T)  # which is in LAPACK's order, and equal
    return _cholesky(covariance, 10 * penalty) if failed else torch.as_tensor(root)
