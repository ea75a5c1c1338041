"""Damaged files and limits: what can be rebuilt is, and `status` says what `train` will do."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

import repscope
from repscope.runs import run as run_module
from repscope.system.machine import cgroup_memory_limits
from tests.folders import contents
from tests.training import train, untimed_log, wait_for, weights


@pytest.fixture
def folder(smoke_run, tmp_path):
    return shutil.copytree(smoke_run, tmp_path / "run")


def cut(file, keep):
    file.write_bytes(file.read_bytes()[:keep])


def status(folder):
    (row,) = repscope.load_runs(folder).itertuples()
    return row.state, row.error


def limited(limit, value, *arguments):
    command = [sys.executable, "-m", "repscope", *map(str, arguments)]
    return subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(limit, (value, value)),
    )


@pytest.mark.parametrize(
    "name", ["weights.safetensors", "metrics.jsonl", "config.toml", "run.json"]
)
@pytest.mark.parametrize("keep", [0, 200, None])
def test_a_file_that_is_cut_or_gone_is_rebuilt(cli, folder, smoke_run, name, keep):
    (folder / name).unlink() if keep is None else cut(folder / name, keep)
    state, advice = status(folder)
    assert (state, "rebuilds it" in advice) == ("damaged", True)
    code, _, error = cli("train", folder)
    assert (code, f"warning: {folder / name}" in error, "is complete" in error) == (0, True, True)
    assert contents(folder) | {"run.json": 0} == contents(smoke_run) | {"run.json": 0}
    assert json.loads((folder / "run.json").read_text())["scale"] == "smoke"
    assert "<h1>" in repscope.write_report(folder).read_text()


def test_a_configuration_cut_between_two_lines_is_not_filled_with_defaults(folder, smoke_run):
    cut(file := folder / "config.toml", file.read_text().index("[actor]"))
    with pytest.raises(repscope.UserError, match="rebuilds it"):
        repscope.load_run(folder)
    assert repscope.train(folder).config == repscope.load_run(smoke_run).config


@pytest.mark.parametrize("name", ["weights.safetensors", "config.toml", "checkpoints"])
def test_what_cannot_be_rebuilt_gets_the_same_advice_from_both(cli, folder, name):
    if name == "checkpoints":
        (folder / "run.json").write_text(
            (folder / "run.json").read_text().replace("complete", "stopped")
        )
    else:
        cut(folder / name, 200)
    for file in folder.glob("checkpoints/*"):
        cut(file, 200)
    (state, advice), before = status(folder), contents(folder)
    assert (state, "from a backup" in advice) == ("damaged", True)
    assert cli("train", folder)[::2] == (2, f"error: {advice}\n")
    assert contents(folder) == before


def test_a_torn_log_is_whole_again_after_a_resume(tmp_path):
    train(tmp_path / "long", "steps=512")
    train(tmp_path / "short")
    record = tmp_path / "short/run.json"
    record.write_text(record.read_text().replace("complete", "stopped"))
    cut(tmp_path / "short/metrics.jsonl", -20)
    repscope.train(tmp_path / "short", "steps=512")
    assert untimed_log(tmp_path / "short") == untimed_log(tmp_path / "long")
    assert weights(tmp_path / "short") == weights(tmp_path / "long")


def test_a_row_that_is_beyond_repair_is_left_out(folder, recwarn):
    log = folder / "metrics.jsonl"
    log.write_text(log.read_text().replace('"step": 128', '"step": 1{"step'))
    assert [row["step"] for row in repscope.load_run(folder).metrics] == [256]
    assert any("line 1 of" in str(each.message) for each in recwarn)


def test_a_damaged_result_is_computed_again(folder, smoke_run, recwarn):
    cut(folder / "evaluation.json", 50)
    assert repscope.load_run(folder).evaluate() == repscope.load_run(smoke_run).evaluate()
    assert any("until it is computed again" in str(each.message) for each in recwarn)


def test_what_a_killed_process_was_writing_is_removed(folder):
    with subprocess.Popen(["true"]) as ended:
        names = [f".{name}.{ended.pid}.partial" for name in ("run.json", "evaluation.json")]
    in_use = {f".saliency.json.{writer}.partial" for writer in (os.getpid(), f"node-0.{ended.pid}")}
    for name in (*names, *in_use):
        (folder / name).touch()
    repscope.train(folder)
    assert {file.name for file in folder.glob(".*.partial")} == in_use


def test_sigterm_in_the_final_evaluation_leaves_the_run_stopped(tmp_path, monkeypatch):
    def interrupted(*arguments):
        signal.raise_signal(signal.SIGTERM)
        wait_for(lambda: False, seconds=60, every=0.01)

    monkeypatch.setattr("repscope.runs.stopping.PATIENCE_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(run_module, "evaluate_model", interrupted)
        train(tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["status"] == "stopped"
    assert train(tmp_path).evaluate()["step"] == 256


@pytest.mark.slow
def test_a_limit_on_the_size_of_files_is_named(tmp_path):
    command = "train", "assembly", "--scale", "smoke", "--out", tmp_path
    done = limited(resource.RLIMIT_FSIZE, 100_000, *command)
    assert (done.returncode, "ulimit -f" in done.stderr) == (1, True), done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.slow
def test_a_limit_on_memory_is_kept_to(tmp_path):
    command = "train", "shortcut", "agent.hidden_size=15k", "--out", tmp_path / "run"
    done = limited(resource.RLIMIT_AS, 10**10, *command)
    assert (done.returncode, "this machine has 10.0 GB" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("agent.hidden_size=1M", "less than or equal to 65536"),
        ("agent.hidden_size=65536", "this run needs about"),
        ("agent.channels=65536", "this run needs about"),
        ("critic.objectives.cmid.hidden_size=1M", "this run needs about"),
        ("env.frame_stack=1G", "less than or equal to 1024"),
        ("evaluation.num_envs=1G", "less than or equal to 65536"),
        ("env.colour=" + "[" * 5000 + "]" * 5000, "more than 32 deep"),
        ("critic.objectives.cmid" + ".x" * 5000 + "=1", "more than 32 deep"),
    ],
    ids=lambda text: text[:30],
)
def test_a_size_beyond_the_limits_is_refused(cli, tmp_path, key, message):
    code, _, error = cli("train", "shortcut", key, "--out", tmp_path / "run")
    assert (code, message in error, (tmp_path / "run").exists()) == (2, True, False), error


@pytest.mark.parametrize(
    "text", ["x = " + "[" * 5000 + "]" * 5000, "x" + ".x" * 500 + " = 1"], ids=len
)
def test_a_file_that_nests_too_deep_is_refused(cli, tmp_path, text):
    (tmp_path / "study.toml").write_text(text)
    assert "more than 32 deep" in cli("study", tmp_path / "study.toml", "--out", tmp_path)[2]


def test_the_limits_of_every_enclosing_cgroup_are_read(tmp_path):
    limits = {"job/memory.max": 5, "job/step/memory.max": "max", "other/memory.max": 1}
    files = limits | {"memory/old/memory.limit_in_bytes": 7}
    files = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    files["proc/self/cgroup"] = "4:memory:/old/task\n3:cpu:/other\n0::/job/step"
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert list(cgroup_memory_limits(tmp_path)) == [7, 5]
