"""Passing many images through a network a few at a time, so that the work stays in cache."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

_PIXELS_A_CHUNK = {"cpu": 64 * 64 * 64, "cuda": 4096 * 64 * 64}


def default_chunk_size(shape: tuple[int, ...], device: torch.device) -> int:
    """Rows a chunk for images of this shape: at 64 × 64, 64 on a CPU and 4,096 on a GPU."""
    pixels = _PIXELS_A_CHUNK.get(device.type, _PIXELS_A_CHUNK["cpu"])
    return max(1, pixels // (shape[-2] * shape[-1]))


def in_chunks(network: Callable[[Tensor], Tensor], images: Tensor, chunk_size: int) -> Tensor:
    """`network(images)`, with the same gradient, but only one chunk's activations at a time.

    The backward pass computes each chunk again, and takes it back with its slice of the gradient.
    """
    if len(images) <= chunk_size:
        return network(images)
    chunks = torch.split(images, chunk_size)
    if torch.is_grad_enabled():
        return torch.cat([checkpoint(network, chunk, use_reentrant=False) for chunk in chunks])
    return torch.cat([network(chunk) for chunk in chunks])
