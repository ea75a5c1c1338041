"""Progress on standard error: a bar on a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

_SECONDS_BETWEEN_LINES = 30.0
_display: ContextVar[Progress | None] = ContextVar("display", default=None)


def say(message: str) -> None:
    """Tell the user something, leaving standard output to results."""
    print(message, file=sys.stderr, flush=True)


class Task:
    """How far a piece of work has come. Made by `progress`."""

    def __init__(self, name: str, total: int, unit: str, done: int, bar: Progress | None) -> None:
        self._name, self._total, self._unit, self._bar = name, total, unit, bar
        self._first = self._done = done
        self._started = self._printed = time.monotonic()
        self._note = ""
        if bar:
            self._id = bar.add_task(name, total=total, completed=done, status="")

    def advance(self, amount: int = 1) -> None:
        """Count `amount` more units as done."""
        self.update(self._done + amount)

    def update(self, done: float, note: str | None = None) -> None:
        """Set the number of units done, and the note that follows the rate."""
        self._done = int(done)
        self._note = self._note if note is None else note
        if self._bar:
            self._bar.update(self._id, completed=self._done, status=self._status())
        elif time.monotonic() - self._printed >= _SECONDS_BETWEEN_LINES:
            self._printed = time.monotonic()
            say(f"{self._name}: {self._status()}")

    def _status(self) -> str:
        parts = [f"{self._done:,}/{self._total:,} {self._unit}"]
        if self._done > self._first:
            rate = (self._done - self._first) / max(time.monotonic() - self._started, 1e-9)
            left = timedelta(seconds=round(max(self._total - self._done, 0) / rate))
            parts += [f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s", f"{left} left"]
        return ", ".join(filter(None, [*parts, self._note]))


@contextmanager
def progress(name: str, total: int, unit: str, *, done: int = 0) -> Iterator[Task]:
    """Show the rate and the time left of the work in the block. Quick work leaves no trace."""
    if not sys.stderr.isatty():
        yield Task(name, total, unit, done, None)
        return
    with _bars() as bars:
        task = Task(name, total, unit, done, bars)
        try:
            yield task
        finally:
            bars.remove_task(bars.task_ids[-1])


@contextmanager
def _bars() -> Iterator[Progress]:
    """The one live display, which work inside other work shares."""
    if bars := _display.get():
        yield bars
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=None),
        TaskProgressColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bars:
        token = _display.set(bars)
        try:
            yield bars
        finally:
            _display.reset(token)
