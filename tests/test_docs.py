"""The commands in the docs, and the tutorials, run."""

import re
import runpy
import shlex

import jupytext
import nbclient
import pytest
from PIL import Image

import repscope
from repscope.config.experiment import read_source, resolve
from tests.folders import EXAMPLES, ROOT

pytestmark = pytest.mark.slow


def at_smoke_scale(tutorial):
    text = (EXAMPLES / "tutorials" / tutorial).read_text("utf-8")
    assert text.count('SCALE = "paper"') == 1
    text = text.replace('SCALE = "paper"', 'SCALE = "smoke"')
    return text.replace("rows=2048", "rows=64").replace("steps=100k", "steps=1k")


def test_every_command_beyond_the_papers_runs(cli, tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    page = (ROOT / "docs/experiments.md").read_text("utf-8")
    commands = [shlex.split(line) for line in re.findall(r"^repscope (.*)", page, re.MULTILINE)]
    assert len(commands) > 10
    for command in commands:
        trains = command[0] in ("train", "study")
        status, _, error = cli(*command, *(["--scale", "smoke"] if trains else []))
        assert status == 0, (command, error)
        if "--out" in command and trains:
            runs = repscope.load_runs(command[command.index("--out") + 1])
            assert set(runs["state"]) == {"finished" if command[0] == "study" else "unmeasured"}, (
                command
            )
            assert runs["test_return"].notna().all(), command


def test_the_gentle_rates_hold_at_paper_scale():
    config = resolve(read_source(EXAMPLES / "gentle-cmid.toml"), "paper", {}).config.flat()
    rates = config["critic.learning_rate"], config["critic.objectives.cmid.encoder_learning_rate"]
    assert rates == (1e-4, 1e-5)


def run_as_a_script(tutorial, folder):
    (folder / "script.py").write_text(at_smoke_scale(tutorial).replace("[0, 1, 2, 3]", "[0, 1]"))
    runpy.run_path("script.py", run_name="__main__")


def test_the_tutorials_objective_is_trained_and_tabulated(tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)
    run_as_a_script("own_objective.py", tmp_path)
    curves = repscope.load_curves("runs/reward")
    (method,) = set(curves[curves["metric"].str.startswith("actor/reward/")]["method"])
    table = (tmp_path / "runs/reward/report_files/differences.tex").read_text("utf-8")
    assert "PPO + " in table
    assert method == "reward"


def test_the_tutorials_outside_agent_gets_a_saliency_map(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_as_a_script("stable_baselines.py", tmp_path)
    assert len(Image.open("saliency.png").getcolors(2**24)) > 100


def test_a_tutorial_runs_as_a_notebook_and_shows_tables_pictures_and_progress(tmp_path):
    notebook = jupytext.reads(at_smoke_scale("what_was_learned.py"), "py:percent")
    client, seen = nbclient.NotebookClient(notebook, kernel_name="python3"), []
    process = client.process_message
    client.process_message = lambda message, *rest: (seen.append(message), process(message, *rest))[
        1
    ]
    client.execute(cwd=tmp_path)
    shown = [message["content"].get("data", {}).get("text/html", "") for message in seen]
    run, measurement = (each for each in shown if "<table" in each)
    assert ("test score" in run, "untrained" in measurement) == (True, True)
    assert any(each.startswith("<img") for each in shown)
    assert any(each.startswith("<progress") for each in shown)
