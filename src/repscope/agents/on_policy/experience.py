"""Steps that were played, in runs of one env's consecutive steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from repscope.networks.devices import rows_of, to_device


@dataclass(frozen=True)
class Experience:
    """Envs' rollouts laid end to end: row m·length + t is env m's step t.

    A row's next image is mostly the next row's, so only the others are stored.
    """

    length: int
    observations: Tensor
    """[rows, channels, height, width], uint8."""
    stops: Tensor
    """The rows after which an episode or the rollout ends, as a mask. Always on the CPU."""
    last_observations: Tensor
    """The true next image of each such row, in their order."""
    columns: dict[str, Tensor]
    """All else that is known of each row, such as `actions`, `rewards` and `returns`."""

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, column: str) -> Tensor:
        return self.columns[column]

    @cached_property
    def successors(self) -> Tensor:
        """Each row's next image, as an index into `observations` then `last_observations`."""
        rows = torch.arange(len(self))
        return torch.where(self.stops, len(self) + self.stops.cumsum(0) - 1, rows + 1)

    def images(self, indices: Tensor) -> Tensor:
        """The images at indices of that kind."""
        (last,) = torch.where(indices >= len(self))
        images = rows_of(self.observations, indices.clamp(max=len(self) - 1))
        finals = rows_of(self.last_observations, indices[last] - len(self))
        return images.index_copy_(0, to_device(last, images.device), finals)

    def with_columns(self, **columns: Tensor) -> Self:
        return replace(self, columns=self.columns | columns)

    def to(self, device: torch.device) -> Self:
        return replace(
            self,
            observations=to_device(self.observations, device),
            last_observations=to_device(self.last_observations, device),
            columns={name: to_device(column, device) for name, column in self.columns.items()},
        )

    def segments(self) -> list["Experience"]:
        """Each env's rollout by itself. Nothing is copied."""
        counts = self.stops.view(-1, self.length).sum(dim=1).tolist()
        spans = (slice(start, start + self.length) for start in range(0, len(self), self.length))
        return [
            Experience(
                self.length,
                self.observations[rows],
                self.stops[rows],
                last,
                {name: column[rows] for name, column in self.columns.items()},
            )
            for rows, last in zip(spans, torch.split(self.last_observations, counts), strict=True)
        ]


def join(parts: Sequence[Experience]) -> Experience:
    """Several, end to end."""
    return Experience(
        parts[0].length,
        torch.cat([part.observations for part in parts]),
        torch.cat([part.stops for part in parts]),
        torch.cat([part.last_observations for part in parts]),
        {name: torch.cat([part[name] for part in parts]) for name in parts[0].columns},
    )
