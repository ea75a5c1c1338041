"""How a Gymnasium observation becomes repscope's: which entries are kept, and what each is.

By default every entry is kept. The entries of a Tuple are named 0, 1 and so on, and nested names
are joined by dots.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, final

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from repscope.components.observations import ONLY, Entry, Image, Labels, Numbers
from repscope.components.settings import listed
from repscope.envs.suites.gymnasium.images import Space, choose_reading, is_image
from repscope.envs.suites.gymnasium.settings import GymnasiumSettings
from repscope.errors import UserError, unknown

Path = tuple[str | int, ...]
"""The way to one entry of nested Dict and Tuple spaces."""

_NUMERIC = spaces.Box | spaces.Discrete | spaces.MultiBinary | spaces.MultiDiscrete


class Part(NamedTuple):
    """An entry of Gymnasium's observation."""

    path: Path
    space: Space

    def of(self, observation: Any) -> Any:
        try:
            return reduce(getitem, self.path, observation)
        except (LookupError, TypeError, ValueError) as error:
            raise UserError("an observation does not fit its observation_space.") from error


class Selection(NamedTuple):
    """What the keys take from an observation, by the names that the agent will see."""

    images: dict[str, Part | None]
    """None stands for a frame from `render()`."""
    others: dict[str, Part]
    order: list[str]
    as_bytes: bool = False
    state: list[Part] | None = None
    """With `env.state`, the entries that are joined into one vector."""


def entries(space: Space, path: Path = ()) -> Iterator[Part]:
    """The spaces inside Dict and Tuple spaces, at any depth. Any other is its own one entry."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from entries(part, (*path, key))
    else:
        yield Part(path, space)


def select(space: Space, settings: GymnasiumSettings) -> Selection:
    """Everything, unless the keys ask for some entries or for one image."""
    parts = {".".join(map(str, part.path)): part for part in entries(space)}
    if len(parts) < len(list(entries(space))):
        raise UserError("two entries of its observation have the same dotted name. Rename one.")
    keys = listed(str(settings.observation_key))
    for key in (key for key in keys if key not in parts):
        raise unknown("env.observation_key", key, parts)
    if settings.state_keys != "" and not settings.wants_one_image:
        _state_parts(parts, None, settings)  # so that a slip in a name is told first
        raise UserError(
            "env.state_keys needs agent.state_vector. Did you mean env.observation_key?"
        )
    one_image = len(keys) == 1 and is_image(parts[keys[0]].space, settings, named=True)
    if settings.wants_one_image or one_image:
        image = find_image(parts, settings)
        if not settings.state:
            return Selection({ONLY: image}, {}, [ONLY], as_bytes=True)
        state = _state_parts(parts, image, settings)
        return Selection({"image": image}, {}, ["image"], as_bytes=True, state=state)

    kept = {ONLY: parts[keys[0]]} if len(keys) == 1 else {key: parts[key] for key in keys or parts}
    for name, part in kept.items():
        if not isinstance(part.space, _NUMERIC):
            usable = ",".join(k for k, each in parts.items() if isinstance(each.space, _NUMERIC))
            fix = f"set env.observation_key={usable}" if usable else "turn it into numbers"
            raise UserError(
                f"its observation {name}".rstrip() + f" is a {type(part.space).__name__} space, "
                f"which no network here can read. To do without it, {fix}."
            )
    images = {name: part for name, part in kept.items() if is_image(part.space, settings)}
    others = {name: part for name, part in kept.items() if name not in images}
    return Selection(dict(images), others, list(kept))


def find_image(parts: dict[str, Part], settings: GymnasiumSettings) -> Part | None:
    """The observation's one image, or None if frames are to be rendered."""
    if settings.pictures == "render":
        return None
    key = str(settings.observation_key)
    if key:
        if key not in parts or not is_image(parts[key].space, settings, named=True):
            raise UserError(f"env.observation_key={key} must name one image here.")
        return parts[key]
    images = [name for name, part in parts.items() if is_image(part.space, settings)]
    if len(images) > 1:
        raise UserError(
            f"the observation holds several images: {', '.join(images)}. Name one with "
            "env.observation_key, or set env.pictures=render."
        )
    if not images:
        raise UserError("its observation holds no image. To draw one, set env.pictures=render.")
    return parts[images[0]]


@final
class Reader:
    """Turns each observation into arrays by name. It is made from the first that was shown."""

    def __init__(
        self,
        selection: Selection,
        first: Any,
        render: Callable[[], Any],
        settings: GymnasiumSettings,
    ) -> None:
        self._selection = selection
        self.images = {
            name: choose_reading(
                part.space if part else None,
                part.of(first) if part else render(),
                settings,
                as_bytes=selection.as_bytes,
            )
            for name, part in selection.images.items()
        }

    def read(self, observation: Any, render: Callable[[], Any]) -> dict[str, NDArray[Any]]:
        selection, found = self._selection, {}
        for name in selection.order:
            if name in selection.others:
                found[name] = _checked(selection.others[name], observation)
            else:
                part = selection.images[name]
                found[name] = self.images[name](part.of(observation) if part else render())
        if selection.state:
            flat: Any = [spaces.flatten(p.space, _checked(p, observation)) for p in selection.state]
            found["state"] = np.concatenate(flat).astype(np.float32)
        return found

    def describe(self, name: str, shape: Any) -> Entry:
        """What an entry is, given the shape that `read` gave it."""
        if name in self.images:
            reading = self.images[name]
            return Image(shape, shape[0], None if reading.as_bytes else reading.range)
        part = self._selection.others.get(name)
        if part is None or isinstance(part.space, spaces.Box):
            return Numbers(shape)
        return Labels(shape, _choices(part.space))


def _state_parts(
    parts: dict[str, Part], image: Part | None, settings: GymnasiumSettings
) -> list[Part]:
    known = {
        name: part
        for name, part in parts.items()
        if part is not image
        and isinstance(part.space, _NUMERIC)
        and len(part.space.shape or ()) < 3
    }
    keys = listed(str(settings.state_keys))
    for key in (key for key in keys if key not in known):
        raise unknown("entry of env.state_keys,", key, known)
    if not known:
        raise UserError("its observation holds nothing but its image, so it has no state vector.")
    return [known[key] for key in keys or known]


def _checked(part: Part, observation: Any) -> NDArray[Any]:
    """A copy of an entry that is no image: float32 for a Box, and otherwise int64."""
    space, given = part.space, part.of(observation)
    is_box = isinstance(space, spaces.Box)
    try:
        values = np.array(given, np.float32 if is_box else None)
    except (TypeError, ValueError) as error:
        raise _misfit(part, f"does not fit its observation_space: {error}") from error
    if values.shape != space.shape:
        raise _misfit(part, f"has shape {values.shape}, and its space has {space.shape}.")
    if is_box:
        return values if values.ndim else values[None]
    if values.dtype.kind not in "biu" or not space.contains(values.astype(space.dtype)):
        raise _misfit(part, f"is {values}, which is not in {space}.")
    return values.astype(np.int64)


def _misfit(part: Part, fault: str) -> UserError:
    name = ".".join(map(str, part.path))
    return UserError(
        f"the entry {name} of an observation {fault}" if name else f"an observation {fault}"
    )


def _choices(space: Any) -> tuple[range, ...] | None:
    if isinstance(space, spaces.MultiBinary):
        return None
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    starts = np.ravel(space.start).tolist()
    return tuple(range(start, start + count) for start, count in zip(starts, counts, strict=True))
