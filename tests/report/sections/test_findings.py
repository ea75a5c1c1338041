"""The wording follows the data, and invents nothing."""

import json
import shutil
import tomllib
from dataclasses import replace

import numpy as np
import pytest
import tomli_w
from scipy import stats

import repscope
from repscope.config.building import build_config
from repscope.report.data.contrasts import Case, against_baseline
from repscope.report.data.measures import Measure
from repscope.report.data.question import headline
from repscope.report.data.reading import compare
from repscope.report.sections import about, measure_tables, tables
from repscope.report.sections import headline as first_screen
from repscope.report.sections.colours import method_line
from repscope.report.sections.sentences import sentences
from repscope.store.folder import RunFolder
from repscope.store.manifest import read_manifest, write_manifest
from tests.folders import ROOT

pytestmark = pytest.mark.usefixtures("no_figures")
LOW, HIGH = [0.10, 0.12, 0.11], [0.90, 0.93, 0.91]
TEST = Measure("test_score")


def answer(folder, **options):
    """The first screen's sentences and its table."""
    comparison = compare([folder], **options)
    measures = headline(comparison)
    return sentences(comparison, measures), first_screen.table(comparison, measures)


def said(folder, **options):
    lines, table = answer(folder, **options)
    return " ".join([*lines, *table.footnotes, *about.notes(compare([folder], **options))])


def texts(table):
    return [[cell.text for cell in row] for row in table.rows]


@pytest.mark.parametrize(
    ("base", "new", "lead"),
    [
        (
            LOW,
            HIGH,
            "Compared with base, the test score is higher for new. The difference is +0.803, "
            "with a 95% in",
        ),
        (
            HIGH,
            LOW,
            "Compared with base, the test score is lower for new. The difference is −0.803, "
            "with a 95% in",
        ),
        (
            [0.1, 0.9, 0.5],
            [0.2, 0.9, 0.7],
            "Compared with base, the test score does not differ signif",
        ),
        ([0.1], [0.9], "The test score is 0.900 for new and 0.100 for base."),
    ],
)
def test_the_lead_follows_the_returns(study, base, new, lead):
    study("base", base)
    assert answer(study("new", new))[0][0].startswith(lead)


@pytest.mark.parametrize(("first", "second"), [("actor", "critic"), ("critic", "actor")])
def test_the_lead_follows_the_specialisation_whichever_way_it_falls(study, first, second):
    nats = {(first, "inverse"): HIGH, (second, "inverse"): LOW}
    nats |= {(first, "value"): LOW, (second, "value"): HIGH}
    subjects = {first: "the action", second: "the return"}
    assert answer(study("mine", LOW, shared=False, nats=nats))[0][0] == (
        f"In mine, the actor has more information about {subjects['actor']}, "
        f"and the critic has more information about {subjects['critic']}."
    )


def test_a_target_is_spoken_of_as_information():
    lines, table = answer(ROOT / "results/decoupling-memory.csv", headline="target_time_left")
    assert table.header[-1] == "information about time left"
    assert "the critic has more information about time left than the actor" in lines[0]


def test_the_target_value_that_sac_logs_is_no_information():
    assert Measure("target_value").title == "target value"


def test_any_measure_can_lead_and_a_shared_encoder_stands_for_the_critic(study):
    study("base", LOW, nats={("shared", "value"): HIGH})
    folder = study("new", LOW, shared=False, nats={("critic", "value"): LOW})
    lines, table = answer(folder, headline=["critic/value", "critic_effective_rank", "entropy"])
    assert lines[0].startswith(
        "Compared with base, the critic's information about the return is lower"
    )
    assert table.header[2:] == ["critic's effective rank", "entropy"]
    assert [row[1] for row in texts(table)] == ["0.913 ± 0.009", "0.110 ± 0.006 ↓"]
    last = repscope.load_run(folder / "new/assembly/seed-0").metrics[-1]
    assert table.rows[1][3].numbers[""] == pytest.approx(last["entropy"])
    with pytest.raises(repscope.UserError, match=r"Did you mean critic/effective_rank\?"):
        compare([folder], headline="critic/efective_rank")


def test_a_studys_report_is_written_though_its_headline_has_a_slip(study):
    folder = study("base", LOW)
    write_manifest(folder, replace(read_manifest(folder), headline="entrpy,test_score"))
    with pytest.warns(UserWarning, match="unknown measure entrpy"):
        assert answer(folder)[1].header == ["method", "test score"]


def test_the_first_screen_has_three_sentences_at_most_and_no_caveat_that_does_not_apply(study):
    for method in "abcdefgh":
        folder = study(method, LOW if method == "a" else HIGH)
    lines, table = answer(folder, headline="returns,train_score,entropy,value_loss")
    assert (len(lines), table.footnotes) == (3, {})
    assert lines[0] == "Compared with a, the test score is higher for all 7 methods."
    assert repscope.write_report(folder).read_text("utf-8").count("smoke scale") == 1


def test_p_and_the_interval_are_corrected_alike_across_methods(study):
    near = [0.13, 0.15, 0.135]
    study("base", LOW)
    folder = study("near", near)
    assert "is higher for near" in said(folder)
    for name in ("a", "b", "c"):
        study(name, [0.1, 0.11, 0.125])
    found = against_baseline(compare([folder]), TEST)[Case("near")].test
    expected = stats.ttest_ind(near, LOW, equal_var=False)
    assert found.p == pytest.approx(4 * expected.pvalue)
    assert found.interval == pytest.approx(expected.confidence_interval(1 - 0.05 / 4))
    assert "does not differ significantly for any method" in said(folder)


def test_a_percentage_is_given_only_of_a_baseline_that_is_well_away_from_0(study):
    nats = {("shared", "level"): [1.9, 2, 2.1], ("shared", "value"): [0.01, 0.02, 0.09]}
    study("base", LOW, nats=nats)
    folder = study("new", LOW, nats={("shared", "level"): [3, 3, 3], ("shared", "value"): HIGH})
    ((_, encoder, level, value, _, _),) = texts(tables.changes(compare([folder]), percent=True))
    assert (encoder, level.split()[0], value) == ("shared", "+50%", "n/a")
    ((_, _, level, value, _, _),) = texts(tables.changes(compare([folder])))
    assert (level, value.split()[0]) == ("+1.00 [+0.75, +1.25]", "+0.873")


def test_one_seed_gets_no_interval_and_no_test(study):
    study("base", [0.25])
    folder = study("new", [0.75], shared=False)
    row = texts(tables.returns(compare([folder])))[1]
    assert row == ["new", "1", "0.750", "0.750", "0.750", "1.00", "n/a"]
    assert "One seed gives no error bar and no test." in said(folder)
    assert "signific" not in said(folder)


def test_unfinished_and_failed_runs_are_listed_and_left_out(study):
    folder = study("base", [0.2, 0.4, 0.9, 0.9, None])
    RunFolder(folder / "base/assembly/seed-2").update_record(status="failed", error="it <broke>")
    RunFolder(folder / "base/assembly/seed-3").update_record(status="running")
    assert "0.30 ± 0.10 for base" in said(folder)
    assert "not finished (1 failed, 1 stopped and 1 pending)" in said(folder)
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


def test_a_missing_baseline_or_measurement_is_said(study):
    study("base", [None])
    folder = study("new", HIGH)
    for file in folder.rglob("information.json"):
        file.unlink()
    page = repscope.write_report(folder).read_text()
    assert "not finished (1 pending)" in page
    assert "not every run is measured" in page
    assert ('id="information"' in page, 'id="geometry"' in page) == (False, False)


def test_across_tasks_only_whole_seeds_count_and_either_normalisation_works(study):
    for method, first, second in [
        ("base", [0.2] * 3, [0.4] * 3),
        ("new", [0.2, 0.4, 9], [0.8, 0.8, None]),
    ]:
        study(method, first, task="one")
        folder = study(method, second, task="two")
    assert texts(answer(folder)[1])[1][1] == "0.550 ± 0.050"
    assert "only the seeds that have finished on every task" in said(folder)
    assert texts(answer(folder, normalise="baseline")[1])[1][1] == "1.75 ± 0.25"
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
    assert compare([folder]).sample("base", TEST).ravel().tolist() == LOW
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
    assert compare([folder]).sample("ppo", TEST).ravel().tolist() == [0.5, 0.7]


def test_a_baseline_with_a_missing_seed_scores_one(study):
    study("base", [0.2, 0.2, 0.9], task="one")
    folder = study("base", [0.4, 0.4, None], task="two")
    comparison = compare([folder], normalise="baseline")
    assert comparison.sample("base", comparison.score("test")).mean() == 1


def test_a_return_that_is_not_a_number_is_left_out(study):
    study("base", LOW)
    folder = study("new", [*LOW, float("nan")])
    assert "does not differ significantly" in said(folder)
    assert "It has runs that are not finished (1 " in said(folder)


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
    assert "It ran another version of loss.py than old did." in said(folder)


def test_a_method_that_left_the_study_file_leaves_the_report_until_it_is_back(study):
    for method, scores in (("base", LOW), ("gone", HIGH), ("kept", LOW)):
        folder = study(method, scores)
    manifest = replace(read_manifest(folder), runs=[])
    write_manifest(folder, replace(manifest, methods=["base", "kept"]))
    assert compare([folder]).methods == ["base", "kept"]
    assert "no longer has gone, whose runs are left out" in said(folder)
    write_manifest(folder, replace(manifest, methods=["base", "gone", "kept"]))
    assert "is higher for gone" in said(folder)


def test_each_architecture_has_its_own_untrained_reference(study):
    for method, nats in (("base", 1.0), ("same", 1.1), ("other", 2.0)):
        folder = study(method, [0.5], nats={("untrained", "level"): [nats]})
    config = folder / "other/assembly/seed-0/config.toml"
    config.write_text(config.read_text().replace('"small"', '"impala"'))
    rows = texts(measure_tables.neighbours(compare([folder])))
    found = {row[0]: row[2].split()[0] for row in rows if row[1] == "untrained"}
    assert found == {"(for base)": "1.00", "(for other)": "2.00"}


def test_a_reference_says_whose_episodes_it_was_measured_on(study):
    for method, nats in (("base", 1.0), ("new", 2.0)):
        folder = study(method, [0.5], nats={("untrained", "level"): [nats]})
    table = measure_tables.neighbours(compare([folder], baseline="new"))
    assert [row[2].split()[0] for row in texts(table) if row[1] == "untrained"] == ["2.00"]
    assert "measured on the episodes of new." in table.note


def test_another_sequence_of_tasks_is_pointed_out(study):
    study("base", [0.5])
    folder = study("new", [0.5])
    config = folder / "new/assembly/seed-0/config.toml"
    keys = tomllib.loads(config.read_text())
    keys["shift"] |= {"sequence": [{"num_levels": 3}], "interval": 128}
    config.write_text(tomli_w.dumps(keys))
    assert "did not train under the same shift." in said(folder)


def test_a_studys_methods_are_compared_on_request_while_they_stay_the_same(cli, study):
    study("base", [0.5, 0.6])
    folder = study("new", [0.5, None], shared=False)
    status, _, error = cli("compare", folder)
    assert (status, "seed 1: left out" in error) == (0, True)
    (found,) = compare([folder]).same_data.values()
    assert list(found["cka"]) == ["base/shared", "new/actor", "new/critic"]
    assert 'id="same-data"' in (folder / "report.html").read_text()
    (asked,) = headline(compare([folder], headline="inverse_same_data"))
    assert asked.title == "information about the action on the same observations"
    append(folder / "new/assembly/seed-0", "[critic.objectives.mico]\n")
    assert not compare([folder]).same_data


def test_a_paired_test_matches_seeds_by_their_numbers(study):
    study("base", [0.1, None, 0.5, 0.9, 0.3])
    folder = study("new", [0.15, 0.0, 0.56, 0.94, None])
    paired = against_baseline(compare([folder], test="paired"), TEST)[Case("new")].test
    assert paired.p == pytest.approx(stats.ttest_rel([0.15, 0.56, 0.94], [0.1, 0.5, 0.9]).pvalue)
    assert "is higher for new" in said(folder, test="paired")
    assert "only the seeds that both" in said(folder, test="paired")
    assert "does not differ" in said(folder)


@pytest.mark.parametrize("test", ["welch", "paired"])
def test_an_actor_is_paired_with_the_critic_of_its_own_run(study, test):
    actor, critic = [0.1, 0.5, 0.9], [0.15, 0.56, 0.94]
    nats = {("actor", "value"): actor, ("critic", "value"): critic}
    comparison = compare([study("mine", LOW, shared=False, nats=nats)], test=test, headline="value")
    table = tables.roles(comparison, headline(comparison))
    assert table.rows[0][3].numbers[""] == pytest.approx(stats.ttest_rel(actor, critic).pvalue)
    assert "by a paired t-test over seeds at p < 0.05." in table.note


def test_methods_are_chosen_ordered_and_labelled_and_keep_their_colours(study):
    for method in ("a", "b=1", "c"):
        folder = study(method, LOW)
    chosen = compare([folder], methods=["c", "b=1"], labels=["b=1=x = 2"])
    assert (chosen.methods, chosen.baselines) == (["c", "x = 2"], {"x = 2": "c"})
    colours = [method_line(compare([folder]), method).colour for method in ("c", "b=1")]
    assert [method_line(chosen, method).colour for method in chosen.methods] == colours
    for options, message in [
        ({"labels": {"a": "c"}}, "2 methods would be called c"),
        ({"labels": {"a": r"$\input{x}$"}, "math": True}, "cannot set the maths"),
        ({"labels": {"a": "$5"}, "math": True}, "nothing closes"),
        ({"labels": ["a"]}, "METHOD=TEXT"),
        ({"methods": ["c"], "baseline": "a"}, "not among"),
        ({"methods": ["d"]}, "no method|unknown method"),
        ({"band": "sd"}, "unknown band"),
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
    worst = texts(tables.worst_levels(compare([folder])))[1]
    assert worst[3:] == ["test", "0.75", "level 7: −1; level 8: 0; level 9: 5"]


def without_scores(folder):
    for file in folder.rglob("evaluation.json"):
        saved = json.loads(file.read_text())
        for split in saved["splits"].values():
            del split["score"]
        file.write_text(json.dumps(saved))


def test_raw_returns_are_compared_task_by_task_and_never_averaged(study):
    for method, small, large in [("base", [-0.1, -0.11, -0.12], LOW), ("new", HIGH, LOW)]:
        study(method, small, task="small")
        folder = study(method, [100 * each for each in large], task="large")
    without_scores(folder)
    comparison = compare([folder])
    assert comparison.sample("new", Measure("test_return")) is None
    assert tables.returns(comparison).rows == []
    assert answer(folder)[0] == ["Compared with base, the test return is higher for new on small."]
    rows = {row[0]: row[2] for row in texts(tables.differences(comparison, []))}
    assert rows["test return on large"].startswith("110 ± 6")
    assert "test return on large" in repscope.write_report(folder).read_text()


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
    assert "The shared encoder has collapsed in 1 of 3 runs" in said(folder)
    assert (
        "In new, the shared encoder has collapsed in 1 of 3 runs"
        in (files / "returns-figure.tex").read_text()
    )
    for name in ("returns", "differences", "information", "tasks"):
        assert "1 of 3" in (files / f"{name}.csv").read_text()


def test_a_number_is_marked_where_neighbours_give_another_verdict(study):
    nats = {("actor", "level"): LOW, ("critic", "level"): HIGH}
    probes = {("actor", "level"): HIGH, ("critic", "level"): LOW}
    lines, table = answer(study("base", LOW, shared=False, nats=nats, probes=probes))
    assert "the actor has more information about the level than the critic" in lines[0]
    marked = [
        (row[1].text, heading)
        for row in table.rows
        for heading, cell in zip(table.header, row, strict=True)
        if any("comes out otherwise" in each for each in cell.caveats)
    ]
    assert marked == [("critic", "nats about the level")]


def test_the_gap_is_tested_too_with_the_tests_own_interval(study):
    study("base", LOW, train=[0.2, 0.23, 0.2])
    folder = study("new", [0.12, 0.1, 0.1], train=HIGH)
    gaps = np.subtract(HIGH, [0.12, 0.1, 0.1]), np.subtract([0.2, 0.23, 0.2], LOW)
    expected = stats.ttest_ind(*gaps, equal_var=False)
    *_, change, _, p, needed = tables.differences(compare([folder]), []).rows[1]
    low, high = expected.confidence_interval()
    assert answer(folder)[0][1].endswith(f"interval from {low:+.3f} to {high:+.3f}.")
    ends = change.numbers["low"], change.numbers["high"]
    assert ends == pytest.approx(expected.confidence_interval())
    assert (p.numbers[""], needed.text) == (pytest.approx(expected.pvalue), "2")


def test_a_logged_value_never_stands_in_for_a_missing_result(study):
    study("base", LOW)
    folder = study("new", LOW)
    for file in folder.glob("new/*/*/information.json"):
        file.unlink()
    _, table = answer(folder, headline="critic/effective_rank")
    assert [row[1] == "n/a" for row in texts(table)] == [False, True]
