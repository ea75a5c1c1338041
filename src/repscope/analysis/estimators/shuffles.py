"""Shuffles of Y that break its tie to X, and keep what else the estimate depends on."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from repscope.analysis.estimators.ksg import block_height
from repscope.analysis.estimators.variables import Labels, Points, Variable

_ALIKE, _NEAR, _FITTED = 5, 25, 50
_RIDGE = 0.01
_SIZE_CLASSES, _FEWEST_IN_CLASS = 4, 8
_BLOCK_ROWS = 128

Index = NDArray[np.int64]
Shuffle = Callable[[], Index]
"""Each call gives, for every row, the row whose Y it takes."""


def shuffled_rows(
    y: Variable,
    w: Variable | None,
    groups: torch.Tensor | None,
    order: NDArray[Any] | None,
    generator: np.random.Generator,
) -> Iterator[Index]:
    """Shuffles of rows or of whole groups, within labels of W or among near neighbours in it."""
    shuffle = _choose(y, w, None if groups is None else groups.cpu().numpy(), order, generator)
    while True:
        yield shuffle()


def _choose(
    y: Variable,
    w: Variable | None,
    groups: Index | None,
    order: NDArray[Any] | None,
    generator: np.random.Generator,
) -> Shuffle:
    labels = w.index.cpu().numpy() if isinstance(w, Labels) else np.zeros(len(y), np.int64)
    if groups is not None:
        _, first, parts = np.unique(
            labels * len(y) + groups, return_index=True, return_inverse=True
        )
        values = y.values().cpu().numpy()
        if (values[first][parts] == values).all():  # one row can stand for its group
            rows = torch.from_numpy(first).to(y.index.device)
            move = _rows(
                y.take(rows), None if w is None else w.take(rows), labels[first], generator
            )
            return lambda: first[move()][parts]
        if not isinstance(w, Points):
            return _whole_groups(parts, labels[first], order, generator)
    if groups is None and w is None and isinstance(y, Points) and y.is_recomputed:
        return _in_blocks(len(y), block_height(len(y), y.index.device), generator)
    return _rows(y, w, labels, generator)


def _in_blocks(count: int, height: int, generator: np.random.Generator) -> Shuffle:
    """One random order, mixed again within each block of rows for every shuffle.

    Each shuffle is uniform. But a block always takes the same Ys, so their distances to all others
    are computed once, and not once a shuffle.
    """
    first, blocks = generator.permutation(count), np.arange(count) // height
    return lambda: first[_within(blocks, generator)]


def _rows(
    y: Variable, w: Variable | None, labels: Index, generator: np.random.Generator
) -> Shuffle:
    if isinstance(w, Points):
        return _among_neighbours(y, w, generator)
    return lambda: _within(labels, generator)


def _within(labels: Index, generator: np.random.Generator) -> Index:
    """A random order, which moves nothing out of its label."""
    order = np.empty(len(labels), np.int64)
    order[np.argsort(labels, kind="stable")] = np.lexsort((generator.random(len(labels)), labels))
    return order


def _whole_groups(
    groups: Index, labels: Index, order: NDArray[Any] | None, generator: np.random.Generator
) -> Shuffle:
    """Each group takes a stretch of another's rows, forwards or backwards in time.

    Always forwards, a Y that depends on time would keep its tie to X. A group that runs out of rows
    turns back, as a jump would make Y rougher than it is. That reads rows twice, so groups swap
    with others of about their size. `labels` has one for each group.
    """
    sizes = np.bincount(groups)
    starts = sizes.cumsum() - sizes
    in_time = np.lexsort((np.arange(len(groups)) if order is None else order, groups))
    position = np.argsort(in_time) - starts[groups]
    peers = np.bincount(labels)
    classes = np.clip(peers // _FEWEST_IN_CLASS, 1, _SIZE_CLASSES)[labels]

    def shuffle() -> Index:
        by_size = np.lexsort((generator.random(len(sizes)), sizes, labels))
        rank = np.argsort(by_size) - (peers.cumsum() - peers)[labels]
        donors = _within(labels * _SIZE_CLASSES + rank * classes // peers[labels], generator)
        shifts = generator.integers((sizes[donors] - sizes).clip(min=0) + 1)
        shifts += sizes[donors] * generator.integers(2, size=len(sizes))
        there_and_back = 2 * sizes[donors][groups]
        step = (position + shifts[groups]) % there_and_back
        step = np.minimum(step, there_and_back - 1 - step)
        return np.asarray(in_time[starts[donors][groups] + step])

    return shuffle


def _among_neighbours(y: Variable, w: Points, generator: np.random.Generator) -> Shuffle:
    """Runge (2018): each row takes one of a few near it in W, if possible one not yet taken."""
    near = _alike(y, w, generator)

    def shuffle() -> Index:
        options = generator.permuted(near, axis=1).tolist()
        order, taken = np.empty(len(near), np.int64), set[int]()
        for row in generator.permutation(len(near)).tolist():
            choice = next((each for each in options[row] if each not in taken), options[row][0])
            order[row] = choice
            taken.add(choice)
        return order

    return shuffle


def _alike(y: Variable, w: Points, generator: np.random.Generator) -> Index:
    """For each row, those of its neighbours in W whose Y a local regression expects to be closest.

    In several dimensions even the nearest rows lie some way up or down Y's slope. Taking their Y
    would loosen its tie to W, and so put the shuffles below an estimate of no information.
    """
    inputs, outputs = w.columns().cpu(), y.columns().cpu()
    alike = np.empty((len(w), min(_ALIKE, len(w))), np.int64)
    for start in range(0, len(w), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        distances = w.distances(rows).cpu()
        jitter = torch.from_numpy(generator.random(distances.shape))  # breaks ties
        near = distances.add(jitter, alpha=1e-12).topk(min(_FITTED, len(w)), largest=False).indices
        local = inputs[near] - inputs[near].mean(dim=1, keepdim=True)
        gram = local.mT @ local
        variances = gram.diagonal(dim1=1, dim2=2)
        variances += _RIDGE * variances.sum(dim=1, keepdim=True) + 1e-12
        slopes = torch.linalg.solve(gram, local.mT @ outputs[near])
        changes = ((inputs[near[:, :_NEAR]] - inputs[rows, None]) @ slopes).square().sum(dim=2)
        closest = changes.argsort(dim=1, stable=True)[:, : alike.shape[1]]
        alike[rows] = near.gather(1, closest).numpy()
    return alike
