"""The kinds of action. `size` is the length of one as a network takes it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from repscope.errors import UserError


@dataclass(frozen=True)
class Discrete:
    """Actions that are the integers from 0 to `size` - 1."""

    size: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.size,)

    def random(self, num_envs: int, generator: np.random.Generator) -> NDArray[np.int64]:
        """A uniformly random action for each env."""
        return generator.integers(self.size, size=num_envs)

    def executed(self, actions: ArrayLike, num_envs: int) -> NDArray[np.int64]:
        """The actions as an environment takes them, one for each env."""
        array = _with_shape(actions, (num_envs,))
        whole = array.dtype.kind in "biu" or (array == np.floor(array)).all()
        if not (whole and array.min() >= 0 and array.max() < self.size):
            raise UserError(f"actions must be integers from 0 to {self.size - 1}, not {array}.")
        return array.astype(np.int64)


@dataclass(frozen=True)
class MultiDiscrete:
    """Actions that are several choices at once, each an integer from 0 to below its own size."""

    sizes: tuple[int, ...]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    def random(self, num_envs: int, generator: np.random.Generator) -> NDArray[np.int64]:
        """A uniformly random action for each env."""
        return generator.integers(self.sizes, size=(num_envs, len(self.sizes)))

    def executed(self, actions: ArrayLike, num_envs: int) -> NDArray[np.int64]:
        """The actions as an environment takes them, one row for each env."""
        columns = zip(self.sizes, _with_shape(actions, (num_envs, len(self.sizes))).T, strict=True)
        return np.stack([Discrete(size).executed(each, num_envs) for size, each in columns], axis=1)


@dataclass(frozen=True)
class Box:
    """Actions that are vectors of `size` numbers, each within its own range."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def wide(self) -> NDArray[np.bool_]:
        """The entries whose range reaches beyond ±1, and so beyond a tanh."""
        return np.asarray(np.abs([self.low, self.high]).max(axis=0) > 1)

    @property
    def bounded(self) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite([self.low, self.high]).all(axis=0))

    @property
    def finite_ends(self) -> NDArray[np.float64]:
        """[2, size]. An end with no bound is put at ±1, or further out, to lie 1 past the other."""
        low, high = np.array([self.low, self.high])
        return np.where(
            np.isinf([low, high]), [np.minimum(-1, high - 1), np.maximum(1, low + 1)], [low, high]
        )

    def random(self, num_envs: int, generator: np.random.Generator) -> NDArray[np.float32]:
        """A uniformly random action for each env."""
        low, high = self.finite_ends
        return generator.uniform(low, high, (num_envs, self.size)).astype(np.float32)

    def executed(self, actions: ArrayLike, num_envs: int) -> NDArray[np.float32]:
        """The actions as an environment takes them: clipped to the range."""
        array = _with_shape(actions, (num_envs, self.size))
        if not np.isfinite(array).all():
            raise UserError("actions must be finite, but some are NaN or infinite.")
        low, high = self._ends
        return np.asarray(np.minimum(np.maximum(array, low), high), np.float32)

    @cached_property
    def _ends(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return np.array(self.low), np.array(self.high)


Actions = Discrete | MultiDiscrete | Box


def _with_shape(actions: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float64]:
    array = np.asarray(actions)
    if array.shape != shape:
        raise UserError(f"expected actions of shape {shape}, one an env, not shape {array.shape}.")
    return array
