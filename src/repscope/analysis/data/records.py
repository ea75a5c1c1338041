"""Observations as one array, whatever they hold, so that rows can be drawn, joined and compared.

A dictionary becomes a NumPy structured array, with a field for each entry.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repscope.components.observations import ONLY, Observations, named, row_count


def as_records(observations: Observations) -> NDArray[Any]:
    """A batch of observations, with one record for each."""
    if not isinstance(observations, dict):
        return observations
    fields = [(name, each.dtype, each.shape[1:]) for name, each in observations.items()]
    records = np.empty(row_count(observations), fields)
    for name, each in observations.items():
        records[name] = each
    return records


def as_observations(records: NDArray[Any]) -> Observations:
    """The way back."""
    names = records.dtype.names
    return {name: records[name] for name in names} if names else records


def numbers_in(records: NDArray[Any]) -> int:
    """How many numbers one observation holds."""
    return sum(math.prod(each.shape[1:]) for each in named(as_observations(records)).values())


def flat_entries(observations: Any, prefix: str = ONLY) -> dict[str, Any]:
    """A user's observations by entry. Tuples' entries are numbered, and nested names get dots."""
    if isinstance(observations, tuple):
        observations = dict(enumerate(observations))
    if not isinstance(observations, Mapping):
        return {prefix: observations}
    entries: dict[str, Any] = {}
    for name, each in observations.items():
        entries |= flat_entries(each, f"{prefix}.{name}" if prefix else str(name))
    return entries
