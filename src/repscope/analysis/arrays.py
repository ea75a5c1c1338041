"""Taking in users' arrays and tensors."""

import hashlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from repscope.errors import UserError


def as_array(values: Any, name: str) -> NDArray[Any]:
    """A NumPy array with a first axis and only finite values. `name` is for the error."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = np.array(array.tolist())
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"{name} is not an array: {error}") from error
    if array.ndim == 0:
        raise UserError(f"{name} must have samples on its first axis, but it has no axis.")
    if array.dtype.kind not in "biufUS":
        raise UserError(f"{name} must hold real numbers or labels, not {array.dtype}.")
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        bad = np.flatnonzero(~finite.reshape(len(array), -1).all(axis=1))
        raise UserError(
            f"{name} holds NaN or infinite values in {len(bad):,} of its {len(array):,} rows, "
            f"first in row {bad[0]}."
        )
    return array


def distinct_rows(array: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`(first, index)`: `array[first]` has no repeats, and `array[first][index]` is `array`."""
    numbers: dict[bytes, int] = {}
    digests = (hashlib.sha256(row.tobytes()).digest() for row in array)
    index = np.array([numbers.setdefault(digest, len(numbers)) for digest in digests], np.int64)
    return np.unique(index, return_index=True)[1], index
