"""Random changes to pictures that should not change what they mean."""

import torch
from torch import Tensor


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
