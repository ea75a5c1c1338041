"""The KSG estimate (Kraskov et al., 2004) from k nearest neighbours, with those of Ross (2014) and
of Frenzel and Pompe (2007), in one form that also holds for tied data.

    I(X; Y | W) = mean[ψ(c_XYW) + ψ(c_W) − ψ(c_XW) − ψ(c_YW)]

Each c counts the points nearer to a row than its k-th neighbour in the joint space. With no W,
c_W is n.

With groups, the other rows of a row's own group are neither neighbours nor counted, in c_W too
(Theiler, 1986). The rows of any other group come in a clump, and counting them as independent would
put the estimate far too low. So the radius reaches the k-th nearest group, and where it takes in m
rows of g other groups, ψ(c) becomes ψ(1 + g) + log(m / g). For groups of one row that is the same.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from repscope.analysis.estimators.variables import Labels, Variable

_BELOW = (1 - 1e-9) ** 2  # distances are squared
_ABOVE_ZERO = torch.finfo(torch.float64).tiny
_BLOCK_ENTRIES = {"cpu": 2**18, "cuda": 2**24}
_GROUP_ROWS = 192


class Average(NamedTuple):
    """An estimate, and the share of rows whose k-th neighbour is at distance 0."""

    nats: float
    repeats: float


def usable_rows(
    variables: list[Variable], k: int, groups: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The rows that have a neighbour, and which neighbour sets each one's radius.

    A row's neighbours share its label, which is the combination of all the discrete variables.
    """
    rows = torch.arange(len(variables[0]), device=variables[0].index.device)
    discrete = [variable for variable in variables if isinstance(variable, Labels)]
    if len(discrete) == len(variables):
        return rows, torch.zeros_like(rows)  # each row is its own 0-th neighbour, at distance 0
    label = torch.zeros_like(rows)
    for variable in discrete:
        label = label * len(rows) + variable.index
    _, index, counts = label.unique(return_inverse=True, return_counts=True)  # type: ignore[no-untyped-call]
    others = counts[index] - 1
    if groups is not None:
        pairs = (index * len(rows) + groups).unique()
        others = (pairs // len(rows)).bincount()[index] - 1
    return rows[others > 0], others[others > 0].clamp(max=k)


def estimate(
    x: Variable,
    y: Variable,
    w: Variable | None,
    rows: Tensor,
    k: Tensor,
    groups: Tensor | None = None,
) -> Average:
    """I(X; Y | W) on `rows` alone, with the radius of `rows[i]` set by its `k[i]`-th neighbour."""
    # Filled in place. A small result kept from each block would lie between the freed tables of
    # distances, and stop the allocator from reusing them: memory would grow as n².
    found, done = torch.empty(5, len(rows), dtype=torch.float64, device=rows.device), 0
    for part in _parts(w, rows):
        first, given = x.take(rows[part]), None if w is None else w.take(rows[part])
        second = first if y is x else y.take(rows[part])
        own = None if groups is None else groups[rows[part]]
        for block in _terms(first, second, given, k[part], own):
            found[:, done : done + block.shape[1]] = block
            done += block.shape[1]
    (xyw, alone, xw, yw), radii = found[:4], found[4]
    return Average(float(((xyw + alone) - (xw + yw)).mean()), float((radii == 0).double().mean()))


def _parts(w: Variable | None, rows: Tensor) -> Iterator[Tensor]:
    """Positions in `rows`, cut between labels of a discrete W, across which nothing is counted."""
    if not isinstance(w, Labels):
        yield torch.arange(len(rows), device=rows.device)
        return
    labels, order = w.index[rows].sort(stable=True)
    start = 0
    for stop in labels.bincount().cumsum(0).tolist():
        if stop - start >= _GROUP_ROWS or start < stop == len(rows):
            yield order[start:stop]
            start = stop


def _terms(
    x: Variable, y: Variable, w: Variable | None, k: Tensor, groups: Tensor | None
) -> Iterator[Tensor]:
    """Block by block of rows: ψ of c_XYW, c_W, c_XW and c_YW, and the squared radii."""
    height = max(32, _BLOCK_ENTRIES.get(k.device.type, _BLOCK_ENTRIES["cpu"]) // len(x))
    for start in range(0, len(x), height):
        rows = slice(start, start + height)
        alone = None if w is None else w.distances(rows)
        if groups is not None:
            alone = _given(_window(groups, rows), alone)
        xw = _given(x.distances(rows), alone)
        yw = xw if y is x else _given(y.distances(rows), alone)
        joint = xw if y is x else torch.maximum(xw, yw)
        if groups is not None and alone is not None:
            yield _terms_by_groups([joint, alone, xw, yw], k[rows], groups)
            continue
        nearest, radii, bound = _radii(joint, k[rows])
        # All that lie nearer than the k-th are among the nearest, unless that is a repeat too.
        c_xyw = _count(nearest if radii.all() else joint, bound)
        c_xw, c_yw = (c_xyw if y is x else _count(each, bound) for each in (xw, yw))
        c_w = torch.full_like(c_xyw, len(x)) if alone is None else _count(alone, bound)
        yield torch.cat([torch.stack([c_xyw, c_w, c_xw, c_yw]).digamma(), radii.T])


def _terms_by_groups(spaces: list[Tensor], k: Tensor, groups: Tensor) -> Tensor:
    """The same for the distances in each space, with a group as near as its nearest row."""
    index, shape = groups.expand(len(k), -1), (len(k), int(groups.max()) + 1)
    to_groups = [d.new_full(shape, torch.inf).scatter_reduce_(1, index, d, "amin") for d in spaces]
    _, radii, bound = _radii(to_groups[0], k)
    rows, reached = (torch.stack([_count(d, bound) for d in each]) for each in (spaces, to_groups))
    rows_a_group = (rows - 1).clamp(min=1) / (reached - 1).clamp(min=1)
    return torch.cat([reached.digamma() + rows_a_group.log(), radii.T])


def _radii(joint: Tensor, k: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's smallest distances, the one to its k-th neighbour, and a bound just below that."""
    nearest = joint.topk(int(k.max()) + 1, largest=False).values
    radii = nearest.gather(1, k[:, None])
    return nearest, radii, (radii * _BELOW).clamp(min=_ABOVE_ZERO)


def _window(groups: Tensor, rows: slice) -> Tensor:
    """Distances that put the rest of each row's group out of reach, and leave all else at 0."""
    own = groups[rows, None] == groups
    own.diagonal(rows.start).fill_(False)
    return torch.zeros_like(own, dtype=torch.float64).masked_fill_(own, torch.inf)


def _given(distances: Tensor, condition: Tensor | None) -> Tensor:
    return distances if condition is None else torch.maximum(distances, condition)


def _count(distances: Tensor, bound: Tensor) -> Tensor:
    """How many entries of each row lie below its bound. Floats are summed faster than booleans."""
    return torch.lt(distances, bound, out=distances.new_empty(distances.shape)).sum(dim=1)
