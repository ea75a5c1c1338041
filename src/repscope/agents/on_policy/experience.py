"""Steps that were played, in runs of one env's consecutive steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from repscope.agents.sample import Numbers
from repscope.networks.devices import rows_of, to_device


@dataclass(frozen=True)
class Experience:
    """Envs' rollouts laid end to end: row m·length + t is env m's step t.

    A row's next observation is mostly the next row's, so only the others are stored.
    """

    length: int
    observations: Tensor
    """Packed, as are the other observations here."""
    stops: Tensor
    """The rows after which an episode or the rollout ends, as a mask. Always on the CPU."""
    last_observations: Tensor
    """The true next observation of each such row, in their order."""
    columns: dict[str, Tensor]
    """All else that is known of each row, such as `actions`, `rewards` and `returns`."""
    earlier_observations: Tensor
    """The observation before each env's first row."""

    stride = 1

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, column: str) -> Tensor:
        return self.columns[column]

    @cached_property
    def successors(self) -> Tensor:
        """Each row's next observation, as an index into `observations` then `last_observations`."""
        rows = torch.arange(len(self))
        return torch.where(self.stops, len(self) + self.stops.cumsum(0) - 1, rows + 1)

    def packed_at(self, indices: Tensor) -> Tensor:
        """The observations at indices of that kind."""
        (last,) = torch.where(indices >= len(self))
        images = rows_of(self.observations, indices.clamp(max=len(self) - 1))
        finals = rows_of(self.last_observations, indices[last] - len(self))
        return images.index_copy_(0, to_device(last, images.device), finals)

    def packed(self, numbers: Numbers, steps_on: int = 0) -> Tensor:
        rows = torch.from_numpy(numbers)
        if steps_on >= 0:
            return (
                self.packed_at(self.successors[rows])
                if steps_on
                else rows_of(self.observations, rows)
            )
        earlier = rows_of(self.earlier_observations, rows // self.length)
        by_row = (-1,) + (1,) * (earlier.ndim - 1)
        begins = to_device(rows % self.length == 0, earlier.device).view(by_row)
        before = torch.where(begins, earlier, rows_of(self.observations, (rows - 1).clamp(min=0)))
        first = self.column("first", numbers).view(by_row)
        return torch.where(first, rows_of(self.observations, rows), before)

    def column(self, name: str, numbers: Numbers) -> Tensor:
        return rows_of(self[name], torch.from_numpy(numbers))

    def previous_actions(self, numbers: Numbers) -> tuple[Tensor, Tensor]:
        return self.column("previous_actions", numbers), self.column("first", numbers)

    def room(self, numbers: Numbers) -> tuple[Numbers, Numbers]:
        lasts = np.append(-1, np.flatnonzero(self.stops))
        own = lasts.searchsorted(numbers)
        return numbers - lasts[own - 1] - 1, lasts[own] - numbers

    def draw(self, count: int, generator: torch.Generator) -> Numbers:
        return torch.randint(len(self), (count,), generator=generator).numpy()

    def with_columns(self, **columns: Tensor) -> Self:
        return replace(self, columns=self.columns | columns)

    def to(self, device: torch.device) -> Self:
        return replace(
            self,
            earlier_observations=to_device(self.earlier_observations, device),
            observations=to_device(self.observations, device),
            last_observations=to_device(self.last_observations, device),
            columns={name: to_device(column, device) for name, column in self.columns.items()},
        )

    def segments(self) -> list["Experience"]:
        """Each env's rollout by itself. Nothing is copied."""
        counts = self.stops.view(-1, self.length).sum(dim=1).tolist()
        spans = (slice(start, start + self.length) for start in range(0, len(self), self.length))
        lasts = torch.split(self.last_observations, counts)
        return [
            Experience(
                self.length,
                self.observations[rows],
                self.stops[rows],
                lasts[env_id],
                {name: column[rows] for name, column in self.columns.items()},
                self.earlier_observations[env_id, None],
            )
            for env_id, rows in enumerate(spans)
        ]


def join(parts: Sequence[Experience]) -> Experience:
    """Several, end to end."""
    return Experience(
        parts[0].length,
        torch.cat([part.observations for part in parts]),
        torch.cat([part.stops for part in parts]),
        torch.cat([part.last_observations for part in parts]),
        {name: torch.cat([part[name] for part in parts]) for name in parts[0].columns},
        torch.cat([part.earlier_observations for part in parts]),
    )
