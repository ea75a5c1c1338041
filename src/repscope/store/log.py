"""The training log: `metrics.jsonl`, and the same metrics for TensorBoard and W&B."""

import json
import os
import re
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from repscope.config.schema import Config
from repscope.store.folder import RunFolder
from repscope.store.migrations import upgraded
from repscope.store.tracking import tracked
from repscope.system.files import atomic, parse_json
from repscope.system.messages import logger, warn

_TAIL_BYTES, _KEPT_BYTES = 2**14, 2**18


class TrainingLog:
    """Appends rows after `position`. Rows past it were logged after the last checkpoint, and go."""

    def __init__(self, folder: RunFolder, config: Config, position: int, step: int) -> None:
        with ExitStack() as opened:
            self._path = folder.metrics_file
            whole = self._path.read_bytes()[:position] if self._path.exists() else b""
            self._file = opened.enter_context(self._path.open("ab"))
            self._file.truncate(whole.rfind(b"\n") + 1)
            self._events: Any = None
            self._tracker = None
            if config.runtime.tensorboard:
                from torch.utils.tensorboard import SummaryWriter

                first_new_step = step + 1 if position else 0
                _wait_for_a_new_second(folder.events)
                self._events = SummaryWriter(str(folder.events), purge_step=first_new_step)
                opened.callback(self._events.close)
            if config.runtime.wandb_project:
                self._tracker = opened.enter_context(tracked(folder, config))
            self._opened = opened.pop_all()

    @property
    def position(self) -> int:
        """The end of the last row, for a checkpoint to hold."""
        return os.fstat(self._file.fileno()).st_size

    def tail(self) -> str:
        """The last rows, for a checkpoint to hold, so that a torn end can be mended."""
        return _tail(self._path, _KEPT_BYTES).decode("latin-1")

    def write(self, step: int, metrics: dict[str, float]) -> None:
        """Add a row."""
        self._file.write(json.dumps({"step": step, **metrics}, allow_nan=False).encode() + b"\n")
        self._file.flush()
        if self._events:
            for name, value in metrics.items():
                self._events.add_scalar(name, value, step)
        if self._tracker:
            self._tracker.write(step, metrics)

    def sync(self) -> None:
        """Put every row on disk."""
        if self._events:
            self._events.flush()
        os.fsync(self._file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._opened.__exit__(*error)


class Means:
    """Metrics since the last row."""

    def __init__(self) -> None:
        self._values: dict[str, list[float]] = {}

    def add(self, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            self._values.setdefault(name, []).append(value)

    def take(self) -> dict[str, float]:
        """Each one's mean. Then all start again."""
        values, self._values = self._values, {}
        return {name: fmean(each) for name, each in values.items()}

    def state_dict(self) -> dict[str, list[float]]:
        return self._values

    def load_state_dict(self, state: dict[str, list[float]]) -> None:
        self._values = state


def mend_log(path: Path, position: int, tail: str) -> None:
    """Put back the end of a log that is shorter than a checkpoint knows it to have been."""
    kept = path.read_bytes() if path.exists() else b""
    if len(kept) >= position:
        return
    start, end = position - len(tail), tail.encode("latin-1")
    whole = len(kept) >= start
    if whole:
        kept = kept[:start] + end
    else:  # blank lines stand for what is lost, so that every position still holds
        kept, end = kept[: kept.rfind(b"\n") + 1], end[end.find(b"\n") + 1 :]
        kept = kept.ljust(position - len(end), b"\n") + end
    with atomic(path) as stream:
        stream.write(kept)
    outcome = "is rebuilt from the checkpoint" if whole else "some of its rows are lost"
    logger.warning(f"{path} was cut short, and {outcome}.")


def read_metrics(path: Path, position: int | None = None) -> list[dict[str, float]]:
    """The rows of a log, up to any position, less a last one that is still being written."""
    lines = path.read_bytes()[:position].split(b"\n")[:-1] if path.exists() else []
    rows = []
    for number, line in enumerate(lines, 1):
        row = None
        with suppress(ValueError, RecursionError):
            row = parse_json(line)
        if isinstance(row, dict) and _is_row(row):
            rows.append(upgraded("log row", row, path))
        elif line.strip():
            warn(f"line {number} of {path} is damaged, and is left out.")
    return rows


def _is_row(row: dict[str, Any]) -> bool:
    numbers = all(isinstance(value, int | float) for value in row.values())
    return numbers and isinstance(row.get("step"), int)


def is_torn(path: Path) -> bool:
    """Whether a log is missing, empty, or ends in the middle of a row."""
    return _tail(path, 1) != b"\n"


def last_logged_step(path: Path) -> int:
    """The step of a log's last whole row, read from its end alone."""
    steps = re.findall(rb'^\{"step": (\d+),', _tail(path, _TAIL_BYTES), re.MULTILINE)
    return int(steps[-1]) if steps else 0


def _tail(path: Path, size: int) -> bytes:
    if not path.exists():
        return b""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return file.read()


def _wait_for_a_new_second(events: Path) -> None:
    """TensorBoard reads its files by name, and only the second in a name keeps them in order."""
    now = time.time()
    if any(events.glob(f"events.out.tfevents.{int(now)}.*")):
        time.sleep(1 - now % 1)
