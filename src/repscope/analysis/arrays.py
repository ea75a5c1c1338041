"""Taking in users' arrays and tensors."""

import hashlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special, stats

from repscope.errors import UserError

ROUNDING = 1e-5
"""A latent that changes by less than this share of its largest activation has not changed."""


def as_array(values: Any, name: str) -> NDArray[Any]:
    """A NumPy array with a first axis and only finite values. `name` is for the error."""
    array = _as_masked_array(values, name)
    if np.ma.is_masked(array):
        raise UserError(f"{name} has masked entries. Remove those rows, or fill them in.")
    return _checked(np.asarray(array), name)


def aligned_arrays(**inputs: Any) -> dict[str, NDArray[Any]]:
    """Users' arrays or tensors, by name, as finite NumPy arrays of one length.

    A row that has a masked entry in any of them is left out of all.
    """
    masked = {name: _as_masked_array(values, name) for name, values in inputs.items()}
    arrays = {
        name: _checked(np.asarray(array.filled(array.dtype.type())), name)
        for name, array in masked.items()
    }
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(array):,}" for name, array in arrays.items())
        raise UserError(f"the arrays must have the same number of rows, but {lengths}.")
    masks = [np.ma.getmaskarray(array) for array in masked.values() if np.ma.is_masked(array)]
    if not masks:
        return arrays
    left_out = np.any([mask.reshape(len(mask), -1).any(axis=1) for mask in masks], axis=0)
    if left_out.all():
        raise UserError("every row has a masked entry, so no row is left to measure.")
    return {name: array[~left_out] for name, array in arrays.items()}


def as_floats(array: NDArray[Any]) -> NDArray[Any]:
    """The same numbers in float32 or float64, whose differences cannot overflow."""
    return array.astype(np.promote_types(array.dtype, np.float32), copy=False)


def varying_units(latents: NDArray[Any], largest: float) -> NDArray[np.bool_]:
    """The columns that vary by more than the rounding of a number as large as `largest`.

    Standardising would give any other the weight of a real one.
    """
    return np.asarray(np.ptp(latents, axis=0) > ROUNDING * largest)


def normal_scores(values: NDArray[Any]) -> NDArray[np.float64]:
    """Φ⁻¹((rank − ½) / n) for each column, so that no outlier sets the scale. Ties share a rank."""
    ranks = stats.rankdata(values, axis=0).astype(np.float64, copy=False)
    return np.asarray(special.ndtri((ranks - 0.5) / len(values)))


def _as_masked_array(values: Any, name: str) -> "np.ma.MaskedArray[Any, Any]":
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        if values.is_quantized:
            values = values.dequantize()
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    try:
        array = np.ma.asarray(values)
        if array.dtype == object:
            array = np.ma.masked_array(np.array(array.data.tolist()), array.mask)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"{name} is not an array: {error}") from error
    return array


def _checked(array: NDArray[Any], name: str) -> NDArray[Any]:
    if array.ndim == 0:
        raise UserError(f"{name} must have samples on its first axis, but it has no axis.")
    if array.dtype.kind not in "biufUS":
        raise UserError(f"{name} must hold real numbers or labels, not {array.dtype}.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        bad = np.flatnonzero(~np.isfinite(array).reshape(len(array), -1).all(axis=1))
        raise UserError(
            f"{name} holds NaN or infinite values in {len(bad):,} of its {len(array):,} rows, "
            f"first in row {bad[0]}. Remove those rows, or mask them."
        )
    return array


def distinct_rows(array: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`(first, index)`: `array[first]` has no repeats, and `array[first][index]` is `array`."""
    numbers: dict[bytes, int] = {}
    digests = (hashlib.sha256(row.tobytes()).digest() for row in array)
    index = np.array([numbers.setdefault(digest, len(numbers)) for digest in digests], np.int64)
    return np.unique(index, return_index=True)[1], index
