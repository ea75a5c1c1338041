import io
import sys

from repscope import progress


def test_a_log_gets_plain_lines_with_rate_and_time_left(capsys, monkeypatch):
    clock = iter([0, 10, 40, 40, 40])
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    with progress.progress("training", 3000, "steps", done=1000) as task:
        task.advance(200)
        task.update(1800, "return 2.00")
    assert capsys.readouterr() == (
        "",
        "training: 1,800/3,000 steps, 20/s, 0:01:00 left, return 2.00\n",
    )


def test_a_terminal_gets_bars_that_nest(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress("outer", 2, "runs"), progress.progress("inner", 4, "steps") as task:
        task.advance()
        progress._display.get().refresh()
    assert all(text in terminal.getvalue() for text in ("outer", "inner", "25%"))


def test_time_left_forgets_a_quick_start_and_a_step_back(capsys, monkeypatch):
    now = 0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    with progress.progress("training", 2000, "steps") as task:
        for now in range(1, 61):
            task.update(1000 + 2 * now if now < 35 else 900 + 4 * now)
    first, second = capsys.readouterr().err.splitlines()
    assert first.endswith("2/s, 0:07:50 left")
    assert second.endswith("4/s, 0:03:35 left")
