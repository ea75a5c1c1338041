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

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from repscope.analysis.estimators.lookups import Lookup
from repscope.analysis.estimators.variables import Labels, Variable

_BELOW = (1 - 1e-9) ** 2  # distances are squared
_ABOVE_ZERO = torch.finfo(torch.float64).tiny
_BLOCK_ENTRIES = {"cpu": 2**21, "cuda": 2**24}
_ENTRIES_A_THREAD = 2**18
_GROUP_ROWS = 192
_LEAST_HEIGHT = 128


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
    tick: Callable[[int], None] = lambda rows: None,
) -> Average:
    """I(X; Y | W) on `rows` alone, with the radius of `rows[i]` set by its `k[i]`-th neighbour.

    `tick` is told of the rows that are done.
    """
    return estimates([(x, y)], w, rows, k, groups, tick)[0]


def estimates(
    pairs: Sequence[tuple[Variable, Variable]],
    w: Variable | None,
    rows: Tensor,
    k: Tensor,
    groups: Tensor | None = None,
    tick: Callable[[int], None] = lambda rows: None,
) -> list[Average]:
    """`estimate` for several pairs, block by block, so that they can share a block's distances."""
    # Filled in place. A small result kept from each block would lie between the freed tables of
    # distances, and stop the allocator from reusing them: memory would grow as n².
    found = torch.empty(len(pairs), 9, len(rows), dtype=torch.float64, device=rows.device)
    counts, done = _scanned if rows.device.type == "cpu" else _counts, 0
    for part in _parts(w, rows):
        taken = {each: each.take(rows[part]) for pair in pairs for each in pair}
        given = None if w is None else w.take(rows[part])
        own, ranks = None if groups is None else groups[rows[part]], k[part]
        height = block_height(len(part), rows.device)
        for start in range(0, len(part), height):
            block = slice(start, min(start + height, len(part)))
            size = block.stop - start
            for result, (x, y) in zip(found, pairs, strict=True):
                result[:, done : done + size] = counts(taken[x], taken[y], given, ranks, own, block)
                tick(size)
            done += size
    return [_average(each, groups) for each in found]


def block_height(rows: int, device: torch.device) -> int:
    """How many of so many rows have their distances computed at a time."""
    return max(_LEAST_HEIGHT, _BLOCK_ENTRIES.get(device.type, _BLOCK_ENTRIES["cpu"]) // rows)


def _average(found: Tensor, groups: Tensor | None) -> Average:
    within, reached, radii = found[:4], found[4:8], found[8]
    terms = within.digamma()
    if groups is not None:
        terms = reached.digamma() + ((within - 1).clamp(min=1) / (reached - 1).clamp(min=1)).log()
    xyw, alone, xw, yw = terms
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


def _counts(
    x: Variable, y: Variable, w: Variable | None, k: Tensor, groups: Tensor | None, rows: slice
) -> Tensor:
    """[9, rows]: c_XYW, c_W, c_XW and c_YW; the groups that each takes in; the squared radius.

    This is the form for a GPU. A group is as near as its nearest row.
    """
    xw = x.distances(rows)
    alone = torch.zeros_like(xw) if w is None else w.distances(rows)
    if groups is not None:
        alone = torch.maximum(alone, _window(groups, rows))
    yw = torch.maximum(xw if y is x else y.distances(rows), alone)
    xw = torch.maximum(xw, alone)
    spaces = to_groups = [torch.maximum(xw, yw), alone, xw, yw]
    if groups is not None:
        index, shape = groups.expand(len(xw), -1), (len(xw), int(groups.max()) + 1)
        empty = xw.new_full(shape, torch.inf)
        to_groups = [empty.scatter_reduce(1, index, each, "amin") for each in spaces]
    nearest = to_groups[0].topk(int(k[rows].max()) + 1, largest=False).values
    radii = nearest.gather(1, k[rows, None])
    bound = (radii * _BELOW).clamp(min=_ABOVE_ZERO)
    within = [(each < bound).sum(dim=1) for each in spaces]
    reached = within if groups is None else [(each < bound).sum(dim=1) for each in to_groups]
    return torch.cat([torch.stack([*within, *reached]), radii.T])


def _scanned(
    x: Variable, y: Variable, w: Variable | None, k: Tensor, groups: Tensor | None, rows: slice
) -> Tensor:
    """The same for a CPU, shared out over PyTorch's number of threads."""
    from repscope.analysis.estimators.scan import scan  # Numba is slow to import

    size = rows.stop - rows.start
    found, own = np.ones((9, size)), x.lookup(rows)
    lookups = own, own if y is x else y.lookup(rows), Lookup() if w is None else w.lookup(rows)
    arrays = np.zeros(0, np.int64) if groups is None else groups.numpy(), k.numpy()

    def work(start: int, stop: int) -> None:
        scan(*lookups, *arrays, (rows.start, start, stop), (_BELOW, _ABOVE_ZERO), found)

    threads = min(torch.get_num_threads(), 1 + size * len(k) // _ENTRIES_A_THREAD)
    cuts = [rows.start + size * each // threads for each in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        others = pool.map(work, cuts[1:-1], cuts[2:])
        work(*cuts[:2])
        list(others)
    return torch.from_numpy(found)


def _window(groups: Tensor, rows: slice) -> Tensor:
    """Distances that put the rest of each row's group out of reach, and leave all else at 0."""
    own = groups[rows, None] == groups
    own.diagonal(rows.start).fill_(False)
    return torch.zeros_like(own, dtype=torch.float64).masked_fill_(own, torch.inf)
