"""The wording follows the data, and invents nothing."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import repscope
from repscope.config.building import build_config
from repscope.report.data.reading import compare
from repscope.report.sections.caveats import caveats
from repscope.report.sections.colours import method_styles
from repscope.report.sections.diagnostics import worst_levels_table
from repscope.report.sections.findings import findings
from repscope.report.sections.tables import (
    changes_table,
    differences_table,
    neighbours_table,
    returns_table,
)
from repscope.store.folder import RunFolder
from repscope.store.manifest import read_manifest, write_manifest

LOW, HIGH = [0.10, 0.12, 0.11], [0.90, 0.93, 0.91]


def said(folder, **options):
    comparison = compare([folder], **options)
    return " ".join([*findings(comparison), *caveats(comparison)])


def texts(table):
    return [[cell.text for cell in row] for row in table.rows]


@pytest.mark.parametrize(
    ("base", "new", "lead"),
    [
        (LOW, HIGH, "On unseen levels, new is better than base."),
        (HIGH, LOW, "On unseen levels, new is worse than base."),
        (
            [0.1, 0.9, 0.5],
            [0.2, 0.9, 0.7],
            "On unseen levels, new does not differ significantly from base.",
        ),
        ([0.1], [0.9], "The mean test score is 0.900 for new and 0.100 for base."),
    ],
)
def test_the_lead_follows_the_returns(study, base, new, lead):
    study("base", base)
    assert findings(compare([study("new", new)]))[0].startswith(lead)


@pytest.mark.parametrize(("first", "second"), [("actor", "critic"), ("critic", "actor")])
def test_the_lead_follows_the_specialisation_whichever_way_it_falls(study, first, second):
    nats = {
        (first, "inverse"): HIGH,
        (second, "inverse"): LOW,
        (first, "value"): LOW,
        (second, "value"): HIGH,
    }
    subjects = {first: "the action taken", second: "the return to come"}
    assert findings(compare([study("mine", LOW, shared=False, nats=nats)]))[0] == (
        f"In mine, the actor holds more about {subjects['actor']}, "
        f"and the critic more about {subjects['critic']}."
    )


def test_p_values_are_corrected_across_methods(study):
    near = [0.13, 0.15, 0.135]
    study("base", LOW)
    folder = study("near", near)
    assert "near is better" in said(folder)
    for name in ("a", "b", "c"):
        study(name, [0.1, 0.11, 0.125])
    p = compare([folder]).score_contrasts("test")["near"].p
    assert p == pytest.approx(4 * stats.ttest_ind(near, LOW, equal_var=False).pvalue)
    assert "no method differs significantly" in said(folder)


def test_a_change_is_a_ratio_of_means_unless_the_baseline_shows_nothing(study):
    study("base", LOW, nats={("shared", "level"): [1, 2, 3], ("shared", "value"): [0, 0, 0.01]})
    folder = study("new", LOW, nats={("shared", "level"): [3, 3, 3], ("shared", "value"): HIGH})
    ((_, encoder, level, value, _, _),) = texts(changes_table(compare([folder])))
    assert (encoder, level.split()[0], value.split()[0]) == ("shared", "+50%", "n/a")


def test_one_seed_gets_no_interval_and_no_test(study):
    study("base", [0.25])
    folder = study("new", [0.75], shared=False)
    assert texts(returns_table(compare([folder])))[1] == [
        "new",
        "1",
        "0.750",
        "0.750",
        "0.750",
        "1.00",
        "n/a",
    ]
    assert "One seed gives no interval and no test: base and new." in said(folder)
    assert "signific" not in said(folder)


@pytest.mark.usefixtures("no_figures")
def test_unfinished_and_failed_runs_are_listed_and_left_out(study):
    folder = study("base", [0.2, 0.4, 0.9, 0.9, None])
    RunFolder(folder / "base/assembly/seed-2").update_record(status="failed", error="it <broke>")
    RunFolder(folder / "base/assembly/seed-3").update_record(status="running")
    assert "0.300 ± 0.100 for base" in said(folder)
    assert "3 of 5 runs are not finished (1 failed, 1 stopped and 1 pending)" in said(folder)
    assert "it &lt;broke&gt;" in repscope.write_report(folder).read_text()
    table = repscope.load_runs(folder)
    assert table["state"].tolist() == ["finished", "finished", "failed", "stopped", "pending"]
    np.testing.assert_array_equal(table["test_score"], [0.2, 0.4, np.nan, np.nan, np.nan])


def test_a_stale_or_damaged_result_is_not_used(study):
    folder = study("base", LOW)
    RunFolder(folder / "base/assembly/seed-0").update_record(step=512)
    (folder / "base/assembly/seed-1/evaluation.json").write_text("{")
    assert repscope.load_runs(folder)["state"].tolist() == ["unmeasured", "unmeasured", "finished"]
    assert "is 0.110 for base" in said(folder)


def test_a_study_with_nothing_finished_still_gets_a_page(study):
    page = repscope.write_report(study("base", [None, None])).read_text()
    assert "No run has finished yet" in page
    assert "<img" not in page


@pytest.mark.usefixtures("no_figures")
def test_a_missing_baseline_or_measurement_is_said(study):
    study("base", [None])
    folder = study("new", HIGH)
    for file in folder.rglob("information.json"):
        file.unlink()
    page = repscope.write_report(folder).read_text()
    assert "The baseline, base, has no result" in page
    assert "3 unmeasured" in page
    assert "What the encoders hold" not in page


def test_across_tasks_only_whole_seeds_count_and_either_normalisation_works(study):
    for method, first, second in [
        ("base", [0.2] * 3, [0.4] * 3),
        ("new", [0.2, 0.4, 9], [0.8, 0.8, None]),
    ]:
        study(method, first, task="one")
        folder = study(method, second, task="two")
    assert "0.550 ± 0.050 for new" in said(folder)
    assert "only the seeds that have finished on every task" in said(folder)
    assert "relative return is 1.750 ± 0.250 for new" in said(folder, normalise="baseline")
    assert "figure-learning-by-task" in repscope.write_report(folder).read_text()


def test_runs_whose_keys_differ_are_not_pooled(cli, study):
    folder = study("base", LOW)
    config = folder / "base/assembly/seed-2/config.toml"
    config.write_text(config.read_text().replace("tensorboard = true", "tensorboard = false"))
    assert len(compare([folder]).scored) == 3
    config.write_text(config.read_text().replace("clip_range = 0.2", "clip_range = 0.3"))
    status, _, error = cli("report", folder)
    assert status == 2
    assert (
        f"agent.clip_range: 0.2 in {folder}/base/assembly/seed-0, 0.3 in {config.parent}" in error
    )
    assert not (folder / "report.html").exists()


def test_a_run_that_was_since_evaluated_otherwise_counts_by_the_common_settings(study):
    folder = study("base", LOW)
    run = repscope.load_run(folder / "base/assembly/seed-1")
    latest = run.evaluate("evaluation.episodes=5")
    assert json.loads((run.path / "evaluation.json").read_text()) == latest
    assert compare([folder]).scores("base", "test").ravel().tolist() == LOW
    shutil.rmtree(run.path / "results")
    with pytest.raises(repscope.UserError, match=r"evaluation\.episodes: 4 in"):
        compare([folder])


def test_a_seed_never_counts_twice(study, tmp_path):
    folder = study("base", LOW)
    assert len(compare([folder, folder / "base"]).runs) == 3
    with pytest.raises(repscope.UserError, match="must not count twice"):
        compare([folder, shutil.copytree(folder, tmp_path / "copy")])


def test_runs_outside_a_study_are_named_by_their_folders_or_their_agents(templates, tmp_path):
    for shared, place in [(True, "mine/seed-0"), (False, "first")]:
        shutil.copytree(templates[shared], tmp_path / place)
    assert sorted(repscope.load_runs(tmp_path)["method"]) == ["mine", "ppo-decoupled"]


def test_a_run_that_is_evaluated_but_not_yet_measured_is_pooled(study):
    folder = study("ppo", [0.5, 0.7])
    next(folder.glob("*/*/seed-1/information.json")).unlink()
    assert compare([folder]).scores("ppo", "test").ravel().tolist() == [0.5, 0.7]


def test_a_baseline_with_a_missing_seed_scores_one(study):
    study("base", [0.2, 0.2, 0.9], task="one")
    folder = study("base", [0.4, 0.4, None], task="two")
    assert compare([folder], normalise="baseline").scores("base", "test").mean() == 1


def test_a_return_that_is_not_a_number_is_left_out(study):
    study("base", LOW)
    folder = study("new", [*LOW, float("nan")])
    assert "does not differ significantly" in said(folder)
    assert "1 of 7 runs is not finished" in said(folder)


def append(run, text):
    (run / "config.toml").write_text((run / "config.toml").read_text() + text)


@pytest.mark.parametrize("seed", [0, 2])
def test_runs_with_and_without_an_objective_are_not_pooled(study, seed):
    folder = study("base", LOW)
    append(folder / f"base/assembly/seed-{seed}", "[critic.objectives.mico]\n")
    with pytest.raises(repscope.UserError, match=r"critic\.objectives\.mico"):
        compare([folder])


def test_methods_made_with_two_versions_of_a_file_are_pointed_out(study):
    for method, pin in (("old", "a" * 12), ("new", "b" * 12)):
        folder = study(method, [0.5])
        own = f'[critic.objectives.x]\nclass = "loss.py:X@{pin}"\n'
        append(folder / f"{method}/assembly/seed-0", own)
    assert "different versions of loss.py: old with @aaaaaaaaaaaa; new with @b" in said(folder)


def test_a_method_that_left_the_study_file_leaves_the_report_until_it_is_back(study):
    for method, scores in (("base", LOW), ("gone", HIGH), ("kept", LOW)):
        folder = study(method, scores)
    manifest = replace(read_manifest(folder), runs=[])
    write_manifest(folder, replace(manifest, methods=["base", "kept"]))
    assert compare([folder]).methods == ["base", "kept"]
    assert "no longer has them: the runs of gone" in said(folder)
    write_manifest(folder, replace(manifest, methods=["base", "gone", "kept"]))
    assert "gone is better" in said(folder)


def test_each_architecture_has_its_own_untrained_reference(study):
    for method, nats in (("base", 1.0), ("same", 1.1), ("other", 2.0)):
        folder = study(method, [0.5], nats={("untrained", "level"): [nats]})
    config = folder / "other/assembly/seed-0/config.toml"
    config.write_text(config.read_text().replace('"small"', '"impala"'))
    rows = [[cell.text for cell in row] for row in neighbours_table(compare([folder])).rows]
    found = {row[0]: row[2].split()[0] for row in rows if row[1] == "untrained"}
    assert found == {"(for base)": "1.00", "(for other)": "2.00"}


def test_the_finding_rests_on_the_probes_and_says_where_neighbours_disagree(study):
    nats = {("actor", "level"): LOW, ("critic", "level"): HIGH}
    probes = {("actor", "level"): HIGH, ("critic", "level"): LOW}
    folder = study("base", LOW, shared=False, nats=nats, probes=probes)
    assert "the actor holds more than the critic about the level" in said(folder)
    assert "its critic: about the level, probes find more and neighbours less" in said(folder)


def test_a_studys_methods_are_compared_on_request_while_they_stay_the_same(cli, study):
    study("base", [0.5, 0.6])
    folder = study("new", [0.5, None], shared=False)
    status, _, error = cli("compare", folder)
    assert (status, "seed 1: left out" in error) == (0, True)
    (found,) = compare([folder]).same_data.values()
    assert list(found["cka"]) == ["base/shared", "new/actor", "new/critic"]
    assert 'id="same-data"' in (folder / "report.html").read_text()
    append(folder / "new/assembly/seed-0", "[critic.objectives.mico]\n")
    assert not compare([folder]).same_data


def test_the_headline_has_the_gap_and_the_tests_own_interval(study):
    study("base", LOW, train=[0.2, 0.23, 0.2])
    folder = study("new", [0.12, 0.1, 0.1], train=HIGH)
    assert findings(compare([folder]))[0] == (
        "On unseen levels, new does not differ significantly from base. "
        "The generalisation gap is wider for new."
    )
    gaps = np.subtract(HIGH, [0.12, 0.1, 0.1]), np.subtract([0.2, 0.23, 0.2], LOW)
    expected = stats.ttest_ind(*gaps, equal_var=False)
    *_, change, p, needed = differences_table(compare([folder])).rows[1]
    assert (change.numbers["low"], change.numbers["high"]) == pytest.approx(
        expected.confidence_interval()
    )
    assert (p.numbers[""], needed.text) == (pytest.approx(expected.pvalue), "2")


def test_a_paired_test_matches_seeds_by_their_numbers(study):
    study("base", [0.1, None, 0.5, 0.9, 0.3])
    folder = study("new", [0.15, 0.0, 0.56, 0.94, None])
    paired = compare([folder], test="paired").score_contrasts("test")["new"]
    assert paired.p == pytest.approx(stats.ttest_rel([0.15, 0.56, 0.94], [0.1, 0.5, 0.9]).pvalue)
    assert "new is better" in said(folder, test="paired")
    assert "only the seeds that both" in said(folder, test="paired")
    assert "does not differ" in said(folder)


def test_methods_are_chosen_ordered_and_labelled_and_keep_their_colours(study):
    for method in ("a", "b=1", "c"):
        folder = study(method, LOW)
    chosen = compare([folder], methods=["c", "b=1"], labels=["b=1=x = 2"])
    assert (chosen.methods, chosen.baselines) == (["c", "x = 2"], {"x = 2": "c"})
    every = method_styles(compare([folder]))
    assert list(method_styles(chosen).values()) == [every["c"], every["b=1"]]
    for options, message in [
        ({"labels": {"a": "c"}}, "2 methods would be called c"),
        ({"labels": {"a": r"$\input{x}$"}, "math": True}, "cannot set the maths"),
        ({"labels": {"a": "$5"}, "math": True}, "nothing closes"),
        ({"labels": ["a"]}, "METHOD=TEXT"),
        ({"methods": ["c"], "baseline": "a"}, "not among"),
        ({"methods": ["d"]}, "no method|unknown method"),
    ]:
        with pytest.raises(repscope.UserError, match=message):
            compare([folder], **options)


def test_the_worst_levels_are_those_of_the_saved_episodes(study):
    folder = study("base", [0.5])
    file = folder / "base/assembly/seed-0/evaluation.json"
    saved = json.loads(file.read_text())
    assert len(saved["by_episode"]["test"]["returns"]) == saved["splits"]["test"]["episodes"]
    saved["by_episode"]["test"] = {"levels": [7, 8, 7, 9], "returns": [-4, 0, 2, 5]}
    file.write_text(json.dumps(saved))
    worst = texts(worst_levels_table(compare([folder])))[1]
    assert worst[3:] == ["test", "0.75", "level 7: −1; level 8: 0; level 9: 5"]


def without_scores(folder):
    for file in folder.rglob("evaluation.json"):
        saved = json.loads(file.read_text())
        for split in saved["splits"].values():
            del split["score"]
        file.write_text(json.dumps(saved))


@pytest.mark.usefixtures("no_figures")
def test_raw_returns_are_compared_task_by_task_and_never_averaged(study):
    for method, small, large in [("base", [-0.1, -0.11, -0.12], LOW), ("new", HIGH, LOW)]:
        study(method, small, task="small")
        folder = study(method, [100 * each for each in large], task="large")
    without_scores(folder)
    comparison = compare([folder])
    assert (comparison.scores("new", "test"), returns_table(comparison).rows) == (None, [])
    assert "small: On unseen levels, new is better than base." in said(folder)
    assert "large: On unseen levels, new does not differ significantly" in said(folder)
    rows = {row[0]: row[2] for row in texts(differences_table(comparison))}
    assert rows["test return on large"].startswith("110.000")
    assert "no common scale" in repscope.write_report(folder).read_text()


@pytest.mark.parametrize(
    ("preset", "keys", "words"),
    [
        ("procgen", {}, "unseen levels"),
        ("atari", {}, "new episodes of the same game"),
        ("atari", {"env.test_mode": 1}, "another variation of the game"),
        ("minigrid", {}, "other seeds, whose layouts may repeat those of training"),
        ("gymnasium", {"env.task": "CartPole-v1"}, "other seeds"),
        ("distractors", {}, "unseen videos"),
        ("shortcut", {}, "the test correlation"),
    ],
)
def test_each_suite_names_its_own_test_split(preset, keys, words):
    assert build_config({"preset": preset, "steps": 1} | keys).env.test_split == words


def test_a_collapsed_run_is_marked_wherever_it_is_pooled(cli, study):
    study("base", LOW)
    folder = study("new", HIGH)
    log = folder / "new/assembly/seed-1/metrics.jsonl"
    *rows, last = map(json.loads, log.read_text().splitlines())
    rows.append(last | {"shared/effective_rank": 0.1})
    log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert repscope.load_runs(folder)["collapsed"].tolist() == [""] * 4 + ["shared", ""]
    assert "its shared encoder has collapsed" in cli("status", folder)[1]
    files = repscope.write_report(folder).with_name("report_files")
    assert "has collapsed: 1 of 3 of new" in said(folder)
    assert "has collapsed: 1 of 3 of new" in (files / "returns-figure.tex").read_text()
    for name in ("returns", "differences", "information", "tasks"):
        assert "1 of 3" in (files / f"{name}.csv").read_text()
