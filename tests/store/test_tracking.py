"""Weights & Biases, offline."""

import json
import shutil
import sys
import threading
from contextlib import suppress

import pytest

import repscope
from repscope.config.experiment import override
from repscope.store import tracking
from repscope.store.folder import RunFolder
from tests.training import train, weights


@pytest.fixture
def wandb(tmp_path, monkeypatch):
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))
    import wandb

    yield wandb
    wandb.teardown()


def test_a_resumed_run_continues_its_wandb_run(wandb, smoke_run, tmp_path, monkeypatch):
    to_device, log = [], wandb.Run.log

    def watched(run, metrics, *, step, **options):
        log(run, metrics, step=step, **options)
        to_device.append((run.id, run.project, run.settings.resume, {"step": step, **metrics}))

    monkeypatch.setattr(wandb.Run, "log", watched)
    settings = "agent.shared_encoder=false", "runtime.wandb_project=trials", "steps=128"
    train(tmp_path / "run", *settings)
    run = repscope.train(tmp_path / "run", "steps=256")

    identity = json.loads((run.path / "run.json").read_text())["wandb_id"]
    assert to_device == [(identity, "trials", "allow", row) for row in run.metrics]
    files = sorted(run.path.glob(f"wandb/offline-*/run-{identity}.wandb"))
    for word in (b"policy_loss", b"agent.shared_encoder"):
        assert word in files[-1].read_bytes()
    assert weights(run.path) == weights(smoke_run)


def test_without_the_extra_a_run_is_refused_before_it_starts(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    for command in (("train", "assembly"), ("study", "specialisation")):
        status, _, error = cli(*command, "runtime.wandb_project=p", "--out", tmp_path / "out")
        assert (status, 'pip install ".[wandb]"' in error) == (2, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("error", "code"), [(None, 0), (ValueError, 1), (KeyboardInterrupt, 255)])
def test_wandb_is_told_how_a_run_ended_and_holds_up_no_stop(
    wandb, smoke_run, tmp_path, monkeypatch, error, code
):
    codes, finish, released = [], wandb.Run.finish, threading.Event()

    def slow(run, exit_code):
        codes.append(exit_code)
        if error is KeyboardInterrupt:
            released.wait()
        finish(run, exit_code)
        finished.set()

    finished = threading.Event()
    monkeypatch.setattr(wandb.Run, "finish", slow)
    monkeypatch.setattr(tracking, "STOP_SECONDS", 0)
    folder = RunFolder(shutil.copytree(smoke_run, tmp_path / "run"))
    config = override(folder.config(), {"runtime.wandb_project": "trials"})
    with suppress(ValueError, KeyboardInterrupt), tracking.tracked(folder, config):
        if error:
            raise error
    released.set()
    finished.wait()
    assert codes == [code]


def test_long_names_are_shortened_to_wandbs_limit_and_stay_distinct(wandb, smoke_run, tmp_path):
    names = []
    for middle, seed in [("a", 0), ("a", 1), ("b", 0)]:
        path = tmp_path / f"{'x' * 100}{middle}{'y' * 100}" / "assembly" / f"seed-{seed}"
        folder = RunFolder(shutil.copytree(smoke_run, path))
        config = override(folder.config(), {"runtime.wandb_project": "trials"})
        with tracking.tracked(folder, config) as tracker:
            names.append((tracker._run.group, tracker._run.name))
    groups, runs = zip(*names, strict=True)
    assert {len(name) for name in groups + runs} == {128}
    assert groups[0] == groups[1] != groups[2]
    assert len(set(runs)) == 3


@pytest.mark.parametrize("project", ["lab/trials", "p" * 129])
def test_a_project_that_wandb_refuses_stops_a_run_before_it_starts(wandb, cli, tmp_path, project):
    for command in (("train", "assembly"), ("study", "specialisation")):
        key = f"runtime.wandb_project={project}"
        status, _, error = cli(*command, key, "--out", tmp_path / "out")
        assert (status, "refuses runtime.wandb_project" in error) == (2, True)
    assert not (tmp_path / "out").exists()
