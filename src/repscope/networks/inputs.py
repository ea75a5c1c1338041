"""Observations on their way into an encoder."""

import torch
from torch import Tensor

from repscope.networks.devices import to_device

Shape = tuple[int, int, int]


def as_input(
    images: Tensor, model: Tensor, layout: torch.memory_format = torch.contiguous_format
) -> Tensor:
    """Values on a tensor's device and of its type. They travel before they are widened."""
    return to_device(torch.as_tensor(images), model.device).to(model.dtype, memory_format=layout)
