"""The commands in the docs run."""

import re
import shlex

import pytest

from tests.folders import EXAMPLES, ROOT

PAGE = (ROOT / "docs/experiments.md").read_text("utf-8")


@pytest.mark.slow
def test_every_command_beyond_the_papers_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    commands = [shlex.split(line) for line in re.findall(r"^repscope (.*)", PAGE, re.MULTILINE)]
    assert len(commands) > 10
    for command in commands:
        status, _, error = cli(*command, *["--scale", "smoke"] * (command[0] in ("train", "study")))
        assert status == 0, (command, error)


def test_the_study_file_that_it_shows_is_the_example():
    assert (EXAMPLES / "sweep.toml").read_text() in PAGE
