"""Where a scan reads the distances from a block of rows to every row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NOTHING, LABELS, LINE, TABLE, GATHERED = range(5)


class Lookup(NamedTuple):
    """By its kind, the distance from row i to row j is 0; 0 or infinite, as their `index` is equal;
    the squared difference of their `values`; table[source of i, j]; or table[source of i, index j].
    """

    kind: int = NOTHING
    table: NDArray[np.float64] = np.zeros((1, 1))
    sources: NDArray[np.int64] = np.zeros(1, np.int64)
    """For each row of the block."""
    indices: NDArray[np.uint32] = np.zeros(1, np.uint32)
    values: NDArray[np.float64] = np.zeros(1)
