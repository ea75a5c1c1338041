"""Copies of a network that no gradient trains."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

Module = TypeVar("Module", bound=nn.Module)
_COPIES: Any = WeakTensorKeyDictionary()


def frozen_copy(module: Module) -> Module:
    """A copy whose parameters take no gradient, in evaluation mode.

    Examples:
        >>> toolkit.frozen_copy(nn.Linear(4, 2)).weight.requires_grad
        False
    """
    copy = deepcopy(module).requires_grad_(False).eval()
    for own, copied in zip(module.parameters(), copy.parameters(), strict=True):
        _COPIES.setdefault(own, []).append(weakref.ref(copied))
    return copy


def copies_of(parameter: Tensor) -> list[nn.Parameter]:
    """Its counterparts in every `frozen_copy`, such as a target network."""
    copies = (reference() for reference in _COPIES.get(parameter, []))
    return [each for each in copies if each is not None]


@contextmanager
def in_evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Turn dropout and the like off inside the block.

    Examples:
        >>> dropout = nn.Dropout(0.5)
        >>> with toolkit.in_evaluation_mode(dropout):
        ...     dropout(torch.ones(3))
        tensor([1., 1., 1.])
    """
    training = [each for each in module.modules() if each.training]
    module.eval()
    try:
        yield
    finally:
        for each in training:
            each.training = True


@torch.no_grad()
def polyak_update(target: nn.Module, live: nn.Module, rate: float) -> None:
    """target ← (1 − rate)·target + rate·live. Buffers, such as running statistics, are copied.

    Examples:
        >>> target, live = nn.PReLU(init=0.0), nn.PReLU(init=1.0)
        >>> toolkit.polyak_update(target, live, 0.25)
        >>> target.weight.item()
        0.25
    """
    for old, new in zip(target.parameters(), live.parameters(), strict=True):
        old.lerp_(new, rate)
    for kept, current in zip(target.buffers(), live.buffers(), strict=True):
        kept.copy_(current)
