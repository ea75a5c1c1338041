"""Progress: a bar on a terminal or in a notebook, and plain lines on standard error in a log."""

import html
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from importlib import import_module
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_DISPLAYS = 30.0, 0.5
_MARKS = 200
T = TypeVar("T")
_Show = Callable[[int, str], None]
"""Given the units done, and those in words."""
_display: ContextVar[Progress | None] = ContextVar("display", default=None)


def say(message: str) -> None:
    """Tell the user something, leaving standard output to results."""
    print(message, file=sys.stderr, flush=True)


@cache
def say_once(message: str) -> None:
    """The same, unless this process has said it before."""
    say(message)


class Task:
    """How far a piece of work has come. Made by `progress`."""

    def __init__(self, total: int, unit: str, done: int, show: _Show, pause: float) -> None:
        self._total, self._unit, self._show, self._pause = total, unit, show, pause
        self._done = done
        self._started = self._printed = time.monotonic()
        self._marks = deque([(self._started, done)])
        """Times and counts since about halfway, so that a slow or a quick start fades out."""
        self._note = ""

    def advance(self, amount: int = 1) -> None:
        """Count `amount` more units as done."""
        self.update(self._done + amount)

    def update(self, done: float, note: str | None = None) -> None:
        """Set the number of units done, and the note that follows the rate."""
        now, marks = time.monotonic(), self._marks
        if done < self._done:  # a resumed run has gone back to its checkpoint
            marks.clear()
        self._done, elapsed = int(done), now - self._started
        if not marks or now - marks[-1][0] > elapsed / _MARKS:
            marks.append((now, self._done))
        while len(marks) > 1 and now - marks[1][0] >= elapsed / 2:
            marks.popleft()
        self._note = self._note if note is None else note
        if now - self._printed >= self._pause:
            self._printed = now
            self._show(self._done, self._status(now))

    def _status(self, now: float) -> str:
        parts, (then, before) = [f"{self._done:,}/{self._total:,} {self._unit}"], self._marks[0]
        if self._done > before:
            rate = (self._done - before) / max(now - then, 1e-9)
            left = timedelta(seconds=round(max(self._total - self._done, 0) / rate))
            parts += [f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s", f"{left} left"]
        return ", ".join(filter(None, [*parts, self._note]))


@contextmanager
def progress(name: str, total: int, unit: str, *, done: int = 0) -> Iterator[Task]:
    """Show the rate and the time left of the work in the block. Quick work leaves no trace."""
    if "ipykernel" in sys.modules and Console().is_jupyter:
        with _notebook_bar(name, total) as show:
            yield Task(total, unit, done, show, _SECONDS_BETWEEN_DISPLAYS)
    elif sys.stderr.isatty():
        with _terminal_bar(name, total, done) as show:
            yield Task(total, unit, done, show, 0)
    else:
        yield Task(
            total, unit, done, lambda _, text: say(f"{name}: {text}"), _SECONDS_BETWEEN_LINES
        )


def tracked(items: Sequence[T], name: str, unit: str) -> Iterator[T]:
    """The items, with `progress` over them."""
    with progress(name, len(items), unit) as task:
        for item in items:
            yield item
            task.advance()


@contextmanager
def _notebook_bar(name: str, total: int) -> Iterator[_Show]:
    """Plain HTML, which needs no widgets. It appears with the first update."""
    handle, shown = import_module("IPython.display").DisplayHandle(), False

    def show(done: int, status: str) -> None:
        nonlocal shown
        text = f"{name}: {status}"
        bar = f'<progress value="{done}" max="{total}"></progress> {html.escape(text)}'
        (handle.update if shown else handle.display)(
            {"text/html": bar, "text/plain": text}, raw=True
        )
        shown = True

    try:
        yield show
    finally:
        if shown:
            handle.update({"text/html": "", "text/plain": ""}, raw=True)


@contextmanager
def _terminal_bar(name: str, total: int, done: int) -> Iterator[_Show]:
    with _bars() as bars:
        task = bars.add_task(name, total=total, completed=done, status="")
        try:
            yield lambda done, status: bars.update(task, completed=done, status=status)
        finally:
            bars.remove_task(task)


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
