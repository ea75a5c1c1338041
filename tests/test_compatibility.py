"""What a release stored opens whole. Nothing under `fixtures/format-N` of a release may change.

In format 1, repscope 0.1.0 wrote the two runs, and 0.2.0 the two studies.
"""

import json
import shutil

import pytest

import repscope
from repscope.report.data.reading import compare
from repscope.store.migrations import FORMAT_VERSION
from repscope.studies.launchers.local import Local
from repscope.studies.worker import complete_run
from tests.folders import ROOT, contents

FIXTURES = ROOT / "tests/fixtures"
RUNS = sorted(f"{each.parent.name}/{each.name}" for each in FIXTURES.glob("format-*/*-policy"))
STUDIES = sorted(f"{each.parent.name}/{each.name}" for each in FIXTURES.glob("format-*/*-study"))


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / "folder")


def stored(file):
    return json.loads(file.read_text())


@pytest.mark.parametrize("name", RUNS + STUDIES)
def test_reading_a_folder_finds_all_of_it_and_changes_nothing(
    cli, copy, name, tmp_path, no_figures
):
    folder = copy(name)
    before = contents(folder)
    table = repscope.load_runs(folder)
    for row in table.itertuples():
        run = repscope.load_run(row.path)
        saved = stored(run.path / "evaluation.json")
        assert (row.state, row.test_return) == ("finished", saved["splits"]["test"]["mean_return"])
        assert (run.step, run.metrics[-1]["step"]) == (saved["step"], run.config["steps"])
    assert len(repscope.load_curves(folder)) > 10
    for command in (["status"], ["report", "--out", tmp_path / "page.html"]):
        status, _, error = cli(*command, folder)
        assert (status, "warning" in error) == (0, False), error
    assert contents(folder) == before


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_evaluated_measured_and_trained_on(copy, name):
    folder = copy(name)
    saved, run = stored(folder / "evaluation.json"), repscope.load_run(folder)
    assert run.evaluate(again=True)["splits"]["test"] == pytest.approx(
        saved["splits"]["test"], abs=1e-3
    )
    assert run.measure()["encoders"]["untrained"]["forward"]["nats"] > 0
    longer = run.config["steps"] + 128
    assert repscope.train(folder, f"steps={longer}").metrics[-1]["step"] == longer
    assert stored(folder / "run.json")["format_version"] == FORMAT_VERSION


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_goes_on_from_its_folder_and_trains_nothing_twice(
    copy, name, monkeypatch, no_figures
):
    def launch(self, groups):
        for job in (job for group in groups for job in group):
            complete_run(job.experiment, job.folder, keep_checkpoints=True)

    monkeypatch.setattr(Local, "launch", launch)
    folder = copy(name)
    before = {file: file.read_bytes() for file in folder.rglob("*.safetensors")}
    repscope.run_study(folder, seeds=[0, 1], methods=compare([folder]).methods[:1])
    assert set(repscope.load_runs(folder)["state"]) == {"finished"}
    assert len(compare([folder]).runs_of(compare([folder]).methods[0])) == 2
    assert all(file.read_bytes() == data for file, data in before.items())


def test_format_1_keeps_both_estimates_and_gives_the_probes_by_default(copy):
    folder = copy("format-1/on-policy-study")
    (file,) = folder.glob("*/*/seed-0/information.json")
    old, (row,) = stored(file), repscope.load_runs(folder).itertuples()
    entry = old["encoders"]["shared"]["forward"]
    assert (row.shared_forward, row.shared_forward_neighbours) == (
        entry["probe"]["nats"],
        entry["nats"],
    )
    logged = set(repscope.load_curves(folder)["metric"])
    assert "information/shared/value_neighbours" in logged
    assert "information/shared/value" not in logged

    repscope.load_run(file.parent).measure()
    kept = [stored(each) for each in file.parent.glob("results/information-*.json")]
    assert [each["encoders"]["shared"]["forward"]["nats"] for each in kept] == [row.shared_forward]


def test_format_1_keeps_a_studys_comparison(copy):
    assert len(compare([copy("format-1/off-policy-study")]).same_data) == 1


def test_a_later_format_is_refused(copy):
    record = copy(RUNS[0]) / "run.json"
    record.write_text(json.dumps(stored(record) | {"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(repscope.UserError, match="Upgrade repscope"):
        repscope.load_run(record.parent)
