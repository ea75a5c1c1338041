import os

import pytest
import torch
from hypothesis import settings

import repscope
from repscope.cli.main import main
from repscope.envs.actions import Box
from repscope.system.machine import tune_process

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # for the processes that tests start
torch.set_num_threads(1)  # most tests' tensors are too small to share out
tune_process()
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, giving its status, output and error stream."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory):
    """The folder of a finished decoupled run. Copy it before changing it."""
    out = tmp_path_factory.mktemp("smoke") / "run"
    repscope.train("assembly", "agent.shared_encoder=false", out=out, scale="smoke")
    return out


@pytest.fixture
def float64(monkeypatch):
    """Also for the actions that the environment is given, which it records."""
    monkeypatch.setattr(Box, "executed", lambda self, actions, num_envs: actions)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def no_figures(monkeypatch):
    """For tests of a report's words, as drawing takes nearly all of its time."""
    monkeypatch.setattr("repscope.report.render.exports.to_pdf", lambda *_: b"")
