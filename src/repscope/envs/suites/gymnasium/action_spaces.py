"""A Gymnasium action space as one of repscope's kinds of action, and the way back."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from repscope.envs.actions import Actions, Box, Discrete, MultiDiscrete
from repscope.envs.suites.gymnasium.images import Space
from repscope.envs.suites.gymnasium.observations import entries
from repscope.envs.suites.gymnasium.settings import GymnasiumSettings
from repscope.errors import UserError

_CHOICES = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
_NO_BOUND = {"f": 1e30, "i": 2**31 - 1, "u": 2**31 - 1, "b": 2}
"""A bound this far out is a type's largest number, written to mean that there is none."""
_FEWEST_STEPS = 256  # of float32, across a range


class ActionMap:
    """The entries of a Dict or a Tuple are laid side by side, in the space's own order."""

    def __init__(self, space: Space, settings: GymnasiumSettings) -> None:
        self._space = space
        self._parts = [part for _, part in entries(space)]
        self.actions: Actions
        if isinstance(space, spaces.Discrete):
            self.actions = Discrete(int(space.n))
        elif all(isinstance(part, _CHOICES) for part in self._parts):
            sizes = np.concatenate([_choices(part)[1] for part in self._parts])
            self.actions = MultiDiscrete(tuple(sizes.tolist()))
        elif all(isinstance(part, spaces.Box) for part in self._parts):
            self._boxes = [_BoxMap(part, settings) for part in self._parts]  # type: ignore[arg-type]
            low, high = np.concatenate([box.ends for box in self._boxes], axis=1).tolist()
            self.actions = Box(tuple(low), tuple(high))
        else:
            raise UserError(
                "its actions must be all discrete (Discrete, MultiDiscrete, MultiBinary) or all "
                f"continuous (Box), not {space}."
            )

    def native(self, action: NDArray[Any]) -> Any:
        """One environment's action, as its own space has it."""
        if isinstance(self._space, spaces.Discrete):  # the usual spaces take a shorter way
            return int(self._space.start + action)
        if isinstance(self._space, spaces.Box):
            return self._boxes[0].native(action)
        sizes = [math.prod(part.shape or ()) for part in self._parts]
        pieces = np.split(action.ravel(), np.cumsum(sizes)[:-1])
        if isinstance(self.actions, Box):
            return _assembled(self._space, map(_BoxMap.native, self._boxes, pieces))
        return _assembled(self._space, map(_chosen, self._parts, pieces))


class _BoxMap:
    """Whole numbers are cells of equal width, so that each is as easily reached as any other."""

    def __init__(self, space: spaces.Box, settings: GymnasiumSettings) -> None:
        self._space, dtype = space, np.dtype(space.dtype)
        own = np.array([space.low.ravel(), space.high.ravel()], np.float64)
        declared = np.array([space.bounded_below.ravel(), space.bounded_above.ravel()])
        bounded = declared & (np.abs(own) < _NO_BOUND[dtype.kind])
        own = np.where(bounded, own, [[-np.inf], [np.inf]])
        self._whole = dtype.kind != "f"
        rescaled = bounded.all(axis=0) & settings.rescale_actions
        self.ends = np.where(rescaled, [[-1], [1]], own)
        low, high = np.where(rescaled, own, [[-1], [1]])
        self._centre = low / 2 + high / 2
        margin = np.where(rescaled & self._whole, 0.5, 0)  # the outer halves of the end cells
        self._half = high / 2 - low / 2 + margin
        kept = self.ends[:, bounded.all(axis=0)]
        step = np.spacing(np.abs(kept).max(axis=0).astype(np.float32))
        width = kept[1] - kept[0]
        if dtype != np.float32 and ((width > 0) & (width < _FEWEST_STEPS * step)).any():
            raise UserError(
                f"its actions, {space}, lie too far from 0 for a policy's float32 to tell them "
                "apart. Set env.rescale_actions=true."
            )

    def native(self, action: NDArray[Any]) -> NDArray[Any]:
        space, values = self._space, self._centre + self._half * action
        values = (np.floor(values + 0.5) if self._whole else values).reshape(space.shape)
        return np.asarray(np.minimum(np.maximum(values, space.low), space.high), space.dtype)


def _choices(space: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each choice's first value, and how many it has."""
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(1, np.int64), np.full(math.prod(space.shape), 2)
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(space.start), np.ravel(sizes)


def _chosen(space: Any, indices: NDArray[np.int64]) -> Any:
    values = _choices(space)[0] + indices
    if isinstance(space, spaces.Discrete):
        return int(values[0])
    return values.reshape(space.shape).astype(space.dtype)


def _assembled(space: Space, parts: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assembled(each, parts) for key, each in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assembled(each, parts) for each in space)
    return next(parts)
