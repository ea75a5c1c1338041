"""One coordinate of y, as a choice among labels or among bins of its ranks."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special, stats
from torch import Tensor

from repscope.analysis.estimators.mutual_information import TooFewRowsError
from repscope.analysis.probes.folds import Index
from repscope.analysis.probes.scoring import Choices
from repscope.errors import UserError

BINS = 32
_MOST_LOGITS = 2**26


class Target(NamedTuple):
    choices: Choices
    """Its prior is each choice's share of all the rows."""
    values: Tensor
    """What later coordinates are given: one-hot labels or normal scores, [rows, columns]."""
    scores: Tensor | None = None
    """Each bin's mean normal score. None for labels."""
    rare: int | None = None
    """The choice that stands for all labels that lie in one group only."""
    may_be_labels: bool = False
    """It has so few values that they may be labels, stored as numbers whose order means nothing."""


def from_columns(y: NDArray[Any], groups: Index, *, discrete: bool) -> list[Target]:
    """A target for each column of y. Columns of labels that exclude each other become one.

    Those are what a one-hot row is made of. Predicted one at a time, each given the earlier ones,
    they would let a better model of that exclusion pass for information in x.
    """
    columns = y.reshape(len(y), -1).T
    if not discrete:
        return [from_ranks(column) for column in columns]
    if len(columns) == 1:
        return [from_labels(columns[0], groups)]
    numbered = [np.unique(column, return_inverse=True)[1] for column in columns]
    first, *others = (each.max() - each for each in numbered)  # so one-hot rows keep their order
    merged = [first]
    for labels in others:
        last = merged[-1]
        pairs, joint = np.unique(last * len(y) + labels, return_inverse=True)
        if len(pairs) < (last.max() + 1) + (labels.max() + 1):
            merged[-1] = joint
        else:
            merged.append(labels)
    return [from_labels(labels, groups) for labels in merged]


def is_binary_code(y: NDArray[Any]) -> bool:
    """Whether y has several columns of two values each, as one-hot labels have in any type."""
    columns = y.reshape(len(y), -1).T
    return len(columns) > 1 and all(len(np.unique(column)) <= 2 for column in columns)


def from_labels(column: NDArray[Any], groups: Index) -> Target:
    """A label of a single group is never both learnt and tested, so those are merged into one."""
    labels = np.unique(column, return_inverse=True)[1]
    pairs = np.unique(labels * len(groups) + groups)
    rare = np.bincount(pairs // len(groups)) == 1
    if rare.all():
        raise TooFewRowsError(
            f"each of the {len(rare):,} labels lies in one group only, so none can be recognised "
            "in another. Collect several groups of each, or do not mark y as discrete."
        )
    choices = _choices(np.where(rare[labels], -1, labels))
    if len(column) * len(choices.prior) > _MOST_LOGITS:
        raise UserError(
            f"{len(choices.prior):,} labels on {len(column):,} rows are too many for a probe. "
            "Use the rows of fewer labels."
        )
    one_hot = choices.answers[:, None] == torch.arange(len(choices.prior))
    return Target(choices, one_hot, rare=0 if rare.any() else None)


def from_ranks(column: NDArray[Any]) -> Target:
    """Bins of about equal size. Tied values share one, and few values have one each."""
    quantiles = (stats.rankdata(column) - 0.5) / len(column)
    few = len(np.unique(quantiles)) <= BINS
    choices = _choices(quantiles if few else np.floor(quantiles * BINS))
    values = torch.from_numpy(special.ndtri(quantiles)).float()
    scores = choices.answers.bincount(values) / choices.answers.bincount()
    return Target(choices, values[:, None], scores, may_be_labels=few and len(scores) > 2)


def _choices(values: NDArray[Any]) -> Choices:
    _, answers, counts = np.unique(values, return_inverse=True, return_counts=True)
    return Choices(torch.from_numpy(answers), torch.from_numpy(counts / len(values)).float())
