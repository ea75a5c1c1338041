"""Copies of a network that no gradient trains."""

from copy import deepcopy
from typing import TypeVar

import torch
from torch import nn

Module = TypeVar("Module", bound=nn.Module)


def frozen_copy(module: Module) -> Module:
    """A copy whose parameters take no gradient."""
    return deepcopy(module).requires_grad_(False)


@torch.no_grad()
def move_toward(target: nn.Module, live: nn.Module, rate: float) -> None:
    """target ← (1 − rate)·target + rate·live."""
    for old, new in zip(target.parameters(), live.parameters(), strict=True):
        old.lerp_(new, rate)
