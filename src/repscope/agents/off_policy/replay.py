"""The replay buffer. It stores each frame once, and builds stacks as they are sampled.

Transitions are numbered from 0, and number i lies in slot i mod the ring's size, with the newest
frame of its o′. An episode's first frame is the result of no transition, so it is kept apart.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.agents.blocks import Block, storage_device
from repscope.envs.contract import Spaces
from repscope.networks.devices import rows_of, to_device
from repscope.state import State

Numbers = NDArray[np.int64]
_BLOCK_ROWS = 500


@dataclass
class _Episode:
    first_frame: Tensor
    stop: int
    """The number after that of its last transition so far."""


class ReplayBuffer:
    """The newest `capacity` transitions of one env. Its lookups all run on the CPU."""

    def __init__(self, capacity: int, spaces: Spaces, device: torch.device) -> None:
        channels, height, width = spaces.shape
        self.frame_channels = spaces.frame_channels
        self.count = 0
        """Of all transitions ever added."""
        self._capacity, self._stack = capacity, channels // spaces.frame_channels
        self._size = capacity + self._stack + 1  # the oldest one's past is kept too
        frames = (self._size, spaces.frame_channels, height, width)
        self._device, self._storage = device, storage_device(int(np.prod(frames)), device)
        self._columns = {
            "frames": torch.empty(frames, dtype=torch.uint8, device=self._storage),
            "actions": torch.zeros(self._size, spaces.actions.size, device=self._storage),
            "rewards": torch.zeros(self._size, device=self._storage),
            "terminated": torch.zeros(self._size, dtype=torch.bool, device=self._storage),
        }
        self._starts = np.zeros(self._size, np.int64)
        """The number of the first transition of each one's episode, which names that episode."""
        self._episodes: dict[int, _Episode] = {}
        self._block_names: dict[int, str] = {}

    @property
    def oldest(self) -> int:
        """The first number that can still be sampled."""
        return max(0, self.count - self._capacity)

    def add(
        self,
        o: Tensor,
        action: Tensor,
        reward: float,
        terminated: bool,
        o_next: Tensor,
        *,
        first: bool,
    ) -> None:
        """Add a transition. Unless it is its episode's `first`, it follows on from the last."""
        slot, newest = self.count % self._size, slice(-self.frame_channels, None)
        start = self.count if first else int(self._starts[slot - 1])
        if first:
            self._episodes[start] = _Episode(o[newest].to(self._storage, copy=True), start)
        row: tuple[Tensor | float, ...] = o_next[newest], action, reward, terminated
        for column, value in zip(self._columns.values(), row, strict=True):
            column[slot] = value
        self._starts[slot] = start
        self._episodes[start].stop = self.count = self.count + 1
        if self._episodes[earliest := next(iter(self._episodes))].stop <= self.oldest:
            del self._episodes[earliest]

    def sample(self, rows: int, generator: torch.Generator) -> Numbers:
        """Transitions' numbers, uniformly and with replacement."""
        return torch.randint(self.oldest, self.count, (rows,), generator=generator).numpy()

    def same_episode(self, numbers: Numbers, generator: torch.Generator) -> Numbers:
        """For each, one of its episode that is more than a step away; failing that, any."""
        starts = self._starts[numbers % self._size]
        stops = np.array([self._episodes[start].stop for start in starts.tolist()])
        starts = starts.clip(self.oldest)
        before, after = (numbers - 1 - starts).clip(0), (stops - numbers - 2).clip(0)
        draws = torch.rand(len(numbers), generator=generator, dtype=torch.float64).numpy()
        place = (draws * (before + after)).astype(np.int64)
        distant = np.where(place < before, starts + place, numbers + 2 + place - before)
        return np.where(before + after > 0, distant, self.sample(len(numbers), generator))

    def column(self, name: str, numbers: Numbers) -> Tensor:
        """`actions`, `rewards` or `terminated`."""
        return to_device(self._rows(name, numbers), self._device)

    def previous_actions(self, numbers: Numbers) -> Tensor:
        """0 on an episode's first step."""
        first = to_device(
            torch.from_numpy(numbers == self._starts[numbers % self._size]), self._device
        )
        return self.column("actions", numbers - 1).masked_fill(first[:, None], 0)

    def observations(self, numbers: Numbers, steps_on: int = 0) -> Tensor:
        """o; or with `steps_on` 1, o′; or with −1, the observation before o."""
        sources = numbers[:, None] + np.arange(steps_on - self._stack, steps_on)
        starts = self._starts[numbers % self._size].repeat(self._stack)
        frames = self._rows("frames", sources.ravel())
        if len(early := np.flatnonzero(sources.ravel() < starts)):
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
                for name, column in self._columns.items():
                    column[slot : slot + len(starts)] = piece[name]
            for start, frame in block.data["first_frames"].items():
                self._episodes[start] = _Episode(frame.to(self._storage, copy=True), 0)
        for number in range(self.oldest, self.count):
            self._episodes[int(self._starts[number % self._size])].stop = number + 1
        self._episodes = {start: each for start, each in self._episodes.items() if each.stop}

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
