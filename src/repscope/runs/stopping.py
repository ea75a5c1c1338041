"""Holding back Ctrl-C and SIGTERM during training, until a checkpoint can be saved."""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from repscope.system.messages import logger

PATIENCE_SECONDS = 3.0


class Abandoned(KeyboardInterrupt):
    """Work was left unfinished, as a stop had waited long enough for it."""


class Stop:
    """Whether the run has been asked to stop. Made by `stop_requests`."""

    def __init__(self) -> None:
        self.asked = False
        self._abandonable = self._timer_fired = self._overdue = False
        self._finished, self._timer = threading.Event(), threading.Thread()

    @contextmanager
    def abandonable(self) -> Iterator[None]:
        """Work that may be long. A stop waits a little for it, and then raises `Abandoned`."""
        self._abandonable = True
        try:
            self._abandon_if_overdue()
            yield
        finally:
            self._abandonable = False

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if not self.asked:
            self.asked = True
            self._timer = threading.Thread(target=self._ring_later, args=[number], daemon=True)
            self._timer.start()
        elif self._timer_fired:
            self._timer_fired, self._overdue = False, True
            self._abandon_if_overdue()
        elif self._overdue and number == signal.SIGINT:
            # A sooner one is ignored, as a launcher may pass the same Ctrl-C on twice.
            raise KeyboardInterrupt

    def _abandon_if_overdue(self) -> None:
        if self._overdue and self._abandonable:
            self._abandonable = False
            raise Abandoned

    def _ring_later(self, number: signal.Signals) -> None:
        """If the work goes on for too long, send the same signal to `_receive` again."""
        if not self._finished.wait(PATIENCE_SECONDS):
            self._timer_fired = True
            _thread.interrupt_main(number)
            logger.info("stopping at a checkpoint. Ctrl-C now ends the run without one.")

    def _close(self) -> None:
        self._finished.set()
        if self._timer.is_alive():
            self._timer.join()


@contextmanager
def stop_requests() -> Iterator[Stop]:
    """Hold both signals back in the block, which then ends in `KeyboardInterrupt`.

    A signal that the program ignores, or handles by itself, is left to it.
    """
    stop, before = Stop(), {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                before[number] = signal.signal(number, stop._receive)
    try:
        yield stop
    finally:
        stop._close()
        for number, handler in before.items():
            signal.signal(number, handler)
    if stop.asked:
        raise KeyboardInterrupt
