"""A report's tidy.csv stands in for the runs that it was made from."""

import numpy as np
import pandas as pd
import pytest

import repscope
from repscope.report.data.digest import digest
from repscope.report.data.measures import Measure
from repscope.report.data.question import headline
from repscope.report.data.reading import compare
from repscope.report.sections import headline as first_screen

pytestmark = pytest.mark.usefixtures("no_figures")
HEADER = "method,task,seed,step,network,layer,measure,value,source\n"
TABLE = HEADER + "NA,é,0,100,,,test_return,1.5,result\nNA,é,1,100,,,test_return,2.5,result\n"


def answer(*sources):
    comparison = compare(sources, headline="returns,encoders")
    table = first_screen.table(comparison, headline(comparison))
    return [[cell.text for cell in row] for row in table.rows if row[0].text != "untrained"]


def test_the_table_gives_the_same_answer_as_its_runs(study, tmp_path, cli, monkeypatch):
    study("base", [0.5, 0.7, 0.6])
    folder = study("other", [0.9, 0.95, 0.92], shared=False)
    table = repscope.write_report(folder).with_name("report_files") / "tidy.csv"
    assert answer(table)[:3] == answer(folder)[:3]
    assert set(repscope.load_runs(table, tidy=True)["layer"]) == {""}
    monkeypatch.chdir(tmp_path)
    status, printed, _ = cli("report", table)
    printed = " ".join(printed.split())
    assert (status, "from a saved table" in printed, "smoke scale" in printed) == (0, True, True)
    assert (tmp_path / "report.html").is_file()


def test_the_whole_tidy_table_is_read_back_as_it_was(study, tmp_path):
    whole = repscope.load_runs(study("base", [0.5, 0.7]), tidy=True)
    whole.to_csv(tmp_path / "whole.csv")
    pd.testing.assert_frame_equal(repscope.load_runs(tmp_path / "whole.csv", tidy=True), whole)


def test_a_users_runs_are_tested_against_a_table_but_never_pooled_with_it(study, tmp_path):
    folder, table = study("mine", [0.9, 0.91, 0.92]), tmp_path / "theirs.csv"
    rows = [f"theirs,assembly,{s},256,,,test_return,{1 + s / 10},result\n" for s in (7, 8, 9)]
    table.write_text(HEADER + "".join(rows))
    page = repscope.write_report(table, folder, headline="test_return", baseline="theirs")
    assert page.parent == folder
    assert "is higher for mine. The difference is +7.30" in page.read_text("utf-8")
    assert "but for theirs from a saved table" in page.read_text("utf-8")
    assert "at different steps" not in page.read_text("utf-8")
    table.write_text(table.read_text().replace(",256,", ",9000,"))
    page = repscope.write_report(table, folder, headline="test_return", baseline="theirs")
    assert "at different steps from 256 to 9,000" in page.read_text("utf-8")
    table.write_text(table.read_text().replace("theirs", "mine"))
    with pytest.raises(repscope.UserError, match="both have a method called mine"):
        repscope.write_report(table, folder)


def test_a_curve_that_stands_in_for_the_test_return_is_drawn_once_and_named(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE + "NA,é,0,50,,,mean_return,9,log\n", "utf-8")
    comparison = compare([tmp_path / "t.csv"], headline="test_return,mean_return")
    chart = first_screen.curves(comparison, headline(comparison))
    assert [panel.title for panel in chart.panels] == ["return while training"]
    assert "No test curve was recorded, so the return while training is drawn" in chart.caption


def test_a_thinned_curve_keeps_its_mean_over_the_last_tenth():
    steps = np.arange(1, 1001) * 64
    values = np.random.default_rng(0).normal(size=1000)
    log = pd.DataFrame({"step": steps, "value": values}).assign(
        method="a", task="t", seed=0, network="", layer="", measure="loss", source="log"
    )
    assert digest(log, []).empty
    thin = digest(log, [Measure("loss")])
    assert thin["step"].tolist() == steps[19::20].tolist()
    assert thin["value"][-5:].mean() == pytest.approx(values[-100:].mean())


def test_a_run_with_only_a_log_does_not_count(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE + "NA,é,2,50,,,mean_return,9,log\n", "utf-8")
    assert repscope.load_runs(tmp_path / "t.csv")["state"].tolist()[1:] == ["finished", "stopped"]
    assert len(compare([tmp_path / "t.csv"]).scored) == 2


@pytest.mark.parametrize(
    "saved", [TABLE, "\ufeff" + TABLE, TABLE.replace("\n", "\r\n"), TABLE + ",,,,,,,,\n\n"]
)
def test_a_table_as_a_spreadsheet_saves_it_reads_the_same(tmp_path, saved):
    (tmp_path / "t.CSV").write_bytes(saved.encode())
    runs = repscope.load_runs(tmp_path / "t.CSV")
    assert runs[["method", "task", "test_return"]].values.tolist() == [
        ["NA", "é", 1.5],
        ["NA", "é", 2.5],
    ]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (TABLE.replace(",", ";").encode(), "with commas between"),
        (TABLE.encode("utf-16"), "in UTF-8"),
        (TABLE.replace("2.5", '"2,5"').encode(), "'2,5' as the value of row 2"),
        (TABLE.replace("2.5", "nan").encode(), "finite number"),
        (TABLE.replace("é,1", "é,0").encode(), "seed 0, twice"),
        (HEADER.encode(), "has no rows"),
        (b"", "cannot be read"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, saved, message):
    (tmp_path / "t.csv").write_bytes(saved)
    with pytest.raises(repscope.UserError, match=message):
        repscope.load_runs(tmp_path / "t.csv")
