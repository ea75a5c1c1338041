"""Feeding a GPU without waiting for it, and its two optional speed-ups: bf16 and compilation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor, nn

_options = {"bf16": False, "compiled": False}
"""A plain global, as the backward pass may encode a chunk again from another thread."""
_MOST_SHAPES = 64


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """A tensor on a device. An ordinary copy from the host would wait for all queued work."""
    if tensor.device.type != "cpu" or device.type == "cpu":
        return tensor.to(device)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def rows_of(tensor: Tensor, rows: Tensor) -> Tensor:
    """`tensor[rows]`, for row numbers that may be on the host."""
    return tensor.index_select(0, sent(rows, tensor.device))


@contextmanager
def accelerated(*, bf16: bool, compiled: bool) -> Iterator[None]:
    """Set how `convolve` works inside the block."""
    before = dict(_options)
    _options.update(bf16=bf16, compiled=compiled)
    try:
        yield
    finally:
        _options.update(before)


def convolve(layers: nn.Module, x: Tensor) -> Tensor:
    """`layers(x)`, for an encoder's convolutions, which are nearly all of an agent's arithmetic.

    Weights, latents and losses keep their precision whatever is set.
    """
    if not any(_options.values()):
        return _call(layers, x)
    with torch.autocast(x.device.type, torch.bfloat16, enabled=_options["bf16"]):
        if not _options["compiled"]:
            return _call(layers, x).to(x.dtype)
        with torch._dynamo.config.patch(recompile_limit=_MOST_SHAPES):
            return _compiled()(layers, x).to(x.dtype)


def _call(layers: nn.Module, x: Tensor) -> Tensor:
    output: Tensor = layers(x)
    return output


@cache
def _compiled() -> Callable[[nn.Module, Tensor], Tensor]:
    """Without CUDA graphs, whose memory pool failed in the backward pass of PPG on Procgen."""
    return torch.compile(_call, fullgraph=True)
