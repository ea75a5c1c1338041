"""Calls from a notebook leave the user's process as it was."""

import random
import sys

import numpy as np
import torch

import repscope
from repscope.system import machine

NOISY = """
import random, numpy as np, torch

class Noisy(torch.nn.Flatten):
    def __init__(self, shape):
        super().__init__()

    def forward(self, images):
        noise = random.random() + np.random.rand() + torch.rand(())
        return super().forward(images) / 255 + noise
"""


def state():
    return (
        (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        (torch.get_rng_state().tolist(), random.getstate(), repr(np.random.get_state())),  # noqa: NPY002
        (
            list(sys.path),
            list(sys.meta_path),
            len(torch.nn.modules.module._global_forward_pre_hooks),
        ),
    )


def test_training_and_measuring_change_no_setting_random_state_or_path(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "ctypes", None)  # so that tuning the allocator would fail
    (tmp_path / "noisy.py").write_text(NOISY)
    keys = f"agent.encoder={tmp_path}/noisy.py:Noisy", "runtime.threads=2", "runtime.bf16=true"
    repscope.train("assembly", out=tmp_path / "first", scale="smoke")  # whose imports add finders
    before = state()
    run = repscope.train("assembly", *keys, out=tmp_path / "run", scale="smoke")
    run.measure()
    with run.make_env() as env:
        steps = repscope.collect(env, lambda images: np.ones(len(images), int), steps=1024)
    repscope.measure(steps, {"mine": lambda x: run.encoders["shared"](x)}, rows=64, shuffles=0)
    assert state() == before


def test_speed_ups_stay_with_the_work_that_asked_for_them(tmp_path):
    run = repscope.train("assembly", "runtime.bf16=true", out=tmp_path, scale="smoke")
    images = torch.full((1, 3, 6, 16), 100.0)
    run.evaluate(again=True)
    plain = repscope.load_run(tmp_path).encoders["shared"](images)
    assert torch.equal(run.encoders["shared"](images), plain)
