"""A run that is stopped and resumed ends as one that was left alone."""

import json
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import repscope
from repscope.agents.learner import Learner
from repscope.agents.on_policy.trainer import Trainer
from repscope.store.checkpoints import load_checkpoint
from tests.folders import EXAMPLES, contents
from tests.training import RUNTIME, damage, train, untimed_log, weights


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "overrides", "kill_after"),
    [
        ("assembly", ["steps=12800", "agent.shared_encoder=false"], 1280),
        ("procgen", ["steps=1024", "env.num_envs=4", "actor.epochs=1"], 448),
    ],
)
def test_sigkill_in_mid_episode_changes_nothing(tmp_path, capsys, preset, overrides, kill_after):
    alone, killed = tmp_path / "alone", tmp_path / "killed"
    train(alone, *overrides, preset=preset)
    command = [sys.executable, "-m", "repscope", "train", preset, *RUNTIME, *overrides]
    command += ["runtime.checkpoint_seconds=0", "--scale", "smoke", "--out", killed]
    with subprocess.Popen(command) as process:
        while not list(killed.glob(f"checkpoints/step-*{kill_after}.pt")):
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGKILL)

    state = load_checkpoint(killed / "checkpoints")["learner"]
    assert kill_after <= state["step"] < repscope.load_run(alone).step
    assert state["collector"]["episodes"]["count"] > 0
    assert state["collector"]["episodes"]["lengths"].any()
    repscope.train(killed)
    assert f"from step {state['step']:,}" in capsys.readouterr().err
    assert weights(killed) == weights(alone)
    assert untimed_log(killed) == untimed_log(alone)


def test_rows_logged_after_the_checkpoint_are_not_doubled(tmp_path, monkeypatch):
    train(tmp_path / "alone", "steps=1024")
    train(tmp_path / "stopped", "steps=256")
    advance = Learner.collect_and_update

    def interrupted(learner, *arguments):
        if learner.step == 768:
            raise KeyboardInterrupt
        return advance(learner, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "collect_and_update", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "stopped", "steps=1024")
    assert json.loads((tmp_path / "stopped/run.json").read_text())["status"] == "stopped"
    with (tmp_path / "stopped/metrics.jsonl").open("a") as log:
        log.write('{"step": 8')
    assert untimed_log(tmp_path / "stopped")[-1]["step"] == 768

    repscope.train(tmp_path / "stopped")
    assert untimed_log(tmp_path / "stopped") == untimed_log(tmp_path / "alone")
    events = EventAccumulator(str(tmp_path / "stopped/tensorboard")).Reload().Scalars("entropy")
    assert [event.step for event in events] == list(range(128, 1025, 128))
    seconds = {file.name.split(".")[3] for file in (tmp_path / "stopped/tensorboard").iterdir()}
    assert len(seconds) == 3  # files of one second would be read in the wrong order


def test_a_moved_run_extends_to_what_a_longer_one_gives(tmp_path):
    train(tmp_path / "long", "steps=512")
    short = weights(train(tmp_path / "short", "steps=256").path)
    moved = shutil.move(tmp_path / "short", tmp_path / "moved here")
    assert repscope.train(moved, "steps=512").evaluate()["step"] == 512
    assert weights(moved) == weights(tmp_path / "long")
    assert (moved / "snapshots/step-256.safetensors").read_bytes() == short
    assert repscope.load_run(moved, at=256).evaluate()["step"] == 256
    assert json.loads((moved / "evaluation.json").read_text())["step"] == 512


def test_measuring_during_training_does_not_change_it(tmp_path):
    plain = train(tmp_path / "plain", "steps=640")
    measured = train(tmp_path / "measured", "steps=640", "measurement.interval=256")
    assert weights(measured.path) == weights(plain.path)
    rows = {row["step"]: row for row in measured.metrics if "information/shared/level" in row}
    assert list(rows) == [0, 256, 512]
    again = repscope.load_run(measured.path, at=512).measure()["encoders"]["shared"]
    for metric, entry in again.items():
        assert rows[512][f"information/shared/{metric}"] == entry["nats"]
        assert rows[512][f"information/shared/{metric}_neighbours"] == entry["neighbours"]["nats"]


@pytest.mark.parametrize(("algorithm", "shared"), [("ppg", True), ("dcpg", True), ("dcpg", False)])
@pytest.mark.parametrize("inside", [False, True])
def test_a_phasic_run_stopped_between_or_inside_auxiliary_phases(
    tmp_path, monkeypatch, capsys, algorithm, shared, inside
):
    settings = {
        "steps": 10 * 128,
        "agent": {"algorithm": algorithm, "shared_encoder": shared, "auxiliary_period": 3},
        "agent.auxiliary_rollouts": 4,
        "actor.objectives": "dynamics,drac",
        "critic.objectives": "mico,advantage",
    }
    train(tmp_path / "alone", settings)
    step, calls = Trainer.step, Counter()

    def interrupted(trainer, loss, *arguments, with_objectives):
        calls[with_objectives] += trainer.network.name != "critic"
        if calls[inside] == 10:  # of 6 + 8 in the first two phases; or in the fifth rollout
            raise KeyboardInterrupt
        return step(trainer, loss, *arguments, with_objectives=with_objectives)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "stopped", settings, "runtime.checkpoint_seconds=0")
    repscope.train(tmp_path / "stopped")
    assert f"from step {640 if inside else 512}" in capsys.readouterr().err
    assert weights(tmp_path / "stopped") == weights(tmp_path / "alone")
    assert untimed_log(tmp_path / "stopped") == untimed_log(tmp_path / "alone")


def test_a_checkpoint_writes_only_what_is_new_in_the_buffer(tmp_path):
    def blocks(steps):
        schedule = "agent.auxiliary_period=4", "agent.auxiliary_rollouts=4"
        train(tmp_path, "agent.algorithm=ppg", *schedule, f"steps={steps}")
        return {(f.name, f.stat().st_mtime_ns) for f in tmp_path.glob("checkpoints/block-*")}

    two, three, after_phase, next_one = map(blocks, (256, 384, 512, 640))
    assert two < three == after_phase
    assert (len(two), len(three), len(next_one - three), len(next_one)) == (2, 3, 1, 1)


def test_a_gymnasium_run_with_continuous_actions_resumes_exactly(tmp_path):
    settings = {
        "env": {"task": f"{EXAMPLES}/aim.py:Aim", "size": 0, "action_repeat": 2},
        "agent": {"encoder": "small", "algorithm": "dcpg"},
        "actor.objectives": "dynamics,drac",
    }
    train(tmp_path / "long", settings, "steps=1024", preset="gymnasium")
    assert train(tmp_path / "short", settings, preset="gymnasium").step == 256 * 2
    assert repscope.train(tmp_path / "short", "steps=1024").measure()["rows"] == 128
    assert weights(tmp_path / "short") == weights(tmp_path / "long")


def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path, capsys):
    train(tmp_path / "alone", "steps=512")
    run = train(tmp_path / "run", "steps=384", "runtime.checkpoint_seconds=0")
    older, newer = sorted(run.path.glob("checkpoints/*"))
    damage(newer)
    shutil.copytree(run.path, tmp_path / "lost")
    repscope.train(run.path, "steps=512")
    assert "is damaged" in capsys.readouterr().err
    assert weights(run.path) == weights(tmp_path / "alone")

    damage(tmp_path / "lost/checkpoints" / older.name)
    before = contents(tmp_path / "lost")
    with pytest.raises(repscope.UserError, match="every checkpoint"):
        repscope.train(tmp_path / "lost", "steps=512")
    assert contents(tmp_path / "lost") == before


@pytest.mark.cuda
def test_a_run_moves_between_gpu_and_cpu(tmp_path):
    run = repscope.train("assembly", "runtime.device=cuda", out=tmp_path, scale="smoke")
    assert next(run.encoders["shared"].parameters()).is_cuda
    assert run.measure()["rows"] == 128
    assert repscope.train(tmp_path, "runtime.device=cpu", "steps=512").step == 512
    assert repscope.train(tmp_path, "runtime.device=cuda", "steps=768").step == 768
    assert not next(repscope.load_run(tmp_path).encoders["shared"].parameters()).is_cuda
