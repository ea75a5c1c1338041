"""The package as users get it, and the folders that the last release really writes."""

import json
import os
import subprocess
import sys
import venv

import pytest
import torch
from safetensors.torch import load

import repscope
from tests.folders import ROOT
from tests.training import weights

pytestmark = pytest.mark.release

RELEASES = {"0.1.0": "0d54557", "0.2.0": "8e0ffaf"}
OLD_FOLDERS = """
import os, signal, repscope
from repscope.runs.loop import TrainingLog
assert repscope.__version__ == os.environ["VERSION"]
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
repscope.run_study("old.toml", out="study", scale="smoke", workers=1)
RUNS = {
    "on": ("assembly", "agent.algorithm=dcpg", "critic.objectives=mico", "steps=1024"),
    "off": ("shortcut", "critic.objectives=cmid", "runtime.log_interval=5", "steps=90"),
    "rendered": ("gymnasium", "env.task=CartPole-v1", "env.size=16", "steps=1024"),
}
if repscope.__version__ != "0.1.0":
    RUNS["state-on"] = "shortcut", "agent.algorithm=ppg", "agent.state_vector=critic", "steps=1024"
    RUNS["state-off"] = "shortcut", "agent.state_vector=both", "runtime.log_interval=5", "steps=90"
for name, keys in RUNS.items():
    repscope.train(*keys, out=f"{name}-finished", scale="smoke").measure()
write = TrainingLog.write
def stop_halfway(log, step, metrics):
    write(log, step, metrics)
    if step >= half:
        os.kill(os.getpid(), signal.SIGINT)
TrainingLog.write = stop_halfway
for (name, keys), half in zip(RUNS.items(), (384, 40, 384, 384, 40)):
    try:
        repscope.train(*keys, out=f"{name}-half", scale="smoke")
    except KeyboardInterrupt:
        pass
"""
OLD_STUDY = """
preset = "assembly"
seeds = [0, 1]
methods.shared = {}
methods.decoupled.agent.shared_encoder = false
"""


def run(*command, cwd, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(command, cwd=cwd, env=inherited | variables, check=True)


@pytest.fixture(scope="module", params=RELEASES)
def old(tmp_path_factory, request):
    home = tmp_path_factory.mktemp("release")
    run("git", "archive", "--output", home / "source.tar", RELEASES[request.param], "src", cwd=ROOT)
    run("tar", "xf", "source.tar", cwd=home)
    (home / "old.toml").write_text(OLD_STUDY)
    run(
        sys.executable,
        "-c",
        OLD_FOLDERS,
        cwd=home,
        PYTHONPATH=str(home / "src"),
        VERSION=request.param,
    )
    return home


@pytest.mark.parametrize("family", ["on", "off", "rendered", "state-on", "state-off"])
@pytest.mark.parametrize(("name", "state"), [("finished", "finished"), ("half", "stopped")])
def test_a_run_of_the_release_opens_resumes_is_measured_and_reported(cli, old, family, name, state):
    folder = old / f"{family}-{name}"
    if not folder.exists():
        pytest.skip("that release had no state vectors")
    assert repscope.load_runs(folder)["state"].tolist() == [state]
    log, saved = repscope.load_run(folder).metrics, folder / "information.json"
    before = json.loads(saved.read_text())["encoders"] if state == "finished" else {}
    for command in ("train", "evaluate", "measure", "saliency", "report"):
        assert cli(command, folder)[0] == 0, command
    resumed = repscope.load_run(folder, at="final")
    assert (resumed.metrics[: len(log)], resumed.step) == (log, resumed.config["steps"])
    if not family.startswith("state"):  # whose episodes restart, as their states were not saved
        tensors = (load(weights(each)) for each in (folder, old / f"{family}-finished"))
        torch.testing.assert_close(*tensors, rtol=0, atol=0)
    elif before:  # the reference now has the state beside the image
        del before["observation"]
    after = json.loads(saved.read_text())["encoders"]
    assert after["untrained"]["value"]["probe"]
    for encoder, entries in before.items():
        for metric, entry in entries.items():
            assert after[encoder][metric]["neighbours"]["nats"] == pytest.approx(
                entry["nats"], abs=1e-3
            )


def test_a_study_of_the_release_is_reported_and_takes_another_seed(cli, old):
    trained = {file: file.read_bytes() for file in old.glob("study/*/*/*/weights.safetensors")}
    assert (len(trained), cli("report", old / "study")[0]) == (4, 0)
    again = "study", old / "old.toml", "--out", old / "study", "--scale", "smoke"
    assert cli(*again, "--seeds", "0,1,2")[0] == 0
    assert "6 finished" in cli("status", old / "study")[1]
    assert all(file.read_bytes() == data for file, data in trained.items())
    assert repscope.load_runs(old / "study")["untrained_value_probe"].notna().all()


def test_the_wheel_and_a_git_url_install_the_same_files_and_run_the_demo(tmp_path):
    venv.create(tmp_path / "empty", with_pip=True)
    scripts, url = tmp_path / "empty/bin", f"git+{ROOT.as_uri()}"
    pip = scripts / "python", "-m", "pip", "--quiet"

    def installed():
        (package,) = tmp_path.glob("empty/lib/*/site-packages/repscope")
        files = (each for each in package.rglob("*") if each.is_file() and each.suffix != ".pyc")
        return {file.relative_to(package): file.read_bytes() for file in files}

    run(*pip, "install", "--constraint", ROOT / "constraints.txt", url, cwd=tmp_path)
    from_git = installed()
    run(*pip, "wheel", "--no-deps", url, cwd=tmp_path)
    run(*pip, "install", "--force-reinstall", "--no-deps", *tmp_path.glob("*.whl"), cwd=tmp_path)
    assert installed() == from_git
    run(scripts / "repscope", "demo", cwd=tmp_path)
    assert repscope.load_runs(tmp_path / "runs/demo")["state"].tolist() == ["finished"] * 6
    assert "figure-information" in (tmp_path / "runs/demo/report.html").read_text("utf-8")
