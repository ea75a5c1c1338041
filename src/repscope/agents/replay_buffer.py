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
from repscope.components.observations import ObservationSpace
from repscope.components.state import State
from repscope.networks.devices import rows_of, to_device

_BLOCK_ROWS, _VECTOR_BLOCK_ROWS = 500, 20_000


@dataclass
class _Episode:
    first_frame: Tensor
    last: int
    """The number of its last transition so far."""


class ReplayBuffer:
    """The newest `capacity` transitions of some envs. Its lookups all run on the CPU."""

    def __init__(
        self, capacity: int, space: ObservationSpace, device: torch.device, num_envs: int = 1
    ) -> None:
        self._space, self.stride = space, num_envs
        self.count = 0
        """Of all transitions ever added."""
        self._capacity, self._stack = capacity, space.stack
        self._size = capacity + (self._stack + 1) * num_envs  # the oldest ones' past is kept too
        self._block_rows = _BLOCK_ROWS if space.images else _VECTOR_BLOCK_ROWS
        self._device = device
        self._storage = storage_device(self._size * space.newest_frame.row_bytes, device)
        self._columns: dict[str, Tensor] = {}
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
        numbers, newest = self.count + np.arange(self.stride), self._space.newest
        starts = np.where(first, numbers, self._starts[(numbers - self.stride) % self._size])
        for env_id, (number, start) in enumerate(
            zip(numbers.tolist(), starts.tolist(), strict=True)
        ):
            if number == start:
                self._episodes[start] = _Episode(newest(o)[env_id].to(self._storage, copy=True), 0)
            self._episodes[start].last = number
        slots = to_device(torch.from_numpy(numbers % self._size), self._storage)
        for name, rows in ({"frames": newest(o_next)} | columns).items():
            self._column(name, rows).index_copy_(0, slots, to_device(rows, self._storage))
        self._starts[numbers % self._size] = starts
        was_oldest, self.count = self.oldest, self.count + self.stride
        for number in range(was_oldest, self.oldest):
            start = int(self._starts[number % self._size])
            if self._episodes[start].last == number:
                del self._episodes[start]

    def draw(self, count: int, generator: torch.Generator) -> Numbers:
        return torch.randint(self.oldest, self.count, (count,), generator=generator).numpy()

    def room(self, numbers: Numbers) -> tuple[Numbers, Numbers]:
        starts = self._starts[numbers % self._size]
        lasts = np.array([self._episodes[start].last for start in starts.tolist()])
        return (numbers - starts.clip(self.oldest)) // self.stride, (lasts - numbers) // self.stride

    def column(self, name: str, numbers: Numbers) -> Tensor:
        return to_device(self._rows(name, numbers), self._device)

    def previous_actions(self, numbers: Numbers) -> tuple[Tensor, Tensor]:
        first = torch.from_numpy(numbers == self._starts[numbers % self._size])
        return self.column("actions", numbers - self.stride), to_device(first, self._device)

    def packed(self, numbers: Numbers, steps_on: int = 0) -> Tensor:
        sources = numbers[:, None] + self.stride * np.arange(steps_on - self._stack, steps_on)
        starts = self._starts[numbers % self._size].repeat(self._stack)
        frames = self._rows("frames", sources.ravel())
        early = np.flatnonzero(sources.ravel() < starts)
        if len(early):
            firsts = [self._episodes[start].first_frame for start in starts[early].tolist()]
            frames.index_copy_(
                0, to_device(torch.from_numpy(early), self._storage), torch.stack(firsts)
            )
        return to_device(
            self._space.stacked(torch.unflatten(frames, 0, (-1, self._stack))), self._device
        )

    def state_dict(self) -> State:
        """Runs of slots. A full one keeps its name, so a checkpoint does not write it again."""
        kept, blocks, names = max(0, self.count - self._size), [], {}
        rows = self._block_rows
        for begin in range(kept - kept % rows, self.count, rows):
            block = Block(self._run(max(begin, kept), min(begin + rows, self.count)))
            if begin + rows <= self.count:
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
                if start not in self._episodes:
                    self._episodes[start] = _Episode(frame.to(self._storage, copy=True), -1)
        for number in range(self.oldest, self.count):
            self._episodes[int(self._starts[number % self._size])].last = number
        self._episodes = {start: each for start, each in self._episodes.items() if each.last >= 0}

    def _column(self, name: str, rows: Tensor) -> Tensor:
        """It takes its shape and type from the first rows that it is given."""
        if name not in self._columns:
            # Frames take memory only as they are written, since none is used before it has been.
            new = rows.new_empty if name == "frames" else rows.new_zeros
            self._columns[name] = new((self._size, *rows.shape[1:]), device=self._storage)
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
