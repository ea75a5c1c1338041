import io
import logging
import sys
import time

from repscope.system import progress
from repscope.system.messages import logger


def test_a_log_gets_plain_lines_with_rate_and_time_left(capsys, monkeypatch):
    now = 0
    monkeypatch.setattr("rich.console.monotonic", lambda: now)
    with progress.progress("training", 3000, "steps", done=1000) as task:
        now = 10
        task.advance(200)
        now = 40
        task.update(1800, "return 2.00")
    line = "training: 1,800/3,000 steps, 20/s, 0:01:00 left, return 2.00\n"
    assert capsys.readouterr() == ("", line)


def test_a_terminal_gets_bars_that_nest(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress("outer", 2, "runs"), progress.progress("inner", 4, "steps") as task:
        time.sleep(0.6)
        task.advance()
        progress._open_display.get().refresh()
    assert all(text in terminal.getvalue() for text in ("outer", "inner", "25%", "1/4 steps"))


def test_the_logger_names_warnings_and_can_be_silenced(capsys):
    logging.getLogger("repscope").setLevel(logging.WARNING)
    logger.info("news")
    logger.warning("100% wrong")
    logger.setLevel(logging.INFO)
    assert capsys.readouterr().err == "warning: 100% wrong\n"
