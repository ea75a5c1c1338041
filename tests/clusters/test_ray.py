"""Studies on real Ray clusters."""

import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.training import results, wait_for

pytestmark = pytest.mark.ray
ADDRESS = "127.0.0.1:6379"


def servers():
    listening = [each.laddr for each in psutil.net_connections() if each.status == "LISTEN"]
    return [each._replace(ip=each.ip.removeprefix("::ffff:")) for each in listening]


def kill_tree(root):
    """As a power cut would: all are frozen first, so that none sees another die."""
    with suppress(psutil.NoSuchProcess):
        tree = [root, *root.children(recursive=True)]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in tree:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)


@pytest.fixture(autouse=True)
def home(only_loopback, monkeypatch):
    """Ray's files and its token, which would otherwise go in the user's home."""
    with tempfile.TemporaryDirectory() as folder:  # short, as sockets go in it
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        yield Path(folder)


@pytest.fixture
def start_node(home):
    environment, nodes = os.environ | {"PYTHONUNBUFFERED": "1"}, []

    def start(*options):
        command = [Path(sys.executable).with_name("ray"), "start", "--block", *options]
        command += ["--node-ip-address=127.0.0.1", "--disable-usage-stats"]
        command += ["--object-store-memory=100000000"]
        with (log := home / f"node-{len(nodes)}.log").open("w") as stream:
            nodes.append(node := psutil.Popen(command, stdout=stream, env=environment))
        wait_for(lambda: "runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node

    yield start
    for node in nodes:
        kill_tree(node)
        node.communicate()


@pytest.fixture
def start_study(study, tmp_path):
    programs = []

    def start(*options):
        arguments = map(str, (*study.command(tmp_path), "--on", "ray", *options))
        deaf = "sh", "-c", 'trap "" INT; exec "$@"', "sh"  # as is all that a script starts with &
        programs.append(psutil.Popen([*deaf, sys.executable, "-m", "repscope", *arguments]))
        return programs[-1]

    yield start
    for program in programs:
        kill_tree(program)
        program.communicate()


def run_in_training(node, study):
    """The folder of an unfinished run with a checkpoint, if a worker of this node has one."""
    for process in node.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            for path in (Path(file.path) for file in process.open_files()):
                if path.name == "metrics.jsonl" and study in path.parents:
                    return path.parent if any(path.parent.glob("checkpoints/step-*")) else None
    return None


def test_a_study_on_two_nodes_outlives_one_of_them(
    study, local_results, start_node, start_study, tmp_path
):
    start_node("--head", "--port=6379", "--include-dashboard=false", "--num-cpus=1")
    second = start_node(f"--address={ADDRESS}", "--num-cpus=1")
    study.dawdle()
    program = start_study("--address", ADDRESS, "runtime.checkpoint_seconds=0.5")
    victim = wait_for(lambda: program.poll() is not None or run_in_training(second, tmp_path))
    assert program.poll() is None
    assert {each.ip for each in servers()} == {"127.0.0.1"}
    kill_tree(second)
    assert not (victim / "information.json").exists()
    study.hurry()

    assert program.wait() == 0
    # A run that shares its training also resumes at the shift, which is step 120.
    assert re.search(r"resuming .* step (?!120\.)", (victim / "worker.log").read_text())
    assert results(tmp_path) == local_results
    assert (tmp_path / "report.html").is_file()


def test_a_cluster_of_its_own_keeps_to_loopback_and_stops_at_a_checkpoint(
    study, local_results, start_study, tmp_path
):
    study.dawdle()
    program = start_study("--methods", "slow")
    wait_for(lambda: program.poll() is not None or study.slow_step(tmp_path) > 8)
    assert {each.ip for each in servers()} == {"127.0.0.1"}
    assert 8265 not in {each.port for each in servers()}  # the dashboard's
    program.send_signal(signal.SIGTERM)
    assert program.wait() == 130
    record = study.slow_run(tmp_path).record()
    assert (record.status, record.step) == ("stopped", study.slow_step(tmp_path))

    study.hurry()
    assert start_study("--methods", "slow").wait() == 0
    assert results(tmp_path) == {(run := "slow/shortcut/seed-0"): local_results[run]}


def test_a_run_that_no_node_can_hold_is_refused(study, tmp_path):
    arguments = map(str, (*study.command(tmp_path / "out"), "--on", "ray", "--cpus", 9999))
    done = subprocess.run([sys.executable, "-m", "repscope", *arguments], capture_output=True)
    assert (done.returncode, b"no Ray node has 9999 CPUs" in done.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


SEES = """
import os, repscope

class Sees(repscope.Objective):
    def loss(self, batch):
        raise OSError(f"sees [{os.environ.get('CUDA_VISIBLE_DEVICES')}]")
"""


@pytest.mark.parametrize(
    ("chip", "options", "seen"),
    [("A100", ["--gpus", "0"], ""), ("A100", [], "0"), ("M2-Pro", [], "")],
)
def test_a_run_sees_only_the_gpus_that_it_is_given_and_apples_is_not_given(
    start_node, tmp_path, monkeypatch, chip, options, seen
):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    head = "--head", "--port=6379", "--include-dashboard=false", "--num-cpus=1", "--num-gpus=1"
    start_node(*head, f'--resources={{"accelerator_type:{chip}": 1}}')
    (tmp_path / "sees.py").write_text(SEES)
    (tmp_path / "study.toml").write_text(
        'preset = "assembly"\nseeds = [0]\nmethods.a.critic.objectives.a.class = "sees.py:Sees"'
    )
    command = [sys.executable, "-m", "repscope", "study", "study.toml", "--scale", "smoke"]
    command += ["--out", "out", "--on", "ray", "--address", ADDRESS, *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"sees [{seen}]" in done.stderr
