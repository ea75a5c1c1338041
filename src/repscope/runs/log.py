"""The training log: `metrics.jsonl`, and the same figures for TensorBoard and W&B."""

import json
import os
import re
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import fmean
from typing import Any

from repscope.errors import UserError
from repscope.runs.config import Config
from repscope.runs.folder import RunFolder
from repscope.runs.tracking import Tracker

_TAIL_BYTES = 2**14


class TrainingLog:
    """Appends rows after `position`. Rows past it were logged after the last checkpoint, and go."""

    def __init__(self, folder: RunFolder, config: Config, position: int, step: int) -> None:
        with ExitStack() as opened:
            self._file = opened.enter_context(folder.metrics_file.open("ab"))
            self._file.truncate(min(position, self._file.tell()))
            self._events: Any = None
            self._tracker = None
            if config.runtime.tensorboard:
                from torch.utils.tensorboard import SummaryWriter

                first_new_step = step + 1 if position else 0
                self._events = SummaryWriter(str(folder.events), purge_step=first_new_step)
                opened.callback(self._events.close)
            if config.runtime.wandb_project:
                self._tracker = opened.enter_context(closing(Tracker(folder, config)))
            self._opened = opened.pop_all()

    @property
    def position(self) -> int:
        """The end of the last row, for a checkpoint to hold."""
        return os.fstat(self._file.fileno()).st_size

    def write(self, step: int, figures: dict[str, float]) -> None:
        """Add a row."""
        self._file.write(json.dumps({"step": step, **figures}, allow_nan=False).encode() + b"\n")
        self._file.flush()
        if self._events:
            for name, value in figures.items():
                self._events.add_scalar(name, value, step)
        if self._tracker:
            self._tracker.write(step, figures)

    def sync(self) -> None:
        """Put every row on disk."""
        if self._events:
            self._events.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._opened.close()


class Means:
    """Figures since the last row."""

    def __init__(self) -> None:
        self._values: dict[str, list[float]] = {}

    def add(self, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self._values.setdefault(name, []).append(value)

    def take(self) -> dict[str, float]:
        """Each one's mean. Then all start again."""
        values, self._values = self._values, {}
        return {name: fmean(each) for name, each in values.items()}

    def state_dict(self) -> dict[str, list[float]]:
        return self._values

    def load_state_dict(self, state: dict[str, list[float]]) -> None:
        self._values = state


def read_metrics(path: Path, position: int | None = None) -> list[dict[str, float]]:
    """The rows of a log, up to any position, less a last one that is still being written."""
    lines = path.read_bytes()[:position].split(b"\n")[:-1] if path.exists() else []
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            rows.append(json.loads(line))
        except ValueError as error:
            raise UserError(f"{path} is damaged at line {number}.") from error
    return rows


def last_logged_step(path: Path) -> int:
    """The step of a log's last whole row, read from its end alone."""
    if not path.exists():
        return 0
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        steps = re.findall(rb'^\{"step": (\d+),', file.read(), re.MULTILINE)
    return int(steps[-1]) if steps else 0
