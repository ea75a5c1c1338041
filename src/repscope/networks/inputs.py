"""Observations on their way into an encoder."""

import torch
from torch import Tensor

from repscope.networks.devices import to_device

Shape = tuple[int, int, int]


def as_input(values: Tensor, model: Tensor) -> Tensor:
    """Values on a tensor's device and of its type. They travel before they are widened."""
    on_device = to_device(torch.as_tensor(values), model.device)
    return on_device.to(model.dtype, memory_format=torch.contiguous_format)


def scaled_pixels(images: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Images on the scale 0 to 1, with their channels last in memory, as convolutions like them.

    On a CPU, stacking the channels is several times as fast as asking for that memory format.
    """
    channels = to_device(torch.as_tensor(images), device).unbind(1)
    return torch.stack(channels, dim=-1).to(dtype).div_(255).permute(0, 3, 1, 2)
