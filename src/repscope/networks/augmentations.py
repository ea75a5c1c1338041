"""Random changes to pictures that should not change what they mean."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad


def random_shift(pictures: Tensor, padding: int, generator: torch.Generator) -> Tensor:
    """Pad by repeating the edge, and crop back at a random offset for each picture.

    Clamping the indices does both at once, so `uint8` stays `uint8` and nothing padded is made.
    """
    count, channels, height, width = pictures.shape
    offsets = torch.randint(-padding, padding + 1, (2, count, 1), generator=generator)
    rows = (torch.arange(height) + offsets[0]).clamp(0, height - 1).to(pictures.device)
    columns = (torch.arange(width) + offsets[1]).clamp(0, width - 1).to(pictures.device)
    shifted = pictures.gather(2, rows[:, None, :, None].expand(-1, channels, -1, width))
    return shifted.gather(3, columns[:, None, None, :].expand(-1, channels, height, -1))


def random_convolution(pictures: Tensor, frame_channels: int, generator: torch.Generator) -> Tensor:
    """sigmoid(K ∗ o), with a new 3 × 3 kernel of N(0, 1) entries for each picture's frames.

    The edge is repeated. Like its input, the result is on the scale 0 to 255, but is not rounded.
    """
    count, _, height, width = pictures.shape
    kernels = torch.randn(count * frame_channels, frame_channels, 3, 3, generator=generator)
    by_frame = pictures.reshape(count, -1, frame_channels, height, width).transpose(0, 1)
    scaled = by_frame.reshape(-1, count * frame_channels, height, width) / 255
    mixed = conv2d(pad(scaled, (1, 1, 1, 1), "replicate"), kernels.to(scaled), groups=count)
    return mixed.sigmoid_().mul_(255).view(by_frame.shape).transpose(0, 1).flatten(1, 2)
