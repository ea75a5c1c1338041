"""One fold's prediction of one coordinate of y."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from repscope.analysis.probes import mlp
from repscope.analysis.probes.folds import Fold, Index, independent_rows
from repscope.analysis.probes.linear import (
    Linear,
    Moments,
    best_penalty,
    discriminant,
    gaussian_bins,
    ridge,
)
from repscope.analysis.probes.scoring import Calibration
from repscope.analysis.probes.targets import Target

_LEAST_PENALTY = 1e-4
_BUMPS = 8


class Prediction(NamedTuple):
    ratios: Tensor
    """q(y | x) / q(y) on the test rows, [rows, choices]."""
    validation_nats: float
    model: str = "linear"


def predict(
    features: Tensor,
    narrow: Tensor,
    given: int,
    target: Target,
    groups: Index,
    fold: Fold,
    generator: torch.Generator | None,
) -> tuple[Prediction, Prediction]:
    """The linear model's prediction, and the better of that and the MLP's.

    The linear model takes the features as `narrow`, from `in_span`. The last `given` of both are
    earlier coordinates of y, which are hardly penalised. Without a generator there is no MLP.
    """
    choices, scores, count = target.choices, target.scores, len(target.choices.prior)
    if features.shape[1] == 0 or count == 1:
        nothing = Prediction(features.new_ones(len(fold.test), count), 0.0)
        return nothing, nothing
    fit_rows, validation_rows, test_rows = map(torch.from_numpy, fold)
    train_rows = torch.from_numpy(fold.train)
    fit, held, answers = narrow[fit_rows], narrow[validation_rows], choices.answers[fit_rows]
    inner = Moments.of(fit, answers, count)
    whole = inner.plus(Moments.of(held, choices.answers[validation_rows], count))
    validation = choices.take(validation_rows, known_labels(target, fit_rows))
    test = choices.take(test_rows, known_labels(target, train_rows))

    def solve(moments: Moments, strength: float) -> Linear:
        penalty = torch.full((fit.shape[1],), strength, dtype=torch.float64)
        penalty[len(penalty) - given :] = _LEAST_PENALTY
        if scores is None:
            return discriminant(moments, penalty)
        weights = ridge(inner, penalty, scores)
        refitted = weights if moments is inner else ridge(moments, penalty, scores)
        return gaussian_bins(refitted, scores, held @ weights, scores[validation.answers])

    worth = independent_rows(target.values, groups, fold)
    strength, nats, calibration = best_penalty(
        lambda each: solve(inner, each)(held), validation, worth
    )
    logits = solve(whole, strength)(narrow[test_rows])
    linear = Prediction(test.ratios(logits, calibration), nats)
    if generator is None:
        return linear, linear

    basis = None if scores is None else _smooth_basis(scores)
    held_features = features[validation_rows]

    def network(weights: mlp.Weights, rows: Tensor) -> Tensor:
        return mlp.forward(weights, rows) if basis is None else mlp.forward(weights, rows) @ basis

    def loss(moments: Moments) -> mlp.Loss:
        """With the labels' shares given, so that the network learns only how x changes them."""
        shares = (moments.counts.float() + 1e-3).log()
        return lambda w, rows: cross_entropy(
            network(w, features[rows]) + shares, choices.answers[rows]
        )

    weights = mlp.train(
        mlp.initial(features.shape[1], count if basis is None else len(basis), generator),
        loss(inner),
        lambda w: validation.nats(network(w, held_features), Calibration()),
        fit_rows,
        generator,
        rival=nats,
    )
    if weights is None:
        return linear, linear
    nats, calibration = validation.calibrate(network(weights, held_features), worth)
    if nats <= linear.validation_nats:
        return linear, linear
    weights = mlp.finish(weights, loss(whole), train_rows, generator)
    ratios = test.ratios(network(weights, features[test_rows]), calibration)
    return linear, Prediction(ratios, nats, "mlp")


def known_labels(target: Target, rows: Tensor) -> Tensor | None:
    """Which labels these rows hold. None if all, and for bins, which are learnt from each other."""
    known = target.choices.answers[rows].bincount(minlength=len(target.choices.prior)) > 0
    return None if target.scores is not None or known.all() else known


def _smooth_basis(scores: Tensor) -> Tensor:
    """Functions of a bin's score, [functions, bins]: a shift, a change of spread, and bumps."""
    centres = torch.linspace(-2, 2, _BUMPS, dtype=scores.dtype)[:, None]
    bumps = (-2 * (scores - centres).square()).clamp(min=-20).exp()
    return torch.cat([scores[None], scores[None].square() / 2, bumps])
