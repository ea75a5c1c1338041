"""Some transitions of a rollout or a replay buffer, drawn once for all that one update does."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Protocol, TypeVar, final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.agents.graphs.tape import branch, fetched
from repscope.agents.routes import Routes
from repscope.components.observations import Tensors, for_each_entry
from repscope.components.seeding import derive_seed
from repscope.envs.actions import Actions
from repscope.networks.augmentations import on_images, random_convolution, random_shift
from repscope.networks.devices import to_device
from repscope.objectives.interface import Sequence, action_features

Numbers = NDArray[np.int64]
T = TypeVar("T")


class Store(Protocol):
    """Numbered transitions. One env's consecutive steps lie `stride` numbers apart."""

    @property
    def stride(self) -> int: ...

    def packed(self, numbers: Numbers, steps_on: int = 0) -> Tensor:
        """Packed observations: o; or with `steps_on` 1, o′; or with −1, the one before o."""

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
    routes: Routes
    padding: int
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

    @cached_property
    def states(self) -> Tensor | None:
        """What a head takes beside the latent of o, if anything."""
        return self.sampling.routes.states(self._entries)

    @cached_property
    def next_states(self) -> Tensor | None:
        return self.sampling.routes.states(self._next_entries)

    @cached_property
    def observations(self) -> Tensors:
        return self.sampling.routes.for_encoders(self._entries)

    @cached_property
    def next_observations(self) -> Tensors:
        return self.sampling.routes.for_encoders(self._next_entries)

    @cached_property
    def previous_observations(self) -> Tensors:
        return self.unpacked(self._fetch(lambda store, rows: store.packed(rows, -1)))

    @cached_property
    def previous_actions(self) -> Tensor:
        actions, first = self._fetch(lambda store, rows: store.previous_actions(rows))
        return action_features(actions, self.sampling.actions).masked_fill(first[:, None], 0)

    @cached_property
    def shifted(self) -> Tensors:
        return self.shift(self.observations, self.generator("shifted"))

    @cached_property
    def shifted_next(self) -> Tensors:
        return self.shift(self.next_observations, self.generator("shifted next"))

    @cached_property
    def convolved(self) -> Tensors:
        return self.convolve(self.observations, self.generator("convolved"))

    def shift(self, observations: Tensors, generator: torch.Generator) -> Tensors:
        return random_shift(observations, self.sampling.padding, generator)

    def convolve(self, observations: Tensors, generator: torch.Generator) -> Tensors:
        stack = self.sampling.routes.space.stack
        return on_images(
            lambda x: random_convolution(x, x.shape[1] // stack, generator), observations
        )

    def is_view(self, observations: Tensors) -> bool:
        """Whether these are one of the sample's own sets of observations."""
        return any(observations is each for each in vars(self).values())

    def distant_observations(self, generator: torch.Generator) -> Tensors:
        def get(store: Store, rows: Numbers) -> Tensor:
            return store.packed(distant(store, rows, generator), 1)

        return self.unpacked(self._fetch(get, generator))

    def sequence(self, steps: int) -> Sequence:
        found = self._fetch(partial(_sequence, steps))
        flat = self.unpacked(found.next_observations.flatten(0, 1))
        by_step = for_each_entry(lambda each: each.unflatten(0, (steps, -1)), flat)
        return found._replace(next_observations=by_step)

    def unpacked(self, packed: Tensor) -> Tensors:
        """Rows of the store, as encoders take them."""
        routes = self.sampling.routes
        return routes.for_encoders(routes.space.unpack(packed))

    @cached_property
    def _entries(self) -> Tensors:
        return self.sampling.routes.space.unpack(
            self._fetch(lambda store, rows: store.packed(rows))
        )

    @cached_property
    def _next_entries(self) -> Tensors:
        packed = self._fetch(lambda store, rows: store.packed(rows, 1))
        return self.sampling.routes.space.unpack(packed)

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
        each.view(steps, -1, *each.shape[1:]) for each in (*parts, store.packed(numbers, 1))
    )
    valid = to_device(torch.from_numpy(ahead <= after), images.device)
    return Sequence(actions, rewards, images, valid)
