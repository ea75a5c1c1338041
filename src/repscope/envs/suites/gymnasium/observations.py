"""How a Gymnasium observation becomes a frame: which entry, in which layout, on which range.

`docs/environments.md` states the rule. What it cannot settle is refused, with the key that does.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from repscope.envs.suites.gymnasium.settings import GymnasiumSettings
from repscope.errors import UserError, unknown

Space = spaces.Space[Any]
Path = tuple[str | int, ...]
"""The way to one entry of nested Dict and Tuple spaces."""
Range = tuple[float, float]

_UNIT, _BYTES = (0.0, 1.0), (0.0, 255.0)


@dataclass(frozen=True)
class Reading:
    """The way from what an environment gives to `uint8` [channels, height, width]."""

    path: Path | None
    """Of the image in the observation. None if frames come from `render()`."""
    shape: tuple[int, ...]
    channels_last: bool
    range: Range
    """The values that stand for black and for white."""
    clips: bool = field(compare=False)
    """Whether values far outside the range are clipped. If not, they are refused."""

    def frame(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        if values.shape != self.shape:
            raise UserError(f"an image has shape {values.shape}, and the first had {self.shape}.")
        if values.dtype != np.uint8 or self.range != _BYTES:
            values = self._as_bytes(values)
        if values.ndim == 2:
            return values[None]
        planes = np.moveaxis(values, -1, -3) if self.channels_last else values
        return planes.reshape(-1, *planes.shape[-2:])

    def doubts(self, values: NDArray[Any]) -> bool:
        """Whether a frame looks as if it ran from 0 to 1, and would be read as black."""
        return not self.clips and self.range == _BYTES and _looks_like_unit(values)

    def __str__(self) -> str:
        source = "render()" if self.path is None else f"observation{_subscripts(self.path)}"
        layout = "channels last" if self.channels_last else "channels first"
        layout = "one channel" if len(self.shape) == 2 else layout
        shape, (low, high) = " × ".join(map(str, self.shape)), self.range
        return f"{source}, {shape}, {layout}, from {low:g} to {high:g}"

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


def entries(space: Space, path: Path = ()) -> Iterator[tuple[Path, Space]]:
    """The spaces inside Dict and Tuple spaces, at any depth. Any other is its own one entry."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from entries(part, (*path, key))
    else:
        yield path, space


def find_image(space: Space, settings: GymnasiumSettings) -> Path | None:
    """Where the image is in an observation, or None if frames are to be rendered."""
    if settings.pictures == "render":
        return None
    named = {".".join(map(str, path)): (path, each) for path, each in entries(space)}
    key = str(settings.observation_key)
    if key:
        if key not in named:
            raise unknown("env.observation_key", key, named)
        if not _is_image(named[key][1], settings, named=True):
            raise UserError(f"env.observation_key={key} is no image: {named[key][1]}.")
        return named[key][0]
    images = [name for name, (_, each) in named.items() if _is_image(each, settings)]
    if len(images) > 1:
        raise UserError(
            f"the observation holds several images: {', '.join(images)}. Name one with "
            "env.observation_key, or set env.pictures=render."
        )
    return named[images[0]][0] if images else None


def choose_reading(
    space: Space, path: Path | None, first: NDArray[Any], settings: GymnasiumSettings
) -> Reading:
    """The reading of the image at `path`, given the first that the environment showed."""
    if first.ndim not in (2, 3, 4) or first.dtype.kind not in "biuf" or not first.size:
        source = "render()" if path is None else "the observation"
        raise UserError(f"{source} is no image: it has shape {first.shape} and type {first.dtype}.")
    last = first.ndim == 2 or settings.layout == "channels_last"
    if not last and settings.layout == "auto":
        last = path is None or _channels_come_last(first.shape)
    if settings.pixel_range:
        return Reading(path, first.shape, last, (*settings.pixel_range,), clips=True)  # type: ignore[arg-type]
    own = None if path is None else dict(entries(space))[path]
    declared = _BYTES if own is None else _declared_range(own)
    if declared is None:
        raise UserError(
            f"the range of the image {own} is not known. Set env.pixel_range=[LOW,HIGH], "
            "or env.pictures=render."
        )
    if declared == _BYTES and (first.dtype == bool or _looks_like_unit(first)):
        declared = _UNIT
    elif declared == _UNIT and first.dtype == np.uint8 and first.max() > 1:
        declared = _BYTES
    return Reading(path, first.shape, last, declared, clips=False)


def _is_image(space: Space, settings: GymnasiumSettings, *, named: bool = False) -> bool:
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


def _subscripts(path: Path) -> str:
    return "".join(f"[{key!r}]" for key in path)
