"""Gymnasium's MuJoCo tasks, each time in a new process, as OpenGL binds for a process's life."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import gc, sys, gymnasium, numpy as np, repscope

def wrapped():
    env = gymnasium.make("InvertedPendulum-v5", render_mode="rgb_array", width=48, height=48)
    env.reset(seed=0)  # the wrapper draws an unseeded state, and the camera aims at the first
    return gymnasium.wrappers.AddRenderObservation(env)

gymnasium.register("Wrapped-v0", wrapped)
small = {"width": 48, "height": 48}

def make(task):
    keys = {} if task == "Wrapped-v0" else {"kwargs": small, "pictures": "render"}
    return repscope.make_env("gymnasium", task=task, num_envs=2, size=0, **keys)

def play(env):
    return env.step(np.zeros((2, 1))).observation

with make(sys.argv[1]) as alone:
    expected = [play(alone) for _ in range(3)]
training = make(sys.argv[1])
with make("Hopper-v5") as other:
    frames = [play(training)]
frames.append(play(training))
make("Hopper-v5")
gc.collect()
frames.append(play(training))
assert np.ptp(expected) > 50
assert np.abs(np.subtract(frames, expected, dtype=int)).mean() < 0.1
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "backend"),
    [("InvertedPendulum-v5", "egl"), ("InvertedPendulum-v5", None), ("Wrapped-v0", None)],
)
def test_frames_do_not_depend_on_other_environments_opening_and_closing(task, backend):
    screen = "MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY"
    variables = {name: value for name, value in os.environ.items() if name not in screen}
    variables |= {"MUJOCO_GL": backend} if backend else {}
    command = [sys.executable, "-c", SCRIPT, task]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
