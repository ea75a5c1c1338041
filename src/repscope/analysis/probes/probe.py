"""Predictive information (Xu et al., 2020): the held-out mean of log q(y | x) − log q(y)."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.analysis.arrays import aligned_arrays
from repscope.analysis.estimators.diagnostics import copies_as_groups, is_serial
from repscope.analysis.estimators.mutual_information import (
    SATURATION,
    check_row_limit,
    check_settings,
    check_values,
)
from repscope.analysis.probes.contrastive import CANDIDATES, match, partners
from repscope.analysis.probes.features import standardise
from repscope.analysis.probes.folds import Fold, Index, luck, make_folds, margin, number_groups
from repscope.analysis.probes.linear import in_span
from repscope.analysis.probes.prediction import Inputs, Prediction, known_labels, predict
from repscope.analysis.probes.targets import Target, from_columns, is_binary_code
from repscope.errors import UserError
from repscope.system.progress import tracked

MOST_FEATURES = 8192
_FEWEST_FOR_MLP = 200  # rows; with fewer, it has little to learn from and most of the cost
_DECIMALS = 6  # the models work in float32, whose rounding must not pass for information


@dataclass(frozen=True, kw_only=True)
class Probe:
    """A lower bound on mutual information, from held-out predictions. Made by `probe`."""

    nats: float
    """From the best of a linear model, an MLP and a vote of near rows. It can fall below 0."""
    low: float
    """The lower end of a 95% interval for `nats`, over the draw of groups and the models' fit."""
    high: float
    """Its upper end. The true information may be higher still."""
    linear: float
    """The nats of the linear model alone."""
    ceiling: float
    """The most that this probe could read on these rows."""
    accuracy: float | None
    """The share of held-out rows whose likeliest label is right. None for a continuous y."""
    chance: float | None
    """The accuracy without x. None for a continuous y."""
    r2: float | None
    """The held-out R² of y's normal scores. None for labels, and for a constant y."""
    rows: int
    """The rows used. Each is scored once."""
    groups: int
    """How many groups they lie in."""
    model: str
    """"linear", "mlp" or "knn", whichever most folds chose."""
    no_information: bool
    """`low` is 0 or less."""
    saturated: bool
    """At 95% of `ceiling` or more, so the true value may be higher."""
    serial_rows: bool = False
    """Rows follow on in time in both x and y, which passes for information. Pass `groups`."""


def probe(x: Any, y: Any, *, groups: Any = None, discrete_y: bool = False, seed: int = 0) -> Probe:
    """Bound I(X; Y) from below, in nats, by how much x helps to predict y on held-out rows.

    Args:
        x: A NumPy array or a tensor, with samples on the first axis. The work is on the CPU.
        y: The target, in the same form. Each of several columns is predicted given the earlier
            ones, and `accuracy`, `chance` and `r2` are then their means.
        groups: A label for each row, such as its episode. No row is scored by a model that saw
            its group. Without groups, copies of a row form one, and all others must be independent.
        discrete_y: Whether y holds labels. Otherwise only its ranks matter. One-hot rows are
            always labels.
        seed: The seed of the folds and the MLP.

    Examples:
        The sign of x is a fair coin, which is worth 0.69 nats.

        >>> x = np.random.default_rng(0).normal(size=2000)
        >>> found = repscope.probe(x, x > 0, discrete_y=True)
        >>> round(found.nats, 1), found.accuracy > 0.99
        (0.7, True)
    """
    arrays = aligned_arrays(x=x, y=y, **({} if groups is None else {"groups": groups}))
    check_settings(seed=seed)
    check_row_limit(len(arrays["x"]))
    x, y = arrays["x"], arrays["y"]
    if groups is not None:
        return predictive_information(
            x, y, groups=arrays["groups"], discrete_y=discrete_y, seed=seed
        )
    copies = copies_as_groups([x], [y]) if len(x) else None
    found = predictive_information(x, y, groups=copies, discrete_y=discrete_y, seed=seed)
    serial = is_serial(x, discrete=False) and is_serial(y, discrete=discrete_y)
    return replace(found, serial_rows=serial)


@torch.inference_mode(False)
@torch.no_grad()
def predictive_information(
    x: NDArray[Any],
    y: NDArray[Any],
    *,
    groups: NDArray[Any] | None,
    discrete_y: bool,
    seed: int,
    mlp: bool = True,
) -> Probe:
    """`probe` for finite arrays of equal length. Without `mlp`, only linear models are fitted.

    q(y) is each label's share of all the rows, and q(y | x) is that, reweighted by a model of the
    training folds. Shares from the training folds alone would be too low for just the labels that
    are tested, which would pass for information.
    """
    index = number_groups(groups, len(x))
    check_values(y, "y", discrete_y)
    _check_features(x)
    discrete_y = discrete_y or is_binary_code(y)
    targets = from_columns(y, index, discrete=discrete_y)
    generator, for_mlp = _generators(seed, mlp and len(x) >= _FEWEST_FOR_MLP)
    labels = targets[0].choices.answers.numpy() if discrete_y else None
    # For each coordinate and row: nats, linear nats, ceiling, and the error with and without x.
    found, models = np.zeros((5, len(targets), len(x))), []
    folds = make_folds(index, generator, labels)
    for fold in tracked(folds, "probing", "folds"):
        features = standardise(x, fold.train)
        narrow, earlier = in_span(features, torch.from_numpy(fold.train)), features[:, :0]
        for number, target in enumerate(targets):
            if number:
                values = standardise(targets[number - 1].values.numpy(), fold.train)
                earlier = torch.cat([earlier, values], dim=1)
            given = earlier.shape[1]
            whole, spanned = features, narrow
            if given:
                whole, spanned = (torch.cat([each, earlier], dim=1) for each in (features, narrow))
            without_x = predict(Inputs(earlier, earlier, given), target, index, fold, for_mlp)
            with_x = (
                predict(Inputs(whole, spanned, given), target, index, fold, for_mlp)
                if features.numel()
                else without_x
            )
            model, found[:, number, fold.test] = _compare(with_x, without_x, target, fold)
            models.append(model)

    gains, linear, ceiling = found[:3].sum(axis=1)
    error, blind_error = found[3:].mean(axis=2)
    accuracy = chance = r2 = None
    if discrete_y:
        accuracy, chance = float(1 - error.mean()), float(1 - blind_error.mean())
    elif (blind_error > 1e-9).any():
        varies = blind_error > 1e-9
        r2 = float(1 - (error[varies] / blind_error[varies]).mean())
    lucky = max(luck(target.values, index, folds) for target in targets) if _varies(x) else 0.0
    half = margin(gains, index, folds, lucky)
    return _summary(gains, linear, ceiling.mean(), models, index, half, accuracy, chance, r2)


@torch.inference_mode(False)
@torch.no_grad()
def pair_information(
    x: NDArray[Any],
    x_next: NDArray[Any],
    *,
    groups: NDArray[Any] | None,
    seed: int,
    mlp: bool = True,
) -> Probe:
    """Bound I(X; X′) from below by InfoNCE: how well a row picks its own `x_next` among 256.

    The candidates are the row's partner and others drawn at random from its test fold, so the
    critic was fitted to none of them. None is left out for being equal to the partner, or of its
    group: that would make the task easier than the information allows. So the bound is for a row
    drawn from the fold's groups. Recognising the group alone earns at most the entropy of the
    fold's groups, and any more comes from telling the rows of one group apart.
    """
    index = number_groups(groups, len(x))
    _check_features(x)
    _check_features(x_next)
    generator, for_mlp = _generators(seed, mlp and len(x) >= _FEWEST_FOR_MLP)
    folds = make_folds(index, generator)
    candidates = min(CANDIDATES, *(len(fold.test) for fold in folds))
    found, models = np.zeros((3, len(x))), []
    for fold in tracked(folds, "probing", "folds"):
        first, second = (standardise(each, fold.train) for each in (x, x_next))
        linear, best = match(first, second, index, fold, candidates, for_mlp)
        test = partners(len(fold.test), candidates)
        gains = test.gains(best.ratios), test.gains(linear.ratios)
        found[:, fold.test] = torch.stack([*gains, _hits(best.ratios, test.answers)]).numpy()
        models.append(best.model)
    accuracy, ceiling = float(found[2].mean()), math.log(candidates)
    half = margin(found[0], index, folds, luck(second, index, folds) if _varies(x) else 0.0)
    return _summary(found[0], found[1], ceiling, models, index, half, accuracy, 1 / candidates)


def _compare(
    with_x: tuple[Prediction, Prediction],
    without_x: tuple[Prediction, Prediction],
    target: Target,
    fold: Fold,
) -> tuple[str, NDArray[np.float32]]:
    """The model chosen, and for each test row the five numbers that are kept of it."""
    blind, test = without_x[1], target.choices.take(torch.from_numpy(fold.test))
    linear, best = (
        each if each.validation_nats > blind.validation_nats else blind for each in with_x
    )
    baseline, known = test.gains(blind.ratios), known_labels(target, torch.from_numpy(fold.train))
    most = -test.prior.log()
    if known is not None:
        most = (most + test.prior[known].sum().log()) * known
    gains = test.gains(best.ratios), test.gains(linear.ratios), most[test.answers]
    errors = (_errors(each.ratios * test.prior, test.answers, target) for each in (best, blind))
    found = torch.stack([*(each - baseline for each in gains), *errors])
    return "linear" if best is blind else best.model, found.numpy()


def _errors(probabilities: Tensor, answers: Tensor, target: Target) -> Tensor:
    """Each row's squared error in normal scores, or for labels whether it was missed."""
    if target.scores is not None:
        return (probabilities @ target.scores - target.scores[answers]).square()
    if target.rare is not None:
        probabilities[:, target.rare] = -1  # it names no label, so it is never the right guess
    return 1 - _hits(probabilities, answers)


def _hits(probabilities: Tensor, answers: Tensor) -> Tensor:
    """Top-1 accuracy for each row, with ties shared."""
    top = (probabilities == probabilities.amax(dim=1, keepdim=True)).float()
    return top.gather(1, answers[:, None])[:, 0] / top.sum(dim=1)


def _summary(
    gains: NDArray[np.float64],
    linear: NDArray[np.float64],
    ceiling: float,
    models: list[str],
    groups: Index,
    half_interval: float,
    accuracy: float | None,
    chance: float | None,
    r2: float | None = None,
) -> Probe:
    mean = gains.mean()
    ends = mean - half_interval, min(mean + half_interval, ceiling)
    nats, low, high, linear_nats, ceiling = (
        round(float(each), _DECIMALS) + 0.0 for each in (mean, *ends, linear.mean(), ceiling)
    )
    return Probe(
        nats=nats,
        low=low,
        high=max(high, nats),
        linear=linear_nats,
        ceiling=ceiling,
        accuracy=accuracy,
        chance=chance,
        r2=r2,
        rows=len(groups),
        groups=int(groups.max()) + 1,
        model=max(("linear", "mlp", "knn"), key=models.count),
        no_information=low <= 0,
        saturated=ceiling > 0 and nats >= SATURATION * ceiling,
    )


def _varies(x: NDArray[Any]) -> bool:
    return bool((x != x[0]).any())


def _generators(seed: int, mlp: bool) -> tuple[np.random.Generator, torch.Generator | None]:
    for_mlp = torch.Generator().manual_seed(int(seed) % 2**64)
    return np.random.default_rng(seed), for_mlp if mlp else None


def _check_features(x: NDArray[Any]) -> None:
    if x.dtype.kind in "US":
        raise UserError("x holds text, but a probe needs numbers. Encode labels as one-hot rows.")
    check_values(x, "x", discrete=False)
    if x[0].size > MOST_FEATURES:
        raise UserError(
            f"a probe takes at most {MOST_FEATURES:,} numbers a row, not {x[0].size:,}. "
            "Pool or project them first."
        )
