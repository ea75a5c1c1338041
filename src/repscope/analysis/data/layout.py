"""Checking that a user's arrays describe the same steps, and giving each an axis of envs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.arrays import as_array, as_floats
from repscope.analysis.data.records import flat_entries
from repscope.components.observations import unnamed
from repscope.errors import UserError


class Layout(NamedTuple):
    """The axes that all arrays begin with: [steps] or [steps, envs]."""

    shape: tuple[int, ...]
    source: str
    """The name of the array that they were read from."""

    @classmethod
    def of(cls, scalars: Mapping[str, Any], others: Sequence[Any]) -> "Layout":
        """From the first array that has one number a step. Without one, there is a single env."""
        for name, values in scalars.items():
            if values is not None:
                shape = as_array(values, name).shape
                if len(shape) > 2:
                    raise UserError(f"{name} must be [steps] or [steps, envs], not shape {shape}.")
                return cls(shape, name)
        for values in others:
            for entry in flat_entries({} if values is None else values).values():
                return cls((len(entry),), "the first array")
        raise UserError("Transitions needs some arrays, such as observations, actions and rewards.")

    @property
    def steps_and_envs(self) -> tuple[int, ...]:
        return (*self.shape, 1)[:2]

    def checked(self, values: Any, name: str) -> NDArray[Any]:
        """An array as [steps, envs, ...]."""
        array = as_array(values, name)
        if array.shape[: len(self.shape)] != self.shape:
            raise UserError(f"{name} has shape {array.shape}, but {self.source} has {self.shape}.")
        return array if len(self.shape) == 2 else array[:, None]

    def scalars(self, values: Any, name: str, dtype: Any = None) -> Any:
        """A copy of an array with one number for each step, or None for None."""
        if values is None:
            return None
        array = self.checked(values, name)
        if array.ndim > 2:
            raise UserError(
                f"{name} has shape {np.shape(values)}, but {self.source} has {self.shape}."
            )
        return np.array(array, dtype)

    def observations(self, values: Any, name: str) -> Any:
        """An array or a flat dictionary of them, or None for None."""
        if values is None:
            return None
        entries = {}
        for key, entry in flat_entries(values).items():
            label = f"{name}[{key!r}]" if key else name
            entries[key] = _as_numbers(self.checked(entry, label), label)
        if not entries:
            raise UserError(f"{name} has no entries.")
        return unnamed(entries)


def _as_numbers(entry: NDArray[Any], name: str) -> NDArray[Any]:
    """Bytes stay bytes, as they are large. Other images could overflow in a difference."""
    if entry.dtype.kind in "US":
        raise UserError(f"{name} holds text, but an observation is made of numbers.")
    if entry.dtype in (np.uint8, np.bool_):
        return entry.view(np.uint8)
    is_labels = entry.dtype.kind != "f" and entry.ndim < 5
    return entry.astype(np.int64, copy=False) if is_labels else as_floats(entry)
