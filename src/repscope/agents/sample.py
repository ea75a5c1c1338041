"""Some transitions of a rollout or a replay buffer, drawn once for all that one update does."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Protocol, TypeVar, final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.agents.graphs.tape import branch, fetched
from repscope.components.seeding import derive_seed
from repscope.envs.actions import Actions
from repscope.networks.augmentations import random_convolution, random_shift
from repscope.networks.devices import to_device
from repscope.objectives.interface import Sequence, action_features

Numbers = NDArray[np.int64]
T = TypeVar("T")


class Store(Protocol):
    """Numbered transitions. One env's consecutive steps lie `stride` numbers apart."""

    @property
    def stride(self) -> int: ...

    def images(self, numbers: Numbers, steps_on: int = 0) -> Tensor:
        """o; or with `steps_on` 1, o′; or with −1, the observation before o."""

    def column(self, name: str, numbers: Numbers) -> Tensor:
        """Such as `actions`, `rewards` or `terminated`."""

    def previous_actions(self, numbers: Numbers) -> tuple[Tensor, Tensor]:
        """The actions a step earlier; and where there is none, as the episode has just begun."""

    def room(self, numbers: Numbers) -> tuple[Numbers, Numbers]:
        """How many transitions of each one's episode are held before it, and how many after."""

    def draw(self, count: int, generator: torch.Generator) -> Numbers:
        """Uniformly, and with replacement."""


class Draw(NamedTuple):
    """The rows of one update. All of its data follows from these and the random streams."""

    store: Store
    rows: Numbers
    number: int


class Sampling(NamedTuple):
    """What all of one agent's samples have in common."""

    actions: Actions
    frame_channels: int
    padding: int
    has_states: bool
    seed: int


@final
class Sample:
    """Each part is fetched when first asked for. An agent sets the views that it has drawn."""

    def __init__(self, draw: Draw, sampling: Sampling, span: slice = slice(None)) -> None:
        self.draw, self.sampling, self._span = draw, sampling, span
        self.rows = draw.rows[span]
        self._columns: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._columns:
            self._columns[name] = self._fetch(lambda store, rows: store.column(name, rows))
        return self._columns[name]

    def every(self, interval: int) -> bool:
        """Whether this update's number is a multiple of the interval."""
        return branch(self.draw, lambda draw: draw.number % interval == 0)

    def generator(self, part: str) -> torch.Generator:
        """A stream for one part of this update alone, so that asking for it disturbs nothing."""
        generator, seed = torch.Generator(), self.sampling.seed
        return fetched(
            self.draw, lambda draw: generator.manual_seed(derive_seed(seed, part, draw.number))
        )

    @property
    def states(self) -> Tensor | None:
        return self["states"] if self.sampling.has_states else None

    @property
    def next_states(self) -> Tensor | None:
        return self["next_states"] if self.sampling.has_states else None

    @cached_property
    def observations(self) -> Tensor:
        return self._fetch(lambda store, rows: store.images(rows))

    @cached_property
    def next_observations(self) -> Tensor:
        return self._fetch(lambda store, rows: store.images(rows, 1))

    @cached_property
    def previous_observations(self) -> Tensor:
        return self._fetch(lambda store, rows: store.images(rows, -1))

    @cached_property
    def previous_actions(self) -> Tensor:
        actions, first = self._fetch(lambda store, rows: store.previous_actions(rows))
        return action_features(actions, self.sampling.actions).masked_fill(first[:, None], 0)

    @cached_property
    def shifted(self) -> Tensor:
        return self.shift(self.observations, self.generator("shifted"))

    @cached_property
    def shifted_next(self) -> Tensor:
        return self.shift(self.next_observations, self.generator("shifted next"))

    @cached_property
    def convolved(self) -> Tensor:
        channels = self.sampling.frame_channels
        return random_convolution(self.observations, channels, self.generator("convolved"))

    def shift(self, images: Tensor, generator: torch.Generator) -> Tensor:
        return random_shift(images, self.sampling.padding, generator)

    def is_view(self, images: Tensor) -> bool:
        """Whether these are one of the sample's own sets of images."""
        return any(images is each for each in vars(self).values())

    def distant_observations(self, generator: torch.Generator) -> Tensor:
        return self._fetch(
            lambda store, rows: store.images(distant(store, rows, generator), 1), generator
        )

    def sequence(self, steps: int) -> Sequence:
        return self._fetch(partial(_sequence, steps))

    def _fetch(self, get: Callable[[Store, Numbers], T], *generators: torch.Generator) -> T:
        span = self._span
        return fetched(self.draw, lambda draw: get(draw.store, draw.rows[span]), *generators)


def distant(store: Store, rows: Numbers, generator: torch.Generator) -> Numbers:
    """For each row, one of its episode that is more than a step away; failing that, any."""
    before, after = ((each - 1).clip(0) for each in store.room(rows))
    draws = torch.rand(len(rows), generator=generator, dtype=torch.float64).numpy()
    place = (draws * (before + after)).astype(np.int64)
    found = rows + store.stride * (place - before + np.where(place < before, -1, 2))
    return np.where(before + after > 0, found, store.draw(len(rows), generator))


def _sequence(steps: int, store: Store, rows: Numbers) -> Sequence:
    after, ahead = store.room(rows)[1], np.arange(steps)[:, None]
    numbers = (rows + store.stride * np.minimum(ahead, after)).ravel()
    parts = store.column("actions", numbers), store.column("rewards", numbers)
    actions, rewards, images = (
        each.view(steps, -1, *each.shape[1:]) for each in (*parts, store.images(numbers, 1))
    )
    valid = to_device(torch.from_numpy(ahead <= after), images.device)
    return Sequence(actions, rewards, images, valid)
