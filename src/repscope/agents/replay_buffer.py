"""The replay buffer. It stores each frame once, and builds stacks as they are sampled.

Transitions are numbered from 0, one from each env in turn. Number i lies in slot i mod the ring's
size, with the newest frame of its o′. An episode's first frame is the result of no transition, so
it is kept apart.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.agents.blocks import Block, storage_device
from repscope.agents.sample import Numbers
from repscope.components.state import State
from repscope.envs.contract import Spaces
from repscope.networks.devices import rows_of, to_device

_BLOCK_ROWS = 500


@dataclass
class _Episode:
    first_frame: Tensor
    last: int
    """The number of its last transition so far."""


class ReplayBuffer:
    """The newest `capacity` transitions of some envs. Its lookups all run on the CPU."""

    def __init__(
        self, capacity: int, spaces: Spaces, device: torch.device, num_envs: int = 1
    ) -> None:
        channels, height, width = spaces.shape
        self.frame_channels, self.stride = spaces.frame_channels, num_envs
        self.count = 0
        """Of all transitions ever added."""
        self._capacity, self._stack = capacity, channels // spaces.frame_channels
        self._size = capacity + (self._stack + 1) * num_envs  # the oldest ones' past is kept too
        frames = (self._size, spaces.frame_channels, height, width)
        self._device, self._storage = device, storage_device(int(np.prod(frames)), device)
        self._columns = {"frames": torch.empty(frames, dtype=torch.uint8, device=self._storage)}
        self._starts = np.zeros(self._size, np.int64)
        """The number of the first transition of each one's episode, which names that episode."""
        self._episodes: dict[int, _Episode] = {}
        self._block_names: dict[int, str] = {}

    @property
    def oldest(self) -> int:
        """The first number that can still be sampled."""
        return max(0, self.count - self._capacity)

    def add(self, o: Tensor, o_next: Tensor, first: NDArray[np.bool_], **columns: Tensor) -> None:
        """Add a transition of each env. Unless it is its episode's `first`, it follows its last."""
        numbers, newest = self.count + np.arange(self.stride), slice(-self.frame_channels, None)
        starts = np.where(first, numbers, self._starts[(numbers - self.stride) % self._size])
        for env_id, (number, start) in enumerate(
            zip(numbers.tolist(), starts.tolist(), strict=True)
        ):
            if number == start:
                self._episodes[start] = _Episode(o[env_id, newest].to(self._storage, copy=True), 0)
            self._episodes[start].last = number
        slots = to_device(torch.from_numpy(numbers % self._size), self._storage)
        for name, rows in ({"frames": o_next[:, newest]} | columns).items():
            self._column(name, rows).index_copy_(0, slots, to_device(rows, self._storage))
        self._starts[numbers % self._size] = starts
        was_oldest, self.count = self.oldest, self.count + self.stride
        for number in range(was_oldest, self.oldest):
            start = int(self._starts[number % self._size])
            if self._episodes[start].last == number:
                del self._episodes[start]

    def draw(self, count: int, generator: torch.Generator) -> Numbers:
        return torch.randint(self.oldest, self.count, (count,), generator=generator).numpy()

    def spread(self, count: int) -> Tensor:
        """Up to so many observations, evenly spaced."""
        held = self.count - self.oldest
        return self.images(np.linspace(self.oldest, self.count - 1, min(count, held), dtype=int))

    def room(self, numbers: Numbers) -> tuple[Numbers, Numbers]:
        starts = self._starts[numbers % self._size]
        lasts = np.array([self._episodes[start].last for start in starts.tolist()])
        return (numbers - starts.clip(self.oldest)) // self.stride, (lasts - numbers) // self.stride

    def column(self, name: str, numbers: Numbers) -> Tensor:
        return to_device(self._rows(name, numbers), self._device)

    def previous_actions(self, numbers: Numbers) -> tuple[Tensor, Tensor]:
        first = torch.from_numpy(numbers == self._starts[numbers % self._size])
        return self.column("actions", numbers - self.stride), to_device(first, self._device)

    def images(self, numbers: Numbers, steps_on: int = 0) -> Tensor:
        sources = numbers[:, None] + self.stride * np.arange(steps_on - self._stack, steps_on)
        starts = self._starts[numbers % self._size].repeat(self._stack)
        frames = self._rows("frames", sources.ravel())
        early = np.flatnonzero(sources.ravel() < starts)
        if len(early):
            firsts = [self._episodes[start].first_frame for start in starts[early].tolist()]
            frames.index_copy_(
                0, to_device(torch.from_numpy(early), self._storage), torch.stack(firsts)
            )
        return to_device(frames.view(len(numbers), -1, *frames.shape[2:]), self._device)

    def state_dict(self) -> State:
        """Runs of slots. A full one keeps its name, so a checkpoint does not write it again."""
        kept, blocks, names = max(0, self.count - self._size), [], {}
        for begin in range(kept - kept % _BLOCK_ROWS, self.count, _BLOCK_ROWS):
            block = Block(self._run(max(begin, kept), min(begin + _BLOCK_ROWS, self.count)))
            if begin + _BLOCK_ROWS <= self.count:
                names[begin] = self._block_names.get(begin, block.name)
            blocks.append(Block(block.data, names.get(begin, block.name)))
        self._block_names = names
        return {"count": self.count, "blocks": blocks, "names": dict(names)}

    def load_state_dict(self, state: State) -> None:
        self.count, self._block_names, self._episodes = state["count"], dict(state["names"]), {}
        for block in state["blocks"]:
            for piece in block.data["pieces"]:
                slot, starts = piece["begin"] % self._size, piece["starts"]
                self._starts[slot : slot + len(starts)] = starts
                for name in sorted(piece.keys() - {"begin", "starts"}):
                    self._column(name, piece[name])[slot : slot + len(starts)] = piece[name]
            for start, frame in block.data["first_frames"].items():
                self._episodes[start] = _Episode(frame.to(self._storage, copy=True), -1)
        for number in range(self.oldest, self.count):
            self._episodes[int(self._starts[number % self._size])].last = number
        self._episodes = {start: each for start, each in self._episodes.items() if each.last >= 0}

    def _column(self, name: str, rows: Tensor) -> Tensor:
        """It takes its shape and type from the first rows that it is given."""
        if name not in self._columns:
            self._columns[name] = rows.new_zeros(self._size, *rows.shape[1:], device=self._storage)
        return self._columns[name]

    def _rows(self, name: str, numbers: Numbers) -> Tensor:
        return rows_of(self._columns[name], torch.from_numpy(numbers % self._size))

    def _run(self, begin: int, stop: int) -> State:
        """Views of some transitions, in two pieces if the ring wraps among them."""
        wrap, pieces, starts = min(stop, begin - begin % self._size + self._size), [], set()
        for first, last in ((begin, wrap), (wrap, stop)):
            slots = slice(first % self._size, first % self._size + last - first)
            columns = {name: column[slots] for name, column in self._columns.items()}
            pieces.append({"begin": first, "starts": self._starts[slots], **columns})
            starts.update(self._starts[slots].tolist())
        live = sorted(starts & self._episodes.keys())
        return {"pieces": pieces, "first_frames": {s: self._episodes[s].first_frame for s in live}}
