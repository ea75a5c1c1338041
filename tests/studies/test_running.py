"""Studies on real processes."""

import subprocess
import sys
import time

import pytest

import repscope
from repscope.store.folder import RunFolder
from tests.folders import contents

STUDY = """preset = "assembly"
seeds = [0]
settings.runtime = {threads = 1, device = "cpu", tensorboard = false}
[methods.shared]
[methods."../up"]
agent.shared_encoder = false
"""
CRASH = """
import os, signal, repscope

class Crash(repscope.Objective):
    def loss(self, batch):
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path


def study(cli, *arguments):
    return cli("study", "study.toml", "--out", "out", "--scale", "smoke", *arguments)


def states():
    return {(row.method, row.seed): row.state for row in repscope.load_runs("out").itertuples()}


@pytest.mark.slow
def test_adding_a_method_or_a_seed_trains_only_the_new_runs(cli, here, no_figures):
    status, out, _ = study(cli, "--dry-run")
    assert (status, out.count("pending"), "2 of 2 runs to do" in out) == (0, 2, True)
    assert not (here / "out").exists()

    assert study(cli, "--methods", "shared")[0] == 0
    first = contents(here / "out/shared")
    assert len(list(here.glob("out/**/checkpoints/*"))) == 1
    assert "1 of 2 runs to do" in study(cli, "--dry-run")[1]

    status, out, error = study(cli, "--seeds", "0,1")
    assert (status, "3 of 4 runs to do" in error, "out/report.html" in out) == (0, True, True)
    assert first.items() <= contents(here / "out/shared").items()
    assert states() == {(m, seed): "finished" for m in ("shared", "../up") for seed in (0, 1)}
    assert sorted(path.name for path in here.iterdir()) == ["out", "study.toml"]

    before = contents(here / "out")
    assert repscope.run_study("study.toml", out="out", scale="smoke").name == "report.html"
    for override, message in {
        "agent.discount=0.5": "holds another experiment",
        "steps=128": "has trained for 256 steps",
    }.items():
        status, _, error = study(cli, override)
        assert (status, message in error) == (2, True)
        assert study(cli, override, "--dry-run")[::2] == (status, error)
    assert contents(here / "out") == before

    alone = repscope.train("assembly", "runtime.device=cpu", out="alone", scale="smoke")
    assert (
        contents(alone.path)["weights.safetensors"] == first["assembly/seed-0/weights.safetensors"]
    )

    both_seeds = "--methods", "shared", "--seeds", "0,1"
    status, _, error = study(cli, "steps=512", *both_seeds, "--drop-checkpoints")
    assert status == 0, error
    assert repscope.load_run("out/shared/assembly/seed-0").step == 512
    assert "cannot be extended" in study(cli, "steps=768", "--methods", "shared")[2]


def test_a_study_that_would_not_fit_the_disk_is_refused_at_once(cli, here, monkeypatch):
    monkeypatch.setattr("repscope.studies.disk.free_disk", lambda folder: 30 * 10**9)
    command = "study", "greyscale", "--out", "out", "--workers", "1"
    status, _, error = cli(*command, "--seeds", ",".join(map(str, range(10))))
    assert (status, "--drop-checkpoints" in error, (here / "out").exists()) == (2, True, False)
    assert cli(*command, "--seeds", ",".join(map(str, range(10))), "--dry-run")[::2] == (2, error)
    assert cli(*command, "--drop-checkpoints", "--dry-run")[0] == 0


@pytest.mark.slow
def test_a_failed_or_crashed_run_stops_no_other_and_is_listed(cli, here, no_figures):
    (here / "crash.py").write_text(CRASH)
    (here / "study.toml").write_text(
        'preset = "assembly"\nseeds = [0]\n[methods.crashes]\n'
        'actor.objectives.x.class = "crash.py:Crash"\n'
        "[methods.diverges]\nactor.learning_rate = 1e30\n[methods.fine]\n"
    )
    assert study(cli)[0] == 1
    assert states() == {
        ("crashes", 0): "failed",
        ("diverges", 0): "failed",
        ("fine", 0): "finished",
    }
    for text in (cli("status", "out")[1], (here / "out/report.html").read_text()):
        assert "was ended by SIGKILL" in text
        assert "policy_loss became nan" in text


@pytest.mark.slow
def test_a_killed_study_stops_its_workers_and_resumes(cli, here, no_figures):
    settings = "steps=12800", "runtime.checkpoint_seconds=0", "--methods", "shared"
    command = sys.executable, "-m", "repscope", "study", "study.toml", "--out", "out"
    folder = RunFolder("out/shared/assembly/seed-0")
    with subprocess.Popen([*command, "--scale", "smoke", *settings]) as process:
        while not folder.weights_file.exists():
            assert process.poll() is None
            time.sleep(0.005)
        assert folder.is_locked()
        process.kill()
    while folder.is_locked():
        time.sleep(0.01)
    assert states() == {("shared", 0): "stopped"}

    assert study(cli, *settings)[0] == 0
    assert "resuming" in folder.log_file.read_text()
    alone = repscope.train(
        "assembly", settings[0], "runtime.device=cpu", out="alone", scale="smoke"
    )
    assert folder.weights_file.read_bytes() == contents(alone.path)["weights.safetensors"]


def test_the_built_in_study_can_be_copied_and_is_the_demos(cli, here):
    (here / "copy.toml").write_text(cli("list", "specialisation")[1])
    rows = [
        line.split()[:3]
        for line in cli("study", "copy.toml", "--out", "out", "--dry-run")[1].splitlines()
    ]
    methods = "ppo-shared", "ppo-decoupled"
    assert rows[2:8] == [[method, "assembly", str(seed)] for seed in range(3) for method in methods]
