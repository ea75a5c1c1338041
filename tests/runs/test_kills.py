"""SIGKILL at 200 random moments, over both families and what can be added to them."""

import os
import random
import shutil
import signal
import time
from contextlib import suppress

import pytest

import repscope
from tests.folders import EXAMPLES, ROOT
from tests.training import RUNTIME, in_process, results, train, untimed_log, wait_for, weights

pytestmark = pytest.mark.kills

NORMALISED = f"agent.encoder={ROOT}/tests/objectives/tiny.py:Normalised"
DQN = f"agent.class={EXAMPLES}/dqn.py:Dqn agent.options.updates=2"
RUNS = {
    "cmid on ppg": "assembly agent.algorithm=ppg critic.objectives=cmid,curl steps=1536",
    "batch norm": f"assembly {NORMALISED} critic.objectives=ted,spr steps=1024",
    "own algorithm": f"assembly {DQN} steps=2048",
    "transfer": "assembly actor.encoder_from=SOURCE:critic actor.freeze_encoder=true steps=2048",
    "pretrained": "assembly agent.encoder=hf:facebook/dinov2-small@14px steps=384",
    "compiled": "sorting runtime.compile=true evaluation.interval=512 steps=1024",
    "recurrent": "memory agent.memory=lstm agent.algorithm=ppg steps=1024",
    "vector": "gymnasium env.task=Pendulum-v1 agent.algorithm=sac env.time_limit=20 steps=90",
    "treated": "sorting actor.objectives=redo,reset,pfo actor.objectives.redo.interval=4 "
    "actor.objectives.reset.interval=256 shift.sequence=[{rule=1},{rule=2}] "
    "shift.interval=256 steps=1024",
    "minigrid": "minigrid env.task=DoorKey-5x5-v0 steps=2048",
    "atari": "atari env.task=pong env.time_limit=400 steps=2048",
    "many envs": "shortcut env.num_envs=3 agent.updates_per_step=0.4 agent.buffer_size=40 "
    "steps=180",
    "state vector": "shortcut agent.state_vector=both critic.objectives=drac,spr steps=90",
    "overlap": "sprites agent.overlap=true critic.objectives=cmid steps=80",
}
STUDIES = {
    "sweep": """preset = "assembly"
        sweep.actor.learning_rate = [1e-3, 2e-3]
        settings.measurement.snapshots = true
        [methods.ppo]""",
    "shift": """preset = "sprites"
        settings.saliency.after_training = true
        settings.intervention = { erase = "colour", controls = 1 }
        methods.reversed.env.test_correlation = 0.05
        methods.uncorrelated.env.test_correlation = 0.5""",
}
KILLS_A_RUN, KILLS_A_STUDY = 13, 9
assert KILLS_A_RUN * len(RUNS) + KILLS_A_STUDY * len(STUDIES) == 200


def in_own_group(function, *arguments, **options):
    os.setsid()
    function(*arguments, **options)


def written(folder):
    """When each file was, as far as that can be told while they come and go."""
    times = set()
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):
            times.add(file.stat().st_mtime)
    return times


def survives(kills, start, outcome, folder):
    """Kill the work, with all that it started, until it ends; then begin it again.

    A kill comes after the first write, as before it there is nothing to lose.
    """
    (process := start(alone := folder / "alone")).join()
    assert process.exitcode == 0
    seconds, chance, killed = time.time() - min(written(alone)), random.Random(0), folder / "killed"
    while kills:
        before, process = written(killed), start(killed)
        wait_for(lambda b=before, p=process: written(killed) - b or not p.is_alive(), every=0.02)
        process.join(chance.uniform(0, 0.5) * seconds)
        if process.is_alive():
            with suppress(ProcessLookupError):  # it has just ended
                os.killpg(process.pid, signal.SIGKILL)
            process.join()
            if kills := kills - (process.exitcode == -signal.SIGKILL):
                continue
            (process := start(killed)).join()
        assert process.exitcode == 0
        assert outcome(killed) == outcome(alone)
        shutil.rmtree(killed)


@pytest.mark.parametrize("name", RUNS)
def test_a_killed_run_ends_as_if_left_alone(name, smoke_run, tmp_path):
    preset, *keys = RUNS[name].replace("SOURCE", str(smoke_run)).split()
    keys.append("runtime.checkpoint_seconds=0")

    def outcome(out):
        snapshots = {file.name: file.read_bytes() for file in out.glob("snapshots/*.safetensors")}
        return weights(out), untimed_log(out), snapshots, (out / "evaluation.json").read_text()

    def start(out):
        return in_process(in_own_group, train, out, *keys, preset=preset)

    survives(KILLS_A_RUN, start, outcome, tmp_path)


@pytest.mark.parametrize("name", STUDIES)
def test_a_killed_study_ends_as_if_left_alone(name, tmp_path):
    (file := tmp_path / "study.toml").write_text(STUDIES[name])
    keys = *RUNTIME, "runtime.checkpoint_seconds=0", "measurement.rows=32"
    options = {"scale": "smoke", "seeds": [0], "workers": 1}

    def start(out):
        return in_process(in_own_group, repscope.run_study, file, *keys, out=out, **options)

    survives(KILLS_A_STUDY, start, results, tmp_path)
