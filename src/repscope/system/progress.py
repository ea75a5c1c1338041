"""Showing how far long work has come: as a bar on a terminal, and as plain lines in a log.

Rich keeps the count, the rate and the time left in each case.
"""

import html
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from importlib import import_module
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from repscope.system.messages import logger

T = TypeVar("T")

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_DISPLAYS = 30.0, 0.5
_RATE_SECONDS = 600
"""The rate is taken over this much of the recent past."""
_open_display: ContextVar[Progress | None] = ContextVar("open_display", default=None)


class Task:
    """How far a piece of work has come. Made by `progress`."""

    def __init__(self, display: Progress, task_id: TaskID, unit: str) -> None:
        self._display, self._unit, self._note = display, unit, ""
        self._task = next(task for task in display.tasks if task.id == task_id)
        self._shown_at = display.get_time()
        self._notebook_output: Any = None

    def advance(self, amount: int = 1) -> None:
        """Count `amount` more units as done."""
        self.update(self._task.completed + amount)

    def update(self, done: float, note: str | None = None) -> None:
        """Set the number of units done, and the note that follows the rate."""
        if note is not None:
            self._note = note
        self._display.update(self._task.id, completed=int(done))
        plain_lines = self._display.disable and not self._display.console.is_jupyter
        pause = _SECONDS_BETWEEN_LINES if plain_lines else _SECONDS_BETWEEN_DISPLAYS
        now = self._display.get_time()
        if now - self._shown_at < pause:
            return
        self._shown_at, status = now, self._status()
        if plain_lines:
            logger.info(f"{self._task.description}: {status}")
        elif self._display.console.is_jupyter:
            self._show_in_notebook(f"{self._task.description}: {status}")
        else:
            self._display.update(self._task.id, status=status)

    def close(self) -> None:
        """Take the bar away."""
        self._display.remove_task(self._task.id)
        if self._notebook_output:
            self._notebook_output.update({"text/html": "", "text/plain": ""}, raw=True)

    def _status(self) -> str:
        task = self._task
        parts = [f"{task.completed:,}/{task.total:,} {self._unit}"]
        if task.speed and task.time_remaining is not None:
            parts.append(f"{task.speed:,.0f}/s" if task.speed >= 10 else f"{task.speed:.2g}/s")
            parts.append(f"{timedelta(seconds=task.time_remaining)} left")
        if self._note:
            parts.append(self._note)
        return ", ".join(parts)

    def _show_in_notebook(self, text: str) -> None:
        """Rich's own display would need ipywidgets there, and this needs only HTML."""
        bar = f'<progress value="{self._task.completed}" max="{self._task.total}"></progress>'
        output = {"text/html": f"{bar} {html.escape(text)}", "text/plain": text}
        if self._notebook_output:
            self._notebook_output.update(output, raw=True)
        else:
            display = import_module("IPython.display").display
            self._notebook_output = display(output, raw=True, display_id=True)


@contextmanager
def progress(name: str, total: int, unit: str, *, done: int = 0) -> Iterator[Task]:
    """Show the rate and the time left of the work in the block. Quick work leaves no trace."""
    with ExitStack() as stack:
        display = _open_display.get()
        if display is None:  # work inside other work shares its display
            display = stack.enter_context(_new_display())
            stack.callback(_open_display.reset, _open_display.set(display))
        task = Task(display, display.add_task(name, total=total, completed=done, status=""), unit)
        stack.callback(task.close)
        yield task


def tracked(items: Sequence[T], name: str, unit: str) -> Iterator[T]:
    """The items, with `progress` over them."""
    with progress(name, len(items), unit) as task:
        for item in items:
            yield item
            task.advance()


def _new_display() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=None),
        TaskProgressColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        speed_estimate_period=_RATE_SECONDS,
        transient=True,
        redirect_stdout=False,
    )
