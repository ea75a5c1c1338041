"""What an observation is: an array, or a flat dictionary of arrays, with the batch first.

Environments, agents and measurement all speak of observations through an `ObservationSpace`. An
agent's buffers keep each observation as one row of one tensor, which `pack` makes.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

T = TypeVar("T")
Observations = NDArray[Any] | dict[str, NDArray[Any]]
"""As an environment gives them."""
Tensors = Tensor | dict[str, Tensor]
"""As a network takes them."""

ONLY = ""
"""The name of the one entry of an observation that is no dictionary."""


@dataclass(frozen=True)
class Image:
    """Pixels, [channels, height, width]. Several frames may be stacked, oldest first."""

    shape: tuple[int, int, int]
    frame_channels: int = 3
    range: tuple[float, float] | None = None
    """Black and white, if it comes as floats. Otherwise it comes as bytes, from 0 to 255."""

    def as_bytes(self, pixels: Tensor) -> Tensor:
        """From the environment's units to the scale 0 to 255, which built-in encoders take."""
        if self.range is None:
            return pixels
        low, high = self.range
        scaled = 255 * ((pixels - low) / (high - low)).clamp(0, 1)
        return scaled if scaled.requires_grad else scaled.round().to(torch.uint8)

    def in_own_units(self, pixels: Tensor) -> Tensor:
        """The way back."""
        if self.range is None:
            return pixels
        low, high = self.range
        return low + pixels * ((high - low) / 255)


@dataclass(frozen=True)
class Numbers:
    """Real numbers, in the environment's units."""

    shape: tuple[int, ...]


@dataclass(frozen=True)
class Labels:
    """Integers that each name one of a few choices."""

    shape: tuple[int, ...]
    choices: tuple[range, ...] | None = None
    """The values that each may take. None for bits, which need not be made one-hot."""


Entry = Image | Numbers | Labels
_STORED_AS = {Image: torch.uint8, Numbers: torch.float32, Labels: torch.int64}


@dataclass(frozen=True)
class ObservationSpace:
    """The entries of an observation, by name."""

    entries: Mapping[str, Entry]

    @classmethod
    def of(cls, entry: Entry) -> Self:
        """That of an observation that is one array."""
        return cls({ONLY: entry})

    def __str__(self) -> str:
        shapes = {k: " × ".join(map(str, v.shape)) or "1" for k, v in self.entries.items()}
        kinds = {k: type(v).__name__.lower() for k, v in self.entries.items()}
        kinds |= {k: kinds[k].removesuffix("s") for k in shapes if shapes[k] == "1"}
        parts = {
            k: f"a {shapes[k]} image" if k in self.images else f"{shapes[k]} {kinds[k]}"
            for k in shapes
        }
        return parts.get(ONLY) or ", ".join(f"{name} ({part})" for name, part in parts.items())

    @cached_property
    def images(self) -> dict[str, Image]:
        return {name: each for name, each in self.entries.items() if isinstance(each, Image)}

    @property
    def image(self) -> Image | None:
        """The observation, if it is one image and nothing else."""
        return self.images.get(ONLY)

    @property
    def frame_channels(self) -> int:
        """Of one frame of its first image; or 0, if it has none."""
        return next((each.frame_channels for each in self.images.values()), 0)

    @property
    def stack(self) -> int:
        """How many frames each of its images holds."""
        return next((each.shape[0] // each.frame_channels for each in self.images.values()), 1)

    @property
    def pixels(self) -> int:
        """In one frame of all its images."""
        return sum(math.prod(each.shape[1:]) for each in self.images.values())

    @property
    def row_bytes(self) -> int:
        """Of one packed observation."""
        return sum(self._entry_bytes)

    @property
    def newest_frame(self) -> "ObservationSpace":
        """This space, with one frame in each image."""
        frames = {
            name: replace(image, shape=(image.frame_channels, *image.shape[1:]))
            for name, image in self.images.items()
        }
        return ObservationSpace({**self.entries, **frames})

    def only(self, names: Iterable[str]) -> "ObservationSpace":
        return ObservationSpace({name: self.entries[name] for name in names})

    def without(self, names: Iterable[str]) -> "ObservationSpace":
        return self.only(name for name in self.entries if name not in set(names))

    def for_agent(self, observations: Any) -> Tensors:
        """An environment's observations as tensors, with every image on the scale 0 to 255."""
        tensors = {name: torch.as_tensor(each) for name, each in named(observations).items()}
        for name in tensors.keys() & self.images.keys():
            tensors[name] = self.images[name].as_bytes(tensors[name])
        return unnamed(tensors)

    def pack(self, observations: Any) -> Tensor:
        """An environment's observations as one tensor. A dictionary's entries become bytes."""
        if isinstance(observations, np.ndarray) and not self.images:
            return torch.from_numpy(observations)
        tensors = named(self.for_agent(observations))
        if ONLY in tensors:
            return tensors[ONLY]
        typed = [tensors[name].to(_STORED_AS[type(each)]) for name, each in self.entries.items()]
        flat = [_own_copy(each).view(torch.uint8) for each in typed]
        sizes = zip(flat, self._entry_bytes, strict=True)
        return torch.cat([each.view(len(typed[0]), size) for each, size in sizes], dim=1)

    def unpack(self, rows: Tensor) -> Tensors:
        """Packed rows, as `for_agent` would have given them."""
        if ONLY in self.entries:
            return rows
        parts, tensors = torch.split(rows, self._entry_bytes, dim=1), {}
        for (name, entry), part in zip(self.entries.items(), parts, strict=True):
            tensors[name] = (
                _own_copy(part).view(_STORED_AS[type(entry)]).view(len(rows), *entry.shape)
            )
        return tensors

    def newest(self, rows: Tensor) -> Tensor:
        """Packed rows, cut down to `newest_frame`."""
        if self.stack == 1:
            return rows
        if self.image:
            return rows[:, -self.frame_channels :]
        parts = zip(
            torch.split(rows, self._entry_bytes, 1), self.newest_frame._entry_bytes, strict=True
        )
        return torch.cat([part[:, -size:] for part, size in parts], dim=1)

    def stacked(self, frames: Tensor) -> Tensor:
        """Packed rows, from their `newest` over the last few steps, [rows, stack, ...]."""
        if self.stack == 1:
            return frames[:, 0]
        if self.image:
            return frames.flatten(1, 2)
        parts = zip(
            self.entries, torch.split(frames, self.newest_frame._entry_bytes, 2), strict=True
        )
        kept = [part.flatten(1) if name in self.images else part[:, -1] for name, part in parts]
        return torch.cat(kept, dim=1)

    @cached_property
    def _entry_bytes(self) -> list[int]:
        entries = self.entries.values()
        return [math.prod(each.shape) * _STORED_AS[type(each)].itemsize for each in entries]


def _own_copy(tensor: Tensor) -> Tensor:
    """Flat and in new memory, as bytes can be read as another type only if they are aligned."""
    return tensor.flatten().clone(memory_format=torch.contiguous_format)


def named(observations: T | dict[str, T]) -> dict[str, T]:
    """Observations as a dictionary, whether or not they are one."""
    return dict(observations) if isinstance(observations, dict) else {ONLY: observations}


def unnamed(entries: dict[str, T]) -> T | dict[str, T]:
    """The way back."""
    return entries.get(ONLY, entries)


def for_each_entry(function: Callable[..., Any], *observations: Any) -> Any:
    """A function of one or more arrays, applied to observations entry by entry."""
    first = observations[0]
    if not isinstance(first, dict):
        return function(*observations)
    return {name: function(*(each[name] for each in observations)) for name in first}


def rows_at(observations: T, rows: Any) -> T:
    """`observations[rows]`, for each entry."""
    chosen: T = for_each_entry(lambda entry: entry[rows], observations)
    return chosen


def row_count(observations: Any) -> int:
    """How many observations a batch holds."""
    return len(next(iter(named(observations).values())))
