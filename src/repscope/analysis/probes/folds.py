"""Cross-validation by whole groups, and the interval of what it finds."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats
from torch import Tensor

from repscope.analysis.arrays import distinct_rows
from repscope.analysis.estimators.mutual_information import TooFewRowsError

FOLDS = 5
_FEWEST_ROWS = 20
_LUCKY_NATS = 4
"""Summed over all independent rows. In simulations without information, it is from 3 to 6."""

Index = NDArray[np.int64]


class Fold(NamedTuple):
    """Three sets of rows, each in random order, that share no group."""

    fit: Index
    validation: Index
    test: Index

    @property
    def train(self) -> Index:
        return np.concatenate([self.fit, self.validation])


def number_groups(groups: NDArray[Any] | None, rows: int) -> Index:
    """Each row's group, counted from 0. Without groups, each row is its own."""
    if rows < _FEWEST_ROWS:
        raise TooFewRowsError(f"a probe needs at least {_FEWEST_ROWS} rows, not {rows}.")
    if groups is None:
        return np.arange(rows)
    if groups.dtype.kind in "US":  # in their own order, as "e10" sorts before "e2"
        groups = distinct_rows(groups)[1]
    names, index = np.unique(groups.reshape(rows, -1), axis=0, return_inverse=True)
    if len(names) < FOLDS:
        raise TooFewRowsError(
            f"a probe needs at least {FOLDS} groups, one for each fold, not {len(names)}. Collect "
            "more episodes."
        )
    return index.reshape(-1)


def make_folds(
    groups: Index, generator: np.random.Generator, labels: Index | None = None
) -> list[Fold]:
    """Deal the groups to the folds, and a fifth of each fold's training groups to validation.

    Labels that are constant within groups are spread evenly, so that one with two groups is always
    in training when it is tested. Validation does not take a label's last group if it can help it.
    """
    strata = np.zeros(groups.max() + 1, np.int64)
    if labels is not None:
        strata[groups] = labels
        if (strata[groups] != labels).any():
            strata[:] = 0
    strata = generator.permutation(strata.max() + 1)[strata]
    order = np.lexsort((generator.random(len(strata)), strata))
    rows, folds = generator.permutation(len(groups)), []
    for number in range(FOLDS):
        test = order[number::FOLDS]
        train = generator.permutation(np.setdiff1d(order, test))
        spare = np.delete(train, np.unique(strata[train], return_index=True)[1])
        validation = generator.permutation(spare if len(spare) else train)[: -(-len(train) // 5)]
        parts = np.setdiff1d(train, validation), validation, test
        folds.append(Fold(*(rows[np.isin(groups[rows], part)] for part in parts)))
    return folds


def independent_rows(values: Tensor, groups: Index, fold: Fold) -> float:
    """How many independent rows the validation rows are worth, by Kish's design effect.

    That is one for each group where `values` are constant within groups, and more where they vary.
    """
    rows, count = len(fold.validation), len(np.unique(groups[fold.validation]))
    if count == rows:
        return rows
    index = torch.from_numpy(np.unique(groups[fold.train], return_inverse=True)[1])
    centred, sizes = values[torch.from_numpy(fold.train)].float(), index.bincount()
    centred -= centred.mean(dim=0)
    sums = centred.new_zeros(len(sizes), centred.shape[1]).index_add_(0, index, centred)
    between = (sums.square().sum(dim=1) / sizes).sum() / centred.square().sum().clamp(min=1e-9)
    return rows / (1 + (rows / count - 1) * float(between))


def luck(values: Tensor, groups: Index, folds: list[Fold]) -> float:
    """The std of the nats that models fitted to noise would gain or lose, in predicting `values`.

    It is a floor for the interval, since in most draws every fold rejects such a model and shows no
    spread at all.
    """
    if (values == values[0]).all():
        return 0.0
    shares = [independent_rows(values, groups, fold) / len(fold.validation) for fold in folds]
    return _LUCKY_NATS / (float(np.mean(shares)) * len(groups))


def margin(
    scores: NDArray[np.float64], groups: Index, folds: list[Fold], luck: float = 0.0
) -> float:
    """Half the 95% interval of the rows' mean score.

    That mean varies with the groups that are scored, and with the groups that the models were
    fitted to. The first variance is the usual one of a mean over clusters. The second is estimated
    from the spread between the folds, as Nadeau and Bengio (2003) do.
    """
    sums, sizes = np.bincount(groups, scores - scores.mean()), np.bincount(groups)
    count = len(sizes)
    of_scoring = np.square(sums).sum() / len(scores) ** 2 * count / (count - 1)
    between_folds = np.var([scores[fold.test].mean() for fold in folds], ddof=1)
    of_fitting = between_folds / (FOLDS - 1)
    return float(stats.t.ppf(0.975, count - 1) * np.sqrt(of_scoring + of_fitting + luck**2))
