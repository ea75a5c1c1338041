"""One fold's prediction of one coordinate of y."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from repscope.analysis.probes import mlp
from repscope.analysis.probes.folds import Fold, Index, independent_rows
from repscope.analysis.probes.knn import candidate_votes, nearest_answers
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
_VOTE_LEAD = 0.03  # nats; the best of ten votes can lead by about this much through luck


class Prediction(NamedTuple):
    ratios: Tensor
    """q(y | x) / q(y) on the test rows, [rows, choices]."""
    validation_nats: float
    model: str = "linear"


class Inputs(NamedTuple):
    """What the models of one fold are given, for every row."""

    features: Tensor
    narrow: Tensor
    """The same for the linear model, from `in_span`."""
    given: int
    """How many of the last columns are earlier coordinates of y, which are hardly penalised."""


def predict(
    inputs: Inputs, target: Target, groups: Index, fold: Fold, generator: torch.Generator | None
) -> tuple[Prediction, Prediction]:
    """The linear model's prediction, and that of whichever model validates best.

    Without a generator, only the linear model is fitted.
    """
    count = len(target.choices.prior)
    if inputs.features.shape[1] == 0 or count == 1:
        nothing = Prediction(inputs.features.new_ones(len(fold.test), count), 0.0)
        return nothing, nothing
    readings = [target]
    if target.may_be_labels:
        readings.append(target._replace(scores=None))
    problems = [_Problem(inputs, each, groups, fold) for each in readings]
    linear = max((each.by_linear_model() for each in problems), key=lambda p: p.validation_nats)
    best = linear
    if generator is not None:
        for problem in problems:
            best = problem.by_mlp(best, generator)
            best = problem.by_vote(best)
    return linear, best


class _Problem:
    """Each model is fitted on the fold's `fit` rows and judged on its validation rows. It then
    learns from both, and predicts the test rows.
    """

    def __init__(self, inputs: Inputs, target: Target, groups: Index, fold: Fold) -> None:
        self._inputs, self._target = inputs, target
        self._fit_rows, self._validation_rows, self._test_rows = map(torch.from_numpy, fold)
        self._train_rows = torch.from_numpy(fold.train)
        choices = target.choices
        self._validation = choices.take(self._validation_rows, known_labels(target, self._fit_rows))
        self._test = choices.take(self._test_rows, known_labels(target, self._train_rows))
        self._worth = independent_rows(target.values, groups, fold)

    def by_linear_model(self) -> Prediction:
        """Discriminant analysis for labels, and ridge regression for bins."""
        _, narrow, given = self._inputs
        choices, scores = self._target.choices, self._target.scores
        inner, validation = (
            Moments.of(narrow[rows], choices.answers[rows], len(choices.prior))
            for rows in (self._fit_rows, self._validation_rows)
        )
        held = narrow[self._validation_rows]

        def solve(moments: Moments, strength: float) -> Linear:
            penalty = torch.full((narrow.shape[1],), strength, dtype=torch.float64)
            penalty[len(penalty) - given :] = _LEAST_PENALTY
            if scores is None:
                return discriminant(moments, penalty)
            weights = ridge(inner, penalty, scores)
            refitted = weights if moments is inner else ridge(moments, penalty, scores)
            return gaussian_bins(refitted, scores, held @ weights, scores[self._validation.answers])

        strength, nats, calibration = best_penalty(
            lambda each: solve(inner, each)(held), self._validation, self._worth
        )
        logits = solve(inner.plus(validation), strength)(narrow[self._test_rows])
        return Prediction(self._test.ratios(logits, calibration), nats)

    def by_mlp(self, rival: Prediction, generator: torch.Generator) -> Prediction:
        """The MLP's prediction if it validates better than the rival, and else the rival."""
        features, choices, scores = self._inputs.features, self._target.choices, self._target.scores
        count, held = len(choices.prior), features[self._validation_rows]
        basis = None if scores is None else _smooth_basis(scores)

        def network(weights: mlp.Weights, rows: Tensor) -> Tensor:
            outputs = mlp.forward(weights, rows)
            return outputs if basis is None else outputs @ basis

        def loss_on(rows: Tensor) -> mlp.Loss:
            """The labels' shares are given, so the network learns only how x changes them."""
            shares = (choices.answers[rows].bincount(minlength=count).float() + 1e-3).log()
            return lambda weights, batch: cross_entropy(
                network(weights, features[batch]) + shares, choices.answers[batch]
            )

        weights = mlp.train(
            mlp.initial(features.shape[1], count if basis is None else len(basis), generator),
            loss_on(self._fit_rows),
            lambda weights: self._validation.nats(network(weights, held), Calibration()),
            self._fit_rows,
            generator,
            rival=rival.validation_nats,
        )
        if weights is None:
            return rival
        nats, calibration = self._validation.calibrate(network(weights, held), self._worth)
        if nats <= rival.validation_nats:
            return rival
        finished = mlp.finish(weights, loss_on(self._train_rows), self._train_rows, generator)
        # A sharp calibration suits only the weights that it was chosen for. Under it, a small
        # change to them can make a whole label confidently wrong.
        if self._validation.nats(network(finished, held), calibration) >= nats:
            weights = finished
        logits = network(weights, features[self._test_rows])
        return Prediction(self._test.ratios(logits, calibration), nats, "mlp")

    def by_vote(self, rival: Prediction) -> Prediction:
        """The nearest rows' vote if it validates clearly better than the rival, else the rival."""
        features, target = self._inputs.features, self._target
        answers = nearest_answers(features, target, self._validation_rows, self._fit_rows)
        vote = max(
            candidate_votes(target),
            key=lambda each: self._validation.nats(each.logits(answers, target), Calibration()),
        )
        nats, calibration = self._validation.calibrate(vote.logits(answers, target), self._worth)
        if nats <= rival.validation_nats + _VOTE_LEAD + 1 / self._worth:
            return rival
        answers = nearest_answers(features, target, self._test_rows, self._train_rows)
        return Prediction(self._test.ratios(vote.logits(answers, target), calibration), nats, "knn")


def known_labels(target: Target, rows: Tensor) -> Tensor | None:
    """Which labels these rows hold. None if all, and for bins, which are learnt from each other."""
    known = target.choices.answers[rows].bincount(minlength=len(target.choices.prior)) > 0
    return None if target.scores is not None or known.all() else known


def _smooth_basis(scores: Tensor) -> Tensor:
    """Functions of a bin's score, [functions, bins]: a shift, a change of spread, and bumps."""
    centres = torch.linspace(-2, 2, _BUMPS, dtype=scores.dtype)[:, None]
    bumps = (-2 * (scores - centres).square()).clamp(min=-20).exp()
    return torch.cat([scores[None], scores[None].square() / 2, bumps])
