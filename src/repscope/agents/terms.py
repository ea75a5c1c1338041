"""Losses as named terms, and the record of them that notices a divergence."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from repscope.errors import DivergedError


class Term(NamedTuple):
    """A scalar, and its weight in the loss. With no weight, it is only logged."""

    value: Tensor
    weight: float = 0.0


Terms = dict[str, Term]


def standardise(x: Tensor, dim: int | None = None) -> Tensor:
    """x with mean 0 and std 1, over one axis or over all its entries. A constant becomes 0."""
    return (x - x.mean(dim, keepdim=True)) / (x.std(dim, correction=0, keepdim=True) + 1e-8)


def weighted_sum(terms: Terms) -> Tensor:
    return torch.stack([term.weight * term.value for term in terms.values() if term.weight]).sum()


def backward(
    terms: Terms, share: float = 1.0, inputs: Sequence[Tensor] | None = None
) -> dict[str, Tensor]:
    """Add a share of the weighted terms' gradient, and give that share of their values."""
    trained = [term for term in terms.values() if term.weight and term.value.requires_grad]
    if trained:
        total = torch.stack([share * term.weight * term.value for term in trained]).sum()
        torch.autograd.backward(total, inputs=inputs)
    return {name: share * term.value.detach() for name, term in terms.items()}


class TermRecord:
    """Every minibatch's terms. They stay on the device until they are read, so no update waits."""

    def __init__(self, values: dict[str, Tensor] | None = None) -> None:
        self._names: list[str] = []
        self._values: list[Tensor] = []
        self.add(values or {})

    def __bool__(self) -> bool:
        return bool(self._names)

    def add(self, values: dict[str, Tensor]) -> None:
        self._names += values
        self._values += values.values()

    def means(self) -> dict[str, float]:
        return next(read_means([self]))

    def _means(self, values: Iterator[float]) -> dict[str, float]:
        by_name = defaultdict(list)
        for name, value in zip(self._names, values, strict=False):
            if not math.isfinite(value):
                raise DivergedError(f"the term {name} became {value}")
            by_name[name].append(value)
        return {name: float(np.mean(own)) for name, own in by_name.items()}


def read_means(records: Sequence[TermRecord]) -> Iterator[dict[str, float]]:
    """Each record's mean of each term, from one read of the device.

    At the first record with a value that is not finite, an error names the first such term.
    """
    tensors = [value for record in records for value in record._values]
    values = iter(torch.stack(tensors).tolist() if tensors else [])
    return (record._means(values) for record in records)
