"""Random changes to images that should not change what they mean."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad

from repscope.components.observations import Tensors, for_each_entry
from repscope.networks.devices import to_device

T = TypeVar("T", bound=Tensors)


def on_images(change: Callable[[Tensor], Tensor], observations: T) -> T:
    """Observations with each of their images changed, and every other entry as it was."""
    changed: T = for_each_entry(lambda each: change(each) if each.ndim == 4 else each, observations)
    return changed


def random_shift(observations: T, padding: int, generator: torch.Generator) -> T:
    """Pad each image by repeating its edge, and crop it back at a random offset.

    Examples:
        >>> images = torch.zeros(5, 3, 84, 84, dtype=torch.uint8)
        >>> toolkit.random_shift(images, 4, torch.Generator().manual_seed(0)).shape
        torch.Size([5, 3, 84, 84])
    """
    return on_images(lambda images: _shifted(images, padding, generator), observations)


def _shifted(images: Tensor, padding: int, generator: torch.Generator) -> Tensor:
    count, _, height, width = images.shape
    offsets = torch.randint(2 * padding + 1, (2, count), generator=generator)
    rows, columns = to_device(offsets, images.device)
    crops = pad(images, [padding] * 4, "replicate").unfold(2, height, 1).unfold(3, width, 1)
    return crops[torch.arange(count, device=images.device), :, rows, columns]


def random_convolution(images: Tensor, frame_channels: int, generator: torch.Generator) -> Tensor:
    """sigmoid(K ∗ o), with a new 3 × 3 kernel of N(0, 1) entries for each image's frames.

    The edge is repeated. Like its input, the result is on the scale 0 to 255, but is not rounded.
    """
    count, _, height, width = images.shape
    kernels = torch.randn(count * frame_channels, frame_channels, 3, 3, generator=generator)
    padded = pad(images, [1] * 4, "replicate").reshape(
        count, -1, frame_channels, height + 2, width + 2
    )
    by_frame = (
        padded.transpose(0, 1).flatten(1, 2).to(kernels.dtype, memory_format=torch.channels_last)
    )
    mixed = (
        conv2d(by_frame, to_device(kernels / 255, by_frame.device), groups=count)
        .sigmoid_()
        .mul_(255)
    )
    return mixed.view(-1, count, frame_channels, height, width).transpose(0, 1).flatten(1, 2)
