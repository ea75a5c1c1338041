"""A project from its first loss, through a bug fix and a new seed, with no folder moved by hand."""

import json
import shutil

import pytest

import repscope
from repscope.studies.launchers.local import Local
from repscope.studies.worker import complete_run
from tests.folders import EXAMPLES
from tests.training import weights

STUDY = """
preset = "assembly"
seeds = [0]
settings = { measurement = { rows = 32, shuffles = 0 }, runtime.threads = 1 }
[methods.plain]
[methods.mine]
critic.objectives.mine.class = "loss.py:NextLatent"
"""


@pytest.fixture(scope="module", autouse=True)
def in_this_process():
    """Without workers of their own or a page, which other tests have."""

    def launch(self, groups):
        for job in (job for group in groups for job in group):
            complete_run(job.experiment, job.folder, keep_checkpoints=False)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Local, "launch", launch)
        patch.setattr("repscope.report.render.exports.to_pdf", lambda *_: b"")
        yield


@pytest.fixture(scope="module")
def begun(tmp_path_factory, in_this_process):
    home = tmp_path_factory.mktemp("iterating") / "project"
    home.mkdir()
    shutil.copy(EXAMPLES / "next_latent.py", home / "loss.py")
    (home / "study.toml").write_text(STUDY)
    repscope.run_study(home / "study.toml", out=home / "runs", scale="smoke")
    return home, shutil.copytree(home, home.with_name("saved"))


@pytest.fixture
def project(begun):
    home, saved = begun
    shutil.rmtree(home)
    return shutil.copytree(saved, home)


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_a_bug_fix_retrains_only_its_own_runs_and_keeps_the_old_ones(cli, project):
    runs, again = project / "runs", ("study", project / "study.toml", "--scale", "smoke", "--out")
    before = {name: weights(runs / name / "assembly/seed-0") for name in ("plain", "mine")}
    edit(project / "loss.py", ".detach()", "")
    listed = cli("status", runs)[1]
    assert ("loss.py has been edited" in listed, "1 finished, 1 outdated" in listed) == (True, True)
    assert "Its runs are outdated" in " ".join(cli("report", runs)[1].split())
    status, _, error = cli(*again, runs)
    assert (status, "--rerun-outdated" in error) == (2, True)

    assert cli(*again, runs, "--rerun-outdated")[0] == 0
    (old,) = runs.glob(".outdated/*/*/assembly/seed-0")
    assert weights(old) == before["mine"] != weights(runs / "mine/assembly/seed-0")
    assert weights(runs / "plain/assembly/seed-0") == before["plain"]
    assert "2 finished" in cli("status", runs)[1]


def test_status_names_the_key_that_outdates_a_run(cli, project):
    edit(project / "study.toml", "[methods.plain]", "[methods.plain]\nagent.clip_range = 0.3")
    assert "agent.clip_range was 0.2, and is now 0.3" in cli("status", project / "runs")[1]


def test_the_folder_alone_adds_a_seed_and_repeats_the_study(cli, project):
    runs = project / "runs"
    for name in ("loss.py", "study.toml"):
        (project / name).unlink()
    assert cli("study", runs, "--methods", "plain", "--seeds", "1", "--trust-code")[0] == 0
    assert cli("study", runs, "--methods", "mine", "--out", project / "b", "--trust-code")[0] == 0
    assert repscope.load_runs(runs)["seed"].tolist() == [0, 1, 0]
    assert weights(project / "b/mine/assembly/seed-0") == weights(runs / "mine/assembly/seed-0")


def test_new_settings_for_results_train_nothing(cli, project):
    run = project / "runs/mine/assembly/seed-0"
    written = (run / "weights.safetensors").stat().st_mtime_ns
    assert cli("study", project / "runs", "evaluation.episodes=6", "--trust-code")[0] == 0
    assert json.loads((run / "evaluation.json").read_text())["splits"]["test"]["episodes"] == 6
    assert (run / "weights.safetensors").stat().st_mtime_ns == written
    assert not (project / "runs/.outdated").exists()


def test_a_whole_study_is_evaluated_and_measured_over_training(cli, project):
    runs = project / "runs"
    assert len(json.loads(cli("evaluate", runs, "--over-training", "--json")[1])) == 2
    assert cli("measure", runs / "plain", "--over-training")[0] == 0
    curves = (
        repscope.load_curves(runs).set_index(["method", "metric", "step"])["value"].sort_index()
    )
    table = repscope.load_runs(runs).set_index("method")
    assert curves["mine", "snapshots/test_return"].iloc[-1] == table["test_return"]["mine"]
    for quantity in ("value", "forward_probe"):
        over = curves["plain", f"snapshots/shared_{quantity}"]
        assert over[0] == pytest.approx(table[f"untrained_{quantity}"]["plain"])
        assert over.iloc[-1] == table[f"shared_{quantity}"]["plain"]
    assert table["critic.objectives.mine.hidden_size"].isna().tolist() == [True, False]
    assert "agent.clip_range" not in table


def test_a_command_outdates_no_method_that_it_did_not_name(cli, project):
    runs, again = project / "runs", ("study", project / "study.toml", "--scale", "smoke", "--out")
    assert cli(*again, runs, "--methods", "mine", "steps=512", "--rerun-outdated")[0] == 0
    assert "2 finished" in cli("status", runs)[1]
    assert cli("study", runs, "--seeds", "1", "--trust-code")[0] == 0
    assert repscope.load_runs(runs)["step"].tolist() == [256, 256, 512, 512]
