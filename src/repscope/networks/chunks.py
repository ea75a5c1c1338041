"""Passing many observations through a network a few at a time, so that the work stays in cache."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from repscope.components.observations import ObservationSpace, Tensors, row_count, rows_at

_PIXELS_A_VECTOR = 16  # an MLP's activations take about as much memory as those of so many pixels
_PIXELS_A_CHUNK = {"cpu": 64 * 64 * 64, "cuda": 4096 * 64 * 64}


def default_chunk_size(space: ObservationSpace, device: torch.device) -> int:
    """Rows a chunk. For images of 64 × 64, that is 64 on a CPU and 4,096 on a GPU."""
    pixels = _PIXELS_A_CHUNK.get(device.type, _PIXELS_A_CHUNK["cpu"])
    return max(1, pixels // (space.pixels or _PIXELS_A_VECTOR))


def in_chunks(network: Callable[[Any], Tensor], observations: Tensors, chunk_size: int) -> Tensor:
    """`network(observations)`, with the same gradient, but one chunk's activations at a time.

    The backward pass computes each chunk again, and takes it back with its slice of the gradient.
    """
    rows = row_count(observations)
    if not chunk_size or rows <= chunk_size:
        return network(observations)
    starts = range(0, rows, chunk_size)
    chunks = [rows_at(observations, slice(start, start + chunk_size)) for start in starts]
    if torch.is_grad_enabled():
        return torch.cat([checkpoint(network, chunk, use_reentrant=False) for chunk in chunks])
    return torch.cat([network(chunk) for chunk in chunks])
