"""Finding each row's k-th neighbour and counting the rows within it, on a CPU in one scan.

Distances are read where they lie, so a shuffle only changes an index and copies no table.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from repscope.analysis.estimators.lookups import GATHERED, LABELS, LINE, TABLE, Lookup

Function = TypeVar("Function", bound=Callable[..., Any])
Row = NDArray[np.float64]

_RUN = 64  # entries that are checked at once for any that is among the nearest
_TILE = 64


def _compiled(function: Function) -> Function:
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # with no folder to write in, each process compiles for itself
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


@_compiled
def scan(
    x: Lookup,
    y: Lookup,
    w: Lookup,
    groups: NDArray[np.int64],
    k: NDArray[np.int64],
    span: tuple[int, int, int],
    below: tuple[float, float],
    found: NDArray[np.float64],
) -> None:
    """Fill in `found` [9, rows of the block], as `ksg._counts` gives it, for some of a block.

    `span` is the block's first row, and the rows to do. Without groups, `groups` is empty.
    """
    count, (first, start, stop) = len(k), span
    conditioned, scratch = w.kind > 0 or len(groups) > 0, np.zeros((3, count))
    radii, owners = np.empty(k.max() + 1), np.empty(k.max() + 1, np.int64)
    stamps = np.full((4, groups.max() + 1 if len(groups) else 0), -1)
    for i in range(start, stop):
        a, b, c = _row(x, i, first, scratch[0]), _row(y, i, first, scratch[1]), scratch[2]
        if conditioned:
            given = _row(w, i, first, c)
            for j in range(count):
                c[j] = np.inf if len(groups) and groups[j] == groups[i] and j != i else given[j]
            for j in range(count):
                scratch[0, j], scratch[1, j] = max(a[j], c[j]), max(b[j], c[j])
            a, b = scratch[0], scratch[1]
        radius = _kth(a, b, groups, radii[: k[i] + 1], owners)
        bound, xyw, alone, xw, yw = max(radius * below[0], below[1]), 0, 0, 0, 0
        for j in range(count):
            xyw += (a[j] < bound) & (b[j] < bound)
            alone += c[j] < bound
            xw += a[j] < bound
            yw += b[j] < bound
        own = found[:, i - first]
        own[0], own[1], own[2], own[3], own[8] = xyw, alone, xw, yw, radius
        if len(groups):
            for j in range(count):
                if c[j] < bound:
                    stamps[1, groups[j]] = i
                    if a[j] < bound:
                        stamps[2, groups[j]] = i
                    if b[j] < bound:
                        stamps[3, groups[j]] = i
                        if a[j] < bound:
                            stamps[0, groups[j]] = i
            for space in range(4):
                reached = 0
                for stamp in stamps[space]:
                    reached += stamp == i
                own[4 + space] = reached


@_compiled
def _row(lookup: Lookup, i: int, first: int, scratch: Row) -> Row:
    """The squared distances from row i to every row."""
    kind, table, sources, index, values = lookup
    if kind == TABLE:
        return table[sources[i - first]][: len(scratch)]  # type: ignore[no-any-return]
    if kind == GATHERED:
        row = table[sources[i - first]]
        for j in range(len(scratch)):
            scratch[j] = row[index[j]]
    elif kind == LINE:
        own = values[i]
        for j in range(len(scratch)):
            scratch[j] = (own - values[j]) ** 2
    elif kind == LABELS:
        own = index[i]
        for j in range(len(scratch)):
            scratch[j] = 0.0 if index[j] == own else np.inf
    else:
        scratch[:] = 0.0
    return scratch


@_compiled
def _kth(a: Row, b: Row, groups: NDArray[np.int64], radii: Row, owners: NDArray[np.int64]) -> float:
    """The largest of the `len(radii)` smallest of max(a, b), with at most one from each group."""
    radii[:], owners[:], last, worst = np.inf, -1, len(radii) - 1, np.inf
    for start in range(0, len(a), _RUN):
        some_a, some_b, nearer = a[start : start + _RUN], b[start : start + _RUN], False
        for j in range(len(some_a)):
            nearer |= (some_a[j] < worst) & (some_b[j] < worst)
        for j in range(len(some_a) if nearer else 0):
            distance = max(some_a[j], some_b[j])
            if distance < worst:
                owner, place = groups[start + j] if len(groups) else start + j, 0
                while place < last and owners[place] != owner:
                    place += 1
                if distance < radii[place]:
                    while place and radii[place - 1] > distance:
                        radii[place], owners[place] = radii[place - 1], owners[place - 1]
                        place -= 1
                    radii[place], owners[place] = distance, owner
                    worst = radii[last]
    return worst


@_compiled
def mirror(table: NDArray[np.float64], count: int) -> None:
    """Copy the upper triangle of a table's first `count` columns into the lower, tile by tile."""
    for top in range(0, count, _TILE):
        for left in range(0, top + 1, _TILE):
            for i in range(top, min(top + _TILE, count)):
                for j in range(left, min(left + _TILE, i)):
                    table[i, j] = table[j, i]


@_compiled
def to_distances(
    products: NDArray[np.float64],
    a: NDArray[np.float64],
    b: NDArray[np.float64],
    a_norms: Row,
    b_norms: Row,
    cancellation: float,
) -> None:
    """Turn the products of points into their squared distances in place, as `_between` does."""
    for i in range(len(a)):
        row, own, close = products[i], a_norms[i], 0
        for j in range(len(b)):
            row[j] = own + b_norms[j] - 2 * row[j]
            close += row[j] < cancellation * (own + b_norms[j])
        for j in range(len(b) if close else 0):
            if row[j] < cancellation * (own + b_norms[j]):
                total = 0.0
                for column in range(a.shape[1]):
                    total += (a[i, column] - b[j, column]) ** 2
                row[j] = total
