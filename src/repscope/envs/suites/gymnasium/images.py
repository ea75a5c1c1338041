"""How an image from Gymnasium is read: in which layout, and on which range.

`docs/reference/observations.md` has the rule. A case that it cannot settle is refused, with the key
that settles it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from PIL import Image

from repscope.envs.contract import LARGEST_SIZE
from repscope.envs.suites.gymnasium.settings import GymnasiumSettings
from repscope.errors import UserError

Space = spaces.Space[Any]
Range = tuple[float, float]

_UNIT, _BYTES = (0.0, 1.0), (0.0, 255.0)


@dataclass
class ImageReading:
    """The way from what an environment gives to [channels, height, width]."""

    shape: tuple[int, ...]
    channels_last: bool
    range: Range
    """The values that stand for black and for white."""
    clips: bool
    """Whether values far outside the range are clipped. If not, they are refused."""
    as_bytes: bool
    """Whether frames become `uint8` from 0 to 255. If not, they are floats in their own units."""
    size: int
    """Frames are resized to this many pixels a side, unless it is 0."""
    _seen_light: bool = False

    def __call__(self, given: Any) -> NDArray[Any]:
        """One frame."""
        values = np.asarray(given)
        if values.shape != self.shape:
            raise UserError(
                f"an image has shape {values.shape}, and the first had {self.shape}. Every image "
                "must have the same shape."
            )
        frame = values
        if values.dtype != np.uint8 or self.range != _BYTES:
            frame = self._as_bytes(values)
        self._check_scale(values, frame)
        frame = frame if self.as_bytes else values.astype(np.float32)
        if frame.ndim == 2:
            return self._resized(frame[None])
        planes = np.moveaxis(frame, -1, -3) if self.channels_last else frame
        return self._resized(planes.reshape(-1, *planes.shape[-2:]))

    def __str__(self) -> str:
        layout = "channels last" if self.channels_last else "channels first"
        layout = "one channel" if len(self.shape) == 2 else layout
        shape, (low, high) = " × ".join(map(str, self.shape)), self.range
        return f"{shape}, {layout}, from {low:g} to {high:g}"

    def _check_scale(self, values: NDArray[Any], frame: NDArray[np.uint8]) -> None:
        """Refuse frames that look as if they ran from 0 to 1, and would be read as black."""
        if self._seen_light:
            return
        if not self.clips and self.range == _BYTES and _looks_like_unit(values):
            raise UserError(
                "its images are read from 0 to 255, but have shown nothing above 1. "
                "Set env.pixel_range=[0,1] or [0,255]."
            )
        self._seen_light = bool(frame.any())

    def _resized(self, frame: NDArray[Any]) -> NDArray[Any]:
        sides = (self.size, self.size)
        if not self.size and max(frame.shape[1:]) > LARGEST_SIZE:
            raise UserError(f"its images are over {LARGEST_SIZE} pixels a side. Set env.size.")
        if not self.size or frame.shape[1:] == sides:
            return np.ascontiguousarray(frame)
        planes = [Image.fromarray(each).resize(sides, Image.Resampling.BOX) for each in frame]
        return np.stack([np.asarray(each) for each in planes])

    def _as_bytes(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        low, high = self.range
        if np.isnan(values).any():
            raise UserError("an image holds NaN.")
        shares = (values.astype(np.promote_types(values.dtype, np.float32)) - low) / (high - low)
        if not self.clips and not (shares.min() >= -0.5 and shares.max() <= 1.5):
            raise UserError(
                f"an image runs from {values.min():g} to {values.max():g}, but is read from "
                f"{low:g} to {high:g}. Set env.pixel_range=[LOW,HIGH]."
            )
        return np.asarray(np.round(255 * shares.clip(0, 1)), np.uint8)


def choose_reading(
    space: Space | None, first: Any, settings: GymnasiumSettings, *, as_bytes: bool
) -> ImageReading:
    """The reading of an image, given the first that was shown. A rendered one has no `space`."""
    first = np.asarray(first)
    if first.ndim not in (2, 3, 4) or first.dtype.kind not in "biuf" or not first.size:
        source = "render()" if space is None else "the observation"
        raise UserError(f"{source} is no image: it has shape {first.shape} and type {first.dtype}.")
    last = first.ndim == 2 or settings.layout == "channels_last"
    if not last and settings.layout == "auto":
        last = space is None or _channels_come_last(first.shape)
    if settings.pixel_range:
        low, high = settings.pixel_range
        return ImageReading(first.shape, last, (low, high), True, True, settings.size)
    declared = _BYTES if space is None else _declared_range(space)
    if declared is None:
        raise UserError(
            f"the range of the image {space} is not known. Set env.pixel_range=[LOW,HIGH], "
            "or env.pictures=render."
        )
    if declared == _BYTES and (first.dtype == bool or _looks_like_unit(first)):
        declared = _UNIT
    elif declared == _UNIT and first.dtype == np.uint8 and first.max() > 1:
        declared = _BYTES
    as_bytes = as_bytes or (declared == _BYTES and first.dtype.kind != "f")
    return ImageReading(first.shape, last, declared, False, as_bytes, settings.size)


def is_image(space: Space, settings: GymnasiumSettings, *, named: bool = False) -> bool:
    """Two axes are as often a table of states, so they count only on an image's usual range."""
    if not isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete):
        return False
    if len(space.shape) != 2:
        return len(space.shape) in (3, 4)
    asked = named or settings.pixel_range or settings.pictures == "observation"
    return bool(asked or _declared_range(space) in (_UNIT, _BYTES))


def _declared_range(space: Space) -> Range | None:
    low, high = 0.0, 1.0
    if isinstance(space, spaces.Box):
        low, high = float(space.low.min()), float(space.high.max())
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = float(space.start.min()), float((space.start + space.nvec).max() - 1)
    if low >= 0 and high <= 1:
        return _UNIT
    if low >= 0 and (high == 255 or (high < 255 and np.issubdtype(space.dtype, np.integer))):
        return _BYTES
    return (low, high) if 0 < high - low <= 255 else None


def _looks_like_unit(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "f" and bool(0 < values.max() <= 1)


def _channels_come_last(shape: tuple[int, ...]) -> bool:
    """An end is the channels' if the other two sides are equal, or if it is clearly the short."""
    first, middle, last = shape[-3:]
    rest = min(middle, last)
    may_be_last = first == middle or last in (1, 3) or last < min(first, middle)
    may_be_first = middle == last or first in (1, 3) or first < min(rest, max(5, rest / 2 + 1))
    if may_be_last == may_be_first:
        raise UserError(
            f"the channels of an image of shape {shape} could come first or last. "
            "Set env.layout=channels_first or channels_last."
        )
    return may_be_last
