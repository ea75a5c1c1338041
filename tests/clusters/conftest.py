"""A study that real clusters run, and what the local launcher makes of it."""

import socket
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

import repscope
from repscope.store.folder import RunFolder
from repscope.store.log import last_logged_step
from tests.training import results

SLOW = """
import pathlib, time, repscope

class Slow(repscope.Objective):
    def loss(self, batch):
        if pathlib.Path(__file__).with_name("slow").exists():
            time.sleep(1.5)
        return {"size": batch.latents.square().mean()}
"""
STUDY = """preset = "shortcut"
seeds = [0]
settings.runtime = {threads = 1, device = "cpu", tensorboard = false, log_interval = 1}
[methods.slow]
critic.objectives.slow.class = "slow.py:Slow"
[methods.reversed]
[methods.uncorrelated]
env.test_correlation = 0.5
[methods.sac]
agent.algorithm = "sac"
"""


@dataclass
class Study:
    """Its method `slow` idles in each update until `hurry`, so it can be caught mid-run."""

    file: Path
    settings = "steps=140", "shift.step=120", "evaluation.interval=60", "agent.random_steps=8"

    def command(self, out):
        return "study", self.file, *self.settings, "--scale", "smoke", "--out", out

    def run(self, out, **options):
        return repscope.run_study(self.file, *self.settings, out=out, scale="smoke", **options)

    def slow_run(self, out):
        return RunFolder(out / "slow/shortcut/seed-0")

    def slow_step(self, out):
        return last_logged_step(self.slow_run(out).metrics_file)

    def dawdle(self):
        self.file.with_name("slow").touch()

    def hurry(self):
        self.file.with_name("slow").unlink(missing_ok=True)


@pytest.fixture(scope="session")
def only_loopback():
    if [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] != ["lo"]:
        pytest.fail("these tests start servers. Use make test-ray or make test-slurm.")


@pytest.fixture(scope="session")
def study(tmp_path_factory, only_loopback):
    home = tmp_path_factory.mktemp("study")
    (home / "slow.py").write_text(SLOW)
    (home / "study.toml").write_text(STUDY)
    return Study(home / "study.toml")


@pytest.fixture(scope="session")
def local_results(study):
    study.hurry()
    found = results(study.run(study.file.with_name("local")).parent)
    assert len(found) == 4
    return found
