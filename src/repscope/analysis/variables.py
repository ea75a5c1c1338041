"""Samples of a variable, and the squared distances between them."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, Self, final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.analysis.arrays import distinct_rows

_TABLE_ENTRIES = 2**25  # 256 MiB. With more distinct points, distances are computed anew each time.
_BLOCK_ENTRIES = 2**21
_WIDEST = 4096
_CANCELLATION = 1e-5


class Variable(ABC):
    """n samples, each given by its `index` among the variable's distinct values."""

    index: Tensor

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Tensor) -> Self:
        """The samples at `rows`. Nothing but the index is copied."""
        taken = copy(self)
        taken.index = self.index[rows]
        return taken

    @abstractmethod
    def distances(self, rows: slice) -> Tensor:
        """Squared distances from the samples at `rows` to every sample, in float64."""


@final
class Labels(Variable):
    """A discrete variable: the distance is 0 between equal labels, and infinite otherwise."""

    def __init__(self, values: NDArray[Any], device: torch.device) -> None:
        _, index = np.unique(values.reshape(len(values), -1), axis=0, return_inverse=True)
        self.index = torch.from_numpy(index.reshape(-1)).to(device)

    def distances(self, rows: slice) -> Tensor:
        different = self.index[rows, None] != self.index
        distances = torch.zeros_like(different, dtype=torch.float64)
        return distances.masked_fill_(different, torch.inf)


@final
class Points(Variable):
    """A continuous variable: the distance is the root mean square over standardised coordinates.

    Taking the mean, not the sum, puts a 256-wide latent and a scalar on one scale. Otherwise the
    wider variable would decide every joint distance.
    """

    def __init__(
        self, values: NDArray[Any], device: torch.device, within: Labels | None = None
    ) -> None:
        flat = values.reshape(len(values), -1)
        if flat.shape[1] > _WIDEST and len(flat) ** 2 <= _TABLE_ENTRIES:
            self.index = torch.arange(len(flat), device=device)
            self._table: Tensor | None = _by_columns(flat, device, within)
            return
        standardised = _standardise(flat, None if within is None else within.index.cpu().numpy())
        self.width: int = standardised.shape[1] * bool(standardised.any())
        """The coordinates that are not constant."""
        first, index = distinct_rows(standardised)
        distinct = standardised if len(first) == len(index) else standardised[first]
        self.index = torch.from_numpy(index).to(device)
        self._points = torch.from_numpy(distinct).to(device)
        self._norms = torch.linalg.vector_norm(self._points, dim=1).square()
        self._table = self._tabulate() if len(first) ** 2 <= _TABLE_ENTRIES else None

    def distances(self, rows: slice) -> Tensor:
        sources = self.index[rows]
        if self._table is None:
            to_distinct = self._between(sources, 0)
        elif 4 * len(self) < len(self._table):  # few columns: pick them without copying whole rows
            return self._table[sources[:, None], self.index]
        else:
            to_distinct = self._table.index_select(0, sources)
        return to_distinct.gather(1, self.index.expand(len(sources), -1))

    def _tabulate(self) -> Tensor:
        """Distances between all distinct points. Each pair is computed once, then mirrored."""
        count = len(self._points)
        table = self._points.new_empty(count, count)
        for sources in torch.arange(count, device=table.device).split(256):  # type: ignore[no-untyped-call]
            start, stop = int(sources[0]), int(sources[-1]) + 1
            table[start:stop, start:] = block = self._between(sources, start)
            table[start:, start:stop] = block.T
        return table

    def _between(self, sources: Tensor, start: int) -> Tensor:
        """From some distinct points to those from `start` on, as ‖a‖² + ‖b‖² − 2a·b.

        That form loses the digits of close pairs, so those are done again by subtraction. Equal
        points then lie at exactly 0, and equal distances agree to well within 10⁻⁹.
        """
        a, b = self._points[sources], self._points[start:]
        norms = self._norms[sources, None] + self._norms[start:]
        distances = torch.addmm(norms, a, b.T, alpha=-2)
        close = (distances < norms.mul_(_CANCELLATION)).nonzero()
        for pairs in torch.split(close, max(1, _BLOCK_ENTRIES // a.shape[1])):
            i, j = pairs.T
            distances[i, j] = (a[i] - b[j]).square_().sum(dim=1)
        return distances


def _by_columns(flat: NDArray[Any], device: torch.device, within: Labels | None) -> Tensor:
    """All distances, added up over slices of the coordinates. Whole, in float64, a few thousand
    stacked pictures would take gigabytes.
    """
    table, width = torch.zeros(len(flat), len(flat), dtype=torch.float64, device=device), 0
    varying = np.flatnonzero(flat.max(axis=0) > flat.min(axis=0))
    for start in range(0, len(varying), _WIDEST):
        part = Points(flat.take(varying[start : start + _WIDEST], axis=1), device, within)
        table.add_(part.distances(slice(None)), alpha=part.width)
        width += part.width
    return table.div_(max(width, 1))


def _standardise(flat: NDArray[Any], labels: NDArray[np.int64] | None) -> NDArray[np.float64]:
    """Less each label's mean, without constant coordinates, and with a total variance of 1."""
    x = flat.compress(flat.max(axis=0) > flat.min(axis=0), axis=1).astype(np.float64, copy=False)
    for rows in [slice(None)] if labels is None else map(labels.__eq__, np.unique(labels)):
        members = x[rows]
        members -= members[0].copy()  # first, so that a constant leaves exact zeros
        members -= members.mean(axis=0)
        x[rows] = members
    extent = np.maximum(x.max(axis=0), -x.min(axis=0))
    if not extent.any():
        return np.zeros((len(x), 1))
    if not extent.all():
        x, extent = x.compress(extent > 0, axis=1), extent[extent > 0]
    x /= extent  # so that the squares below neither overflow nor vanish
    x /= np.sqrt(np.einsum("ij,ij->j", x, x) / len(x) * x.shape[1])
    return x
