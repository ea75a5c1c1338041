"""Reports on runs with a shift, and beside published figures."""

import json
import shutil
from dataclasses import replace

import pytest

import repscope
from repscope.report.data.reading import compare
from repscope.report.render.exports import to_csv
from repscope.report.sections.measure_tables import zero_shot
from repscope.report.sections.published import published_tables
from repscope.report.sections.tables import returns, settings
from repscope.store.manifest import RunName, read_manifest, write_manifest


def test_methods_meet_the_baseline_at_their_own_correlation(tmp_path):
    for name in ("svea", "drq"):
        for rho in (0.05, 0.5):
            keys = f"agent.algorithm={name}", f"env.test_correlation={rho}"
            out = RunName(f"{name} {rho}", "shortcut", 0).path(tmp_path)
            repscope.train("shortcut", *keys, "evaluation.interval=0", out=out, scale="smoke")
    comparison = compare([tmp_path], baseline="svea 0.05")
    assert comparison.baselines == {"drq 0.05": "svea 0.05", "drq 0.5": "svea 0.5"}
    assert "It is tested against svea 0.5." in returns(comparison).footnotes
    assert "agent.lowest_log_scale,-10.0," in to_csv(settings(comparison), "")
    final = repscope.load_run(out, at="final").evaluate()["splits"]["test"]["mean_return"]
    assert {row[1].text: row[-1].numbers[""] for row in zero_shot(comparison).rows}[
        "drq 0.5"
    ] == final


@pytest.fixture
def decoupling(study, no_figures):
    study("ppo-shared", [0.9, 0.8, 0.7], nats={("shared", "level"): [2.0, 2.1, 1.9]})
    folder = study(
        "ppo-decoupled", [0.9, 0.8, 0.7], shared=False, nats={("actor", "level"): [1.0, 1.1, 0.9]}
    )
    write_manifest(folder, replace(read_manifest(folder), published="decoupling"))
    return folder


def test_published_figures_are_marked_and_not_compared_with_another_experiment(decoupling):
    actor = published_tables(compare([decoupling]))["table-1-actor"]
    assert actor.header[:3] == ["method", "level", "level, published†"]
    method, measured, published = (cell.text for cell in actor.rows[0][:3])
    assert (method, measured.split()[0], actor.rows[0][1].strong, published) == (
        "ppo-decoupled",
        "-50%",
        True,
        "-20%",
    )
    for reason in (
        "at smoke scale",
        "1 of the 16 tasks",
        "another estimator in value, inverse, forward",
    ):
        assert reason in actor.note
    assert 'id="table-2"' in repscope.write_report(decoupling).read_text("utf-8")


def test_even_at_the_papers_scale_its_estimates_are_marked_as_not_comparable(decoupling):
    names = read_manifest(decoupling).runs
    for file in decoupling.glob("*/*/*/*.json"):
        file.write_text(
            json.dumps(json.loads(file.read_text()) | {"scale": "paper", "modified": []})
        )
    copies = [name._replace(task=f"game {game}") for name in names for game in range(15)]
    for copy in copies:
        shutil.copytree(copy._replace(task="assembly").path(decoupling), copy.path(decoupling))
    write_manifest(decoupling, replace(read_manifest(decoupling), runs=copies))
    actor = published_tables(compare([decoupling]))["table-1-actor"]
    assert [heading.endswith("†") for heading in actor.header[2::2]] == [True] * 4
    assert "unfinished episodes" in actor.note
    assert "scale" not in actor.note
    assert len(set(actor.header)) == len(actor.header)
    assert [cell.text for cell in actor.rows[0][2:5:2]] == ["-20%", "+37%"]


def test_published_rows_with_other_weights_are_marked(study):
    for method in ("ppo", "ppo+mico(A)", "ppo+mico(C)"):
        folder = study(method, [0.5], shared=False)
    write_manifest(folder, replace(read_manifest(folder), published="objectives"))
    table, *_ = published_tables(compare([folder])).values()
    marked = {row[0].text for row in table.rows if row[2].caveats}
    assert (marked, "0.25 for MICo on PPO's actor" in str(table.footnotes)) == (
        {"ppo+mico(A)"},
        True,
    )
