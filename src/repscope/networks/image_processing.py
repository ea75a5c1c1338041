"""What a pretrained model's image processor does, as tensor operations that carry gradient.

A processor resizes an image, and then scales, shifts and reorders its channels. That second step
is an affine map of each pixel's colour, so the processor's output for a few plain images gives it.
"""

from functools import cache
from typing import Any, final

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from repscope.errors import UserError

_BLACK_AND_PRIMARIES = ((0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255))
_OTHER_COLOUR = (40, 130, 200)


@final
class ImageProcessing:
    """Frames as one model takes them. Unlike its processor, this crops nothing."""

    def __init__(self, name: str, processor: Any, size: int | None) -> None:
        outputs = [_processed(name, processor, colour) for colour in _BLACK_AND_PRIMARIES]
        height, width = outputs[0].shape[1:]
        self.shape = (size, size) if size else (height, width)
        resample = getattr(processor, "resample", None)
        self._filter = Image.Resampling.BICUBIC if resample is None else Image.Resampling(resample)

        black, *primaries = (output[:, height // 2, width // 2] for output in outputs)
        self._offset = black
        self._mixing = torch.stack([(each - black) / 255 for each in primaries], dim=1)
        other = _processed(name, processor, _OTHER_COLOUR)[:, height // 2, width // 2]
        predicted = self._mixing @ other.new_tensor(_OTHER_COLOUR) + self._offset
        if not torch.allclose(predicted, other, rtol=1e-3, atol=1e-3):
            raise UserError(
                f"the image processor of {name} does more than resize images and scale their "
                "channels, which repscope cannot follow."
            )

    def __call__(self, frames: Tensor) -> Tensor:
        """Grey or RGB frames from 0 to 255, [batch, channels, height, width], as `pixel_values`."""
        frames = frames.float()
        rows = _resizing(frames.shape[2], self.shape[0], self._filter).to(frames.device)
        columns = _resizing(frames.shape[3], self.shape[1], self._filter).to(frames.device)
        resized = (rows @ frames @ columns.T).clamp(0, 255).expand(-1, 3, -1, -1)
        mixed = torch.einsum("oc,bchw->bohw", self._mixing.to(frames.device), resized)
        return mixed + self._offset.to(frames.device).view(-1, 1, 1)


def _processed(name: str, processor: Any, colour: tuple[int, int, int]) -> Tensor:
    """The processor's output for a square image of one colour, [channels, height, width]."""
    image = Image.new("RGB", (224, 224), colour)
    with torch.device("cpu"):
        pixels = processor(images=image, return_tensors="pt").get("pixel_values")
    if not (isinstance(pixels, Tensor) and pixels.ndim == 4):
        raise UserError(f"the image processor of {name} does not give one image for each image.")
    return pixels[0].float()


@cache
def _resizing(before: int, after: int, resample: Image.Resampling) -> Tensor:
    """The matrix by which Pillow resizes one axis, [after, before]: the resized identity."""
    identity = Image.fromarray(np.eye(before, dtype=np.float32))
    with torch.inference_mode(False):  # it is kept, and a later caller may need gradients
        return torch.from_numpy(np.array(identity.resize((before, after), resample)))
