"""Samples of a variable, and the squared distances between them."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, Self, final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.analysis.arrays import distinct_rows
from repscope.analysis.estimators.diagnostics import (
    COLUMNS,
    labels_persist,
    some_columns,
    tails_and_memory,
)
from repscope.analysis.estimators.lookups import GATHERED, LABELS, LINE, TABLE, Lookup

TABLE_ENTRIES = 2**25  # 256 MiB. With more distinct points, distances are computed anew each time.
_BLOCK_ENTRIES = 2**21
_WIDEST, _TILE = 4096, 256
_KEPT_BLOCKS = 2
_FEW = 8  # one in so many
_CANCELLATION = 1e-5


class Variable(ABC):
    """n samples, each given by its `index` among the variable's distinct values."""

    index: Tensor
    serial: bool
    """Each row is much like the one before."""
    heavy_tails = False

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Tensor) -> Self:
        """The samples at `rows`. Nothing but the index is copied."""
        taken = copy(self)
        taken.index = self.index[rows]
        return taken

    def values(self) -> Tensor:
        """A number for each sample, which is the same just where the samples are."""
        return self.index

    @abstractmethod
    def columns(self) -> Tensor:
        """A few of the samples' coordinates, in float64: enough for a rough regression."""

    @abstractmethod
    def distances(self, rows: slice) -> Tensor:
        """Squared distances from the samples at `rows` to every sample, in float64. Read only."""

    @abstractmethod
    def lookup(self, rows: slice) -> Lookup:
        """The same on a CPU, without copying those that are tabulated."""


@final
class Labels(Variable):
    """A discrete variable: the distance is 0 between equal labels, and infinite otherwise."""

    def __init__(self, values: NDArray[Any], device: torch.device) -> None:
        _, index = np.unique(values.reshape(len(values), -1), axis=0, return_inverse=True)
        self.index = torch.from_numpy(index.reshape(-1)).to(device)
        self.serial = labels_persist(index.reshape(-1))

    def columns(self) -> Tensor:
        counts = self.index.bincount()
        return (self.index[:, None] == counts.topk(min(COLUMNS, len(counts))).indices).double()

    def distances(self, rows: slice) -> Tensor:
        different = self.index[rows, None] != self.index
        distances = torch.zeros_like(different, dtype=torch.float64)
        return distances.masked_fill_(different, torch.inf)

    def lookup(self, rows: slice) -> Lookup:
        return Lookup(LABELS, indices=self.index.numpy().astype(np.uint32))


@final
class Points(Variable):
    """A continuous variable: the distance is the root mean square over standardised coordinates.

    Taking the mean, not the sum, puts a 256-wide latent and a scalar on one scale. Otherwise the
    wider variable would decide every joint distance.
    """

    def __init__(
        self, values: NDArray[Any], device: torch.device, within: Labels | None = None
    ) -> None:
        flat, self._table = values.reshape(len(values), -1), None
        labels = None if within is None else within.index.cpu().numpy()
        some = some_columns(flat)
        self.heavy_tails, self.serial = tails_and_memory(some)
        self._first_equal: Tensor | None = None
        self._blocks: dict[bytes, NDArray[np.float64]] = {}
        if flat.shape[1] > _WIDEST and len(flat) ** 2 <= TABLE_ENTRIES:
            self.index = self._in_order = torch.arange(len(flat), device=device)
            self._table = _by_columns(flat, labels, device)
            self._first_equal = self._table.argmin(dim=1)
            self._points = torch.from_numpy(_standardise(some, labels)).to(device)
            return
        points, self.index = _distinct(_standardise(flat, labels), device)
        self._points, self._in_order = points, torch.arange(len(points), device=device)
        self._norms = _squared_norms(points)
        few_compared = labels is not None and _FEW * np.bincount(labels).max() < len(points)
        if len(points) ** 2 <= TABLE_ENTRIES and points.shape[1] > 1 and not few_compared:
            self._table = _tabulate(points)

    def values(self) -> Tensor:
        return self.index if self._first_equal is None else self._first_equal[self.index]

    def columns(self) -> Tensor:
        return self._points[:, :: -(-self._points.shape[1] // COLUMNS)][self.index]

    def distances(self, rows: slice) -> Tensor:
        sources, whole = self.index[rows], torch.equal(self.index, self._in_order)
        if self._table is not None:
            if whole:
                return self._table[rows]
            if _FEW * len(self) < len(self._table):  # pick them without copying whole rows
                return self._table[sources[:, None], self.index]
            to_distinct = self._table.index_select(0, sources)
        elif self._points.shape[1] == 1:
            return (self._points[sources] - self._points[self.index].T).square_()
        elif _FEW * len(self) < len(self._points):
            return _between(
                self._points[sources], self._points[self.index], self._norms[self.index]
            )
        else:
            to_distinct = _between(self._points[sources], self._points, self._norms)
        return to_distinct if whole else to_distinct.gather(1, self.index.expand(len(sources), -1))

    def lookup(self, rows: slice) -> Lookup:
        if self._table is None and self._points.shape[1] == 1:
            return Lookup(LINE, values=self._points[self.index, 0].numpy())
        if self._table is None:
            return self._computed(rows)
        padded = self._table.as_strided(
            (len(self._table), self._table.stride(0)), self._table.stride()
        )
        kind = TABLE if torch.equal(self.index, self._in_order) else GATHERED
        index = self.index.numpy()
        return Lookup(kind, padded.numpy(), index[rows].copy(), index.astype(np.uint32))

    @property
    def is_recomputed(self) -> bool:
        """Whether its distances are computed anew for each block of rows."""
        return self._table is None and self._points.shape[1] > 1

    def _computed(self, rows: slice) -> Lookup:
        """Distances for one block. The last few blocks are kept, for shuffles that ask again."""
        if _FEW * len(self) < len(self._points):
            block = self.distances(rows).contiguous()
            return Lookup(TABLE, block.numpy(), np.arange(len(block)))
        index = self.index.numpy()
        wanted, sources = np.unique(index[rows], return_inverse=True)
        key = wanted.tobytes()
        if key not in self._blocks:
            if len(self._blocks) == _KEPT_BLOCKS:
                del self._blocks[next(iter(self._blocks))]
            self._blocks[key] = _between(self._points[wanted], self._points, self._norms).numpy()
        kind = TABLE if torch.equal(self.index, self._in_order) else GATHERED
        return Lookup(kind, self._blocks[key], sources, index.astype(np.uint32))


def _distinct(points: NDArray[np.float64], device: torch.device) -> tuple[Tensor, Tensor]:
    """The points without repeats, and each one's place among those."""
    first, index = distinct_rows(points)
    distinct = points if len(first) == len(index) else points[first]
    return torch.from_numpy(distinct).to(device), torch.from_numpy(index).to(device)


def _squared_norms(points: Tensor) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(points, dim=1)
    return norms.square()


def _tabulate(points: Tensor) -> Tensor:
    """Distances between all points. Each pair is computed once, then mirrored."""
    count, norms = len(points), _squared_norms(points)
    shape = count, count + 8  # rows of 2ⁿ bytes would share cache sets
    # NumPy asks for huge pages. Faulting in small ones takes longer than filling them.
    padded = torch.from_numpy(np.empty(shape)) if points.is_cpu else points.new_empty(shape)
    table = padded[:, :count]
    for start in range(0, count, _TILE):
        rows = slice(start, start + _TILE)
        table[rows, start:] = _between(points[rows], points[start:], norms[start:])
    if points.is_cuda:
        return table.triu_().add_(table.T.tril(-1))
    from repscope.analysis.estimators.scan import mirror  # Numba is slow to import

    mirror(padded.numpy(), count)
    return table


def _between(a: Tensor, b: Tensor, b_norms: Tensor) -> Tensor:
    """From some points to others, as ‖a‖² + ‖b‖² − 2a·b.

    That form loses the digits of close pairs, so those are done again by subtraction. Equal
    points then lie at exactly 0, and equal distances agree to well within 10⁻⁹.
    """
    if a.is_cpu:
        from repscope.analysis.estimators.scan import to_distances  # Numba is slow to import

        products = torch.from_numpy(np.empty((len(a), len(b))))  # NumPy asks for huge pages
        torch.mm(a, b.T, out=products)
        points = a.contiguous().numpy(), b.contiguous().numpy()
        lengths = _squared_norms(a).numpy(), b_norms.contiguous().numpy()
        to_distances(products.numpy(), *points, *lengths, _CANCELLATION)
        return products
    norms = _squared_norms(a)[:, None] + b_norms
    distances = torch.addmm(norms, a, b.T, alpha=-2)
    close = (distances < norms.mul_(_CANCELLATION)).nonzero()
    for pairs in torch.split(close, max(1, _BLOCK_ENTRIES // a.shape[1])):
        i, j = pairs.T
        distances[i, j] = (a[i] - b[j]).square_().sum(dim=1)
    return distances


def _by_columns(
    flat: NDArray[Any], labels: NDArray[np.int64] | None, device: torch.device
) -> Tensor:
    """All distances, added up over slices of the coordinates. Whole, in float64, a few thousand
    stacked images would take gigabytes.
    """
    table, width = torch.zeros(len(flat), len(flat), dtype=torch.float64, device=device), 0
    varying = np.flatnonzero(flat.max(axis=0) > flat.min(axis=0))
    for start in range(0, len(varying), _WIDEST):
        part = _standardise(flat.take(varying[start : start + _WIDEST], axis=1), labels)
        if part.any():
            points, index = _distinct(part, device)
            own = _tabulate(points)
            table.add_(own if len(own) == len(table) else own[index][:, index], alpha=part.shape[1])
            width += part.shape[1]
    return table.div_(max(width, 1))


def _standardise(flat: NDArray[Any], labels: NDArray[np.int64] | None) -> NDArray[np.float64]:
    """Less each label's mean, without constant coordinates, and with a total variance of 1."""
    x = flat.compress(flat.max(axis=0) > flat.min(axis=0), axis=1).astype(np.float64, copy=False)
    for rows in [slice(None)] if labels is None else map(labels.__eq__, np.unique(labels)):
        part = x[rows]
        part -= part[0].copy()  # first, so that a constant leaves exact zeros
        part -= part.mean(axis=0)
        x[rows] = part
    extent = np.maximum(x.max(axis=0), -x.min(axis=0))
    if not extent.any():
        return np.zeros((len(x), 1))
    if not extent.all():
        x, extent = x.compress(extent > 0, axis=1), extent[extent > 0]
    x /= extent  # so that the squares below neither overflow nor vanish
    x /= np.sqrt(np.einsum("ij,ij->j", x, x) / len(x) * x.shape[1])
    return x
