"""Signals, kills, a full disk and damage, for an on-policy and an off-policy run."""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import pytest
import torch

import repscope
from repscope.agents.off_policy.trainer import Trainer as OffPolicyTrainer
from repscope.agents.on_policy.trainer import Trainer
from repscope.runs import loop, stopping
from repscope.store.checkpoints import load_checkpoint, newest_step
from repscope.store.folder import RunFolder
from repscope.store.log import last_logged_step
from tests.folders import contents
from tests.training import damage, in_process, train, untimed_log, wait_for, weights


@dataclass(frozen=True)
class Kind:
    preset: str
    settings: tuple[str, ...]
    update: int
    """The steps of one advance."""
    minibatch: tuple[type, str]

    def train(self, out, updates, *more):
        settings = *self.settings, f"steps={updates * self.update}", *more
        return train(out, *settings, preset=self.preset).path


QUIET = "runtime.tensorboard=false"
ON_POLICY = Kind("assembly", ("agent.algorithm=ppg", QUIET), 128, (Trainer, "step"))
OFF_POLICY = Kind(
    "shortcut",
    (
        "agent.random_steps=4",
        "shift.step=6",
        "evaluation.interval=0",
        "runtime.log_interval=1",
        QUIET,
    ),
    1,
    (OffPolicyTrainer, "update"),
)
KINDS = pytest.mark.parametrize("kind", [ON_POLICY, OFF_POLICY], ids=["on", "off"])


@pytest.fixture(scope="module")
def assert_as_if_left_alone(tmp_path_factory):
    alone = {}

    def check(kind, folder, updates=8):
        if (kind, updates) not in alone:
            alone[kind, updates] = kind.train(tmp_path_factory.mktemp("alone"), updates)
        assert weights(folder) == weights(alone[kind, updates])
        assert untimed_log(folder) == untimed_log(alone[kind, updates])

    return check


def after_call(patch, owner, name, number, action):
    """Have something happen as the function returns for the `number`-th time."""
    function, calls = getattr(owner, name), itertools.count(1)

    def wrapped(*arguments, **options):
        result = function(*arguments, **options)
        if next(calls) == number:
            action(*arguments)
        return result

    patch.setattr(owner, name, wrapped)


def signal_and_go_on_for_ever(*_):
    signal.raise_signal(signal.SIGTERM)
    wait_for(lambda: False, seconds=60, every=0.01)


def stopped_at(folder):
    record = RunFolder(folder).record()
    assert record.status == "stopped"
    assert record.step == repscope.load_run(folder, at="final").step
    assert record.step == newest_step(folder / "checkpoints")
    return record.step


@KINDS
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_near_the_end_of_an_update_loses_nothing(
    tmp_path, monkeypatch, assert_as_if_left_alone, kind, number
):
    monkeypatch.setattr(stopping, "PATIENCE_SECONDS", 600)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # if pytest ignores it
    with monkeypatch.context() as patch:
        twice = lambda *_: [signal.raise_signal(number) for _ in range(2)]  # noqa: E731
        after_call(patch, *kind.minibatch, 1, twice)
        with pytest.raises(KeyboardInterrupt):
            kind.train(tmp_path, 8)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert stopped_at(tmp_path) == (128 if kind is ON_POLICY else 5)
    assert_as_if_left_alone(kind, repscope.train(tmp_path).path)


def test_a_long_auxiliary_phase_is_abandoned_and_all_before_it_is_kept(
    tmp_path, monkeypatch, assert_as_if_left_alone
):
    at_384 = weights(ON_POLICY.train(tmp_path / "short", 3))
    with monkeypatch.context() as patch:
        patch.setattr(stopping, "PATIENCE_SECONDS", 0)
        patch.setattr(loop, "_SECONDS_BETWEEN_COPIES", 0)
        module = sys.modules["repscope.agents.on_policy.agent"]
        after_call(patch, module, "auxiliary_phase", 2, signal_and_go_on_for_ever)
        with pytest.raises(KeyboardInterrupt):
            ON_POLICY.train(run := tmp_path / "run", 8)
    assert (stopped_at(run), weights(run)) == (384, at_384)
    assert_as_if_left_alone(ON_POLICY, repscope.train(run).path)


def test_a_slow_off_policy_minibatch_is_waited_for(tmp_path, monkeypatch, assert_as_if_left_alone):
    told = []

    def outlast_the_patience(*_):
        signal.raise_signal(signal.SIGTERM)
        wait_for(lambda: told, every=0.01)

    with monkeypatch.context() as patch:
        patch.setattr(stopping, "PATIENCE_SECONDS", 0)
        patch.setattr(stopping.logger, "info", told.append)
        after_call(patch, *OFF_POLICY.minibatch, 3, outlast_the_patience)
        with pytest.raises(KeyboardInterrupt):
            OFF_POLICY.train(tmp_path, 8)
    assert stopped_at(tmp_path) == 7
    assert_as_if_left_alone(OFF_POLICY, repscope.train(tmp_path).path)


def test_a_long_evaluation_is_abandoned_and_made_on_resuming(
    tmp_path, monkeypatch, assert_as_if_left_alone
):
    kind = replace(OFF_POLICY, settings=(*OFF_POLICY.settings, "evaluation.interval=6"))
    with monkeypatch.context() as patch:
        patch.setattr(stopping, "PATIENCE_SECONDS", 0)
        after_call(patch, loop, "evaluate_in_training", 2, signal_and_go_on_for_ever)
        with pytest.raises(KeyboardInterrupt):
            kind.train(tmp_path, 8)
    assert (stopped_at(tmp_path), untimed_log(tmp_path)[-1]["step"]) == (6, 5)
    assert_as_if_left_alone(kind, repscope.train(tmp_path).path)


@KINDS
@pytest.mark.parametrize("kills", [3, pytest.param(20, marks=pytest.mark.kills)])
def test_sigkill_at_random_moments_loses_at_most_one_interval(
    tmp_path, assert_as_if_left_alone, kind, kills
):
    """Every other kill falls inside the writing of a checkpoint."""
    updates, folder, chance = 10 * kills + 20, RunFolder(tmp_path), random.Random(kills)
    settings = *kind.settings, f"steps={updates * kind.update}", "runtime.checkpoint_seconds=0"

    def frozen_while_writing(process):
        writing = f".*.{process.pid}.partial"
        if any(folder.checkpoints.glob(writing)):
            os.kill(process.pid, signal.SIGSTOP)
            wait_for(lambda: psutil.Process(process.pid).status() == "stopped", every=0.001)
            if any(folder.checkpoints.glob(writing)):
                return True
            os.kill(process.pid, signal.SIGCONT)
        return not process.is_alive()

    for kill in range(kills):
        goal = last_logged_step(folder.metrics_file) + chance.randint(1, 4) * kind.update
        process = in_process(train, tmp_path, *settings, preset=kind.preset)
        wait_for(lambda goal=goal: last_logged_step(folder.metrics_file) >= goal, every=0.002)
        if kill % 2:
            wait_for(lambda process=process: frozen_while_writing(process), every=0.0002)
        else:
            time.sleep(chance.uniform(0, 0.04))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        state = load_checkpoint(folder.checkpoints)
        saved = state["learner"]["step"] if state else 0
        assert saved >= last_logged_step(folder.metrics_file) - kind.update

    assert_as_if_left_alone(kind, repscope.train(tmp_path).path, updates)
    assert not list(tmp_path.glob("checkpoints/.*"))


@KINDS
def test_a_full_disk_is_named_and_the_last_checkpoint_is_kept(
    tmp_path, assert_as_if_left_alone, kind
):
    """The disk is a tmpfs, with room for half of one more checkpoint."""
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    kept = contents(kind.train(tmp_path / "run", 6) / "checkpoints")
    room = max(map(len, kept.values())) // 2
    script = f"""mkdir disk
        mount -t tmpfs -o size=$(($(du -sB1 run | cut -f1) + {room})) none disk
        mv run disk && "$0" -m repscope train disk/run steps={8 * kind.update}
        status=$?; mv disk/run . && exit $status"""
    command = [*private, "sh", "-c", script, sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.splitlines()[-1].startswith("error: disk/run: the disk is full.")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert kept.items() <= contents(tmp_path / "run/checkpoints").items()
    assert_as_if_left_alone(kind, kind.train(tmp_path / "run", 8))


def test_a_damaged_block_falls_back_to_the_checkpoint_before(
    tmp_path, capsys, assert_as_if_left_alone
):
    older = set(OFF_POLICY.train(tmp_path, 5).glob("checkpoints/block-*"))
    (newer,) = set(OFF_POLICY.train(tmp_path, 6).glob("checkpoints/block-*")) - older
    damage(newer)
    OFF_POLICY.train(tmp_path, 8)
    error = capsys.readouterr().err
    assert f"damaged in its buffer's {newer.name}" in error
    assert error.count("from step 5") == 2
    assert_as_if_left_alone(OFF_POLICY, tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_buffer_is_restored_from_its_mapped_files(tmp_path):
    state = load_checkpoint(OFF_POLICY.train(tmp_path, 5) / "checkpoints")
    (block,) = state["learner"]["buffer"]["blocks"]
    maps = Path("/proc/self/maps").read_text().splitlines()
    (start, end) = next(line for line in maps if block.name in line).split()[0].split("-")
    assert int(start, 16) <= block.data["pieces"][0]["frames"].data_ptr() < int(end, 16)


@KINDS
def test_weights_that_the_last_update_ruined_are_not_saved(tmp_path, monkeypatch, kind):
    good = weights(kind.train(tmp_path, 7))
    checkpoints = contents(tmp_path / "checkpoints")

    def ruin(training, *_):
        next(training.learner.agent.parameters()).data.fill_(torch.nan)

    after_call(monkeypatch, loop.TrainingLoop, "_advance", 1, ruin)
    with pytest.raises(repscope.DivergedError, match="is not finite at step"):
        kind.train(tmp_path, 8)
    assert (weights(tmp_path), contents(tmp_path / "checkpoints")) == (good, checkpoints)


@KINDS
def test_a_copy_of_a_run_whose_files_name_a_gpu_goes_on_on_a_cpu(
    tmp_path, monkeypatch, assert_as_if_left_alone, kind
):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:7")
        original = kind.train(tmp_path / "original", 6)
    with pytest.raises(RuntimeError, match="CUDA"):
        torch.load(next(original.glob("checkpoints/step-*")))
    file = original / "config.toml"
    file.write_text(file.read_text().replace('device = "cpu"', 'device = "cuda:7"'))
    before, copy = contents(original), shutil.copytree(original, tmp_path / "copy")
    assert repscope.load_run(copy).evaluate(again=True)["step"] == 6 * kind.update
    repscope.train(copy, "runtime.device=cpu", f"steps={8 * kind.update}")
    assert_as_if_left_alone(kind, copy)
    assert contents(original) == before
    assert json.loads((copy / "run.json").read_text())["device"] == "cpu"
