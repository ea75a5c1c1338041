"""Copies of a network that no gradient trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import TypeVar

import torch
from torch import nn

Module = TypeVar("Module", bound=nn.Module)


def frozen_copy(module: Module) -> Module:
    """A copy whose parameters take no gradient, in evaluation mode."""
    return deepcopy(module).requires_grad_(False).eval()


@contextmanager
def in_evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Turn dropout and the like off inside the block."""
    training = [each for each in module.modules() if each.training]
    module.eval()
    try:
        yield
    finally:
        for each in training:
            each.training = True


@torch.no_grad()
def polyak_update(target: nn.Module, live: nn.Module, rate: float) -> None:
    """target ← (1 − rate)·target + rate·live. Buffers, such as running statistics, are copied."""
    for old, new in zip(target.parameters(), live.parameters(), strict=True):
        old.lerp_(new, rate)
    for kept, current in zip(target.buffers(), live.buffers(), strict=True):
        kept.copy_(current)
