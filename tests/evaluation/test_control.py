"""Runs in the control environments."""

import json
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

import repscope
from repscope.components.dotted import flatten
from repscope.config.experiment import resolve
from repscope.studies.study import read_study
from tests.folders import EXAMPLES, contents


def test_the_distractors_study_has_the_published_settings():
    chosen = {
        "agent.algorithm": "ppg",
        "agent.shared_encoder": False,
        "critic.objectives": "mico,dynamics",
    }
    published = {
        "steps": 25_000_000,
        "env.num_envs": 32,
        "env.num_levels": 32,
        "env.size": 64,
        "env.frame_stack": 3,
        "env.action_repeat": 1,
        "env.video_mode": "overlay",
        "agent.rollout_length": 128,
        "agent.minibatches": 8,
        "agent.discount": 0.999,
        "agent.scale_rewards": False,
        "agent.initialisation": "orthogonal",
        "agent.auxiliary_minibatch_rollouts": 1024 // 128,
        "critic.adam_epsilon": 1e-8,
        "critic.epochs": 1,
        "critic.objectives.mico.weight": 0.01,
        "critic.objectives.mico.target_rate": 0.05,
        "critic.objectives.dynamics.weight": 0.01,
        "measurement.steps": 2**15,
        "measurement.num_envs": 32,
    }
    source = {"preset": "distractors"} | flatten(read_study("video-distractors")[1].settings)
    assert published.items() <= resolve(source, "paper", chosen).config.flat().items()


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [
        ("ppo", "halfcheetah"),
        pytest.param("ppg", "humanoid", marks=pytest.mark.slow),
        ("dcpg", "ant"),
    ],
)
def test_each_algorithm_trains_on_distractors_and_is_measured(tmp_path, algorithm, task):
    settings = {
        "env": {"task": task, "size": 32},
        "agent": {"algorithm": algorithm, "shared_encoder": False},
        "actor.objectives": "dynamics",
        "critic.objectives": "mico",
    }
    run = repscope.train("distractors", settings, out=tmp_path, scale="smoke")
    assert {"actor/dynamics/other_action", "critic/mico/loss"} <= set(run.metrics[-1])
    result = run.measure()
    assert result["encoders"]["actor"]["inverse"]["neighbours"]["rows"] == 128
    assert result["world"]["video_source"] == "generated"
    assert json.loads((tmp_path / "run.json").read_text())["video_source"] == "generated"


@pytest.mark.parametrize("preset", ["distractors", "correlated"])
def test_a_run_resumes_exactly(tmp_path, preset):
    settings = "env.size=16", "env.action_repeat=2", "agent.encoder=small", "runtime.device=cpu"
    settings += "agent.algorithm=ppo", "shift.step=768", "evaluation.interval=0"
    for name, steps in [("long", 1280), ("short", 512), ("short", 1024), ("short", 1280)]:
        repscope.train(preset, *settings, f"steps={steps}", out=tmp_path / name, scale="smoke")
    long, short = (contents(tmp_path / name)["weights.safetensors"] for name in ("long", "short"))
    assert long == short


def test_an_agent_is_evaluated_in_any_colour_without_losing_its_own_result(cli, tmp_path):
    repscope.train("correlated", "env.size=32", out=tmp_path, scale="smoke")
    before = contents(tmp_path)
    red = json.loads(cli("evaluate", tmp_path, "env.colour=1,0,0", "--json")[1])
    assert (red["env"], "env.colour" in red["modified"]) == ({"env.colour": [1, 0, 0]}, True)
    assert red["splits"] != json.loads(before["evaluation.json"])["splits"]
    assert contents(tmp_path) == before
    assert "change the observations' shape" in cli("evaluate", tmp_path, "env.size=16")[2]


@pytest.mark.slow
def test_tasks_with_their_own_action_repeats_share_a_report(tmp_path):
    for task in ("cartpole_swingup", "finger_spin"):
        settings = f"env.task={task}", "env.size=16", "critic.objectives=cmid"
        repscope.train("correlated", *settings, out=tmp_path / task, scale="smoke")
    assert "8 on cartpole_swingup, 2 on finger_spin" in repscope.write_report(tmp_path).read_text()


@pytest.mark.parametrize(
    "environment",
    [
        ["assembly"],
        ["procgen"],
        ["distractors", "env.size=25"],
        ["shortcut"],
        ["correlated", "env.size=32"],
        ["gymnasium", f"env.task={EXAMPLES}/aim.py:Aim"],
    ],
    ids=lambda environment: environment[0],
)
def test_every_environment_is_previewed_and_filmed(cli, tmp_path, environment):
    assert cli("preview", *environment, "--out", tmp_path / "sheet.png")[0] == 0
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert (np.ptp(np.asarray(sheet), axis=2) > 30).mean() > 0.03

    repscope.train(*environment, "steps=1", out=tmp_path / "run", scale="smoke")
    status, out, error = cli("evaluate", tmp_path / "run", "--video", "--json")
    assert (status, set(json.loads(out)["splits"])) == (0, {"train", "test"})
    videos = sorted(tmp_path.glob("run/videos/*.mp4"))
    assert [str(video) in error for video in videos] == [True, True]
    with av.open(videos[0]) as container:
        frames = [
            frame.to_ndarray(format="gray").astype(int) for frame in container.decode(video=0)
        ]
    assert len(frames) >= 48
    assert np.abs(frames[0] - frames[10]).max() > 30


def test_without_pyav_a_video_is_a_gif(tmp_path, monkeypatch):
    run = repscope.train("assembly", out=tmp_path, scale="smoke")
    monkeypatch.setitem(sys.modules, "av", None)
    with Image.open(run.record()[0]) as video:
        assert (video.format, video.n_frames > 10) == ("GIF", True)


NO_OPENGL = """
import os, sys
os.environ.pop("MUJOCO_GL", None)
sys.modules["OpenGL"] = None
import repscope
for preset in ("distractors", "correlated"):
    with repscope.make_env(preset, num_envs=1) as env:
        assert env.reset().std() > 10
if sys.platform == "linux":
    mapped = open("/proc/self/maps").read()
    assert not any(name in mapped for name in ("libGL.", "libEGL", "libOSMesa", "libOpenGL"))
"""


def test_the_environments_load_no_opengl_and_leave_no_trace(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", NO_OPENGL], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())
