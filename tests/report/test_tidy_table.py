"""The tidy table holds what the runs' files hold, and outside agents join it."""

import json

import numpy as np
import pytest
from scipy import stats

import repscope
from repscope.report.data.question import headline
from repscope.report.data.reading import compare
from repscope.report.sections import headline as first_screen
from repscope.report.sections.sentences import sentences

pytestmark = pytest.mark.usefixtures("no_figures")
KEY = ["method", "task", "seed", "step", "network", "layer", "measure", "source"]


def test_it_has_every_logged_number_and_every_result_once(study):
    folder = study("base", [0.5, 0.7], shared=False, train=[0.9, 0.8])
    table, run = repscope.load_runs(folder, tidy=True), folder / "base/assembly/seed-1"
    assert list(table.columns) == [*KEY[:-1], "value", "source"]
    assert not table.duplicated(KEY).any()
    own = table.query("seed == 1")
    log = repscope.load_run(run).metrics
    logged = own.query("source == 'log' and not measure.str.startswith('gap_')")
    expected = [value for row in log for name, value in row.items() if name != "step"]
    assert sorted(logged["value"]) == sorted(expected)

    results = own.query("source == 'result'").set_index(["network", "measure"])["value"]
    saved = json.loads((run / "information.json").read_text())
    entry = saved["encoders"]["critic"]["value"]
    assert results["critic", "value"] == entry["probe"]["nats"]
    assert results["critic", "value_neighbours"] == entry["neighbours"]["nats"]
    assert results["actor", "effective_rank"] == saved["geometry"]["actor"]["effective_rank"]
    assert (results["", "test_score"], results["", "gap_score"]) == pytest.approx((0.7, 0.1))
    row, name = next((row, name) for row in log for name in row if name.endswith("/srank"))
    by_layer = logged.set_index(["network", "layer", "measure", "step"])["value"]
    assert by_layer[(*name.split("/")[1:], row["step"])] == row[name]


@pytest.mark.parametrize(("seeds", "kinds"), [(3, {"seed", "line"}), (5, {"band", "line"})])
def test_few_seeds_are_drawn_themselves_and_more_as_a_named_band(tmp_path, seeds, kinds):
    values = np.random.default_rng(0).normal(size=(seeds, 2))
    for (seed, step), value in np.ndenumerate(values):
        repscope.save_result(tmp_path, method="a", seed=seed, step=step, values={"loss": value})

    def drawn(**options):
        comparison = compare([tmp_path], headline="loss", **options)
        chart = first_screen.curves(comparison, headline(comparison))
        return chart, {trace.kind: trace for trace in chart.panels[0].traces}

    chart, traces = drawn()
    assert (set(traces), "95% t interval" in chart.caption) == (kinds, seeds == 5)
    chart, traces = drawn(band="interval")
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    np.testing.assert_allclose(traces["band"].y, [*expected.low, *expected.high[::-1]])
    if seeds == 3:
        limits = chart.limits(chart.panels[0], "y")
        assert limits == pytest.approx((values.min(), values.max()), abs=0.08 * np.ptp(values))
    assert "band" not in drawn(band="none")[1]


def test_a_score_is_drawn_between_its_actor_and_critic_with_its_whole_interval(study):
    scores = [0.1, 0.1, 0.1, 0.1, 0.9]
    comparison = compare([study("base", scores, shared=False)], headline="test_score,value")
    chart = first_screen.dots(comparison, headline(comparison))
    score, value = chart.panels
    assert score.rows[:2] == ["base: actor", "base: critic"]
    assert [trace.y for trace in score.traces if trace.kind == "point"] == [[0.5]]
    assert [trace.y for trace in value.traces if trace.kind == "point"][:2] == [[0], [1]]
    assert chart.records[0]["row"] == "base"
    assert chart.limits(score, "x")[0] < stats.ttest_1samp(scores, 0).confidence_interval().low


def steps_and_latents(seed):
    generator = np.random.default_rng(seed)
    actions = generator.integers(2, size=400)
    steps = repscope.Transitions(
        actions=actions, rewards=generator.normal(size=400), ended=np.arange(400) % 8 == 7
    )
    noise = generator.normal(size=(400, 2))
    return steps, {"tells": 0.1 * noise + actions[:, None], "blind": noise}


def test_measurements_of_outside_agents_get_the_same_report(cli, tmp_path):
    nats = {}
    for seed in range(3):
        steps, latents = steps_and_latents(seed)
        for method, returns in (("blind", 10 + seed), ("tells", 90 - seed)):
            result = repscope.measure(steps, {"z": latents[method]}, shuffles=0)
            nats[method, seed] = result["encoders"]["z"]["inverse"]["nats"]
            values = {"test_return": returns}
            repscope.save_result(tmp_path, result, method=method, seed=seed, values=values)
    runs = repscope.load_runs(tmp_path).set_index(["method", "seed"])
    assert runs["z_inverse"].to_dict() == nats
    comparison = compare([tmp_path], headline="inverse,returns")
    first, second = sentences(comparison, headline(comparison))
    assert "information about the action is higher for tells" in first
    assert "the test return is higher for tells. The difference is +78.0" in second
    status, printed, _ = cli("report", tmp_path)
    assert (status, "agents trained outside repscope" in printed) == (0, True)
    assert (tmp_path / "report_files/information.csv").is_file()


def test_a_comparison_is_split_by_the_names_of_its_encoders(tmp_path):
    steps, latents = steps_and_latents(0)
    result = repscope.compare(steps, encoders={f"{k}/actor": v for k, v in latents.items()})
    repscope.save_result(tmp_path, result, seed=0)
    runs = repscope.load_runs(tmp_path).set_index("method")
    assert runs["actor_inverse"]["tells"] == result["encoders"]["tells/actor"]["inverse"]["nats"]
    assert "of tells and" in repscope.write_report(tmp_path, headline="inverse").read_text("utf-8")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"result": {"nats": 1}}, "what measure, measure_agent or compare gave"),
        ({"values": {"x": float("nan")}}, "x must be a finite number"),
        ({"values": {"x": "1"}}, "x must be a finite number"),
        ({"values": {"x": 1}, "method": None}, "values are of one method"),
        ({"values": {"x": 1}, "seed": 0.5}, "whole numbers"),
        ({"values": {"critic/value": 1}}, "value has a meaning of its own"),
        ({}, "nothing to save"),
    ],
)
def test_a_bad_result_is_refused_and_nothing_is_written(tmp_path, given, message):
    with pytest.raises(repscope.UserError, match=message):
        repscope.save_result(tmp_path, **{"method": "a", "seed": 0} | given)
    assert not list(tmp_path.iterdir())


def test_a_damaged_outside_result_is_named_and_the_others_are_read(tmp_path):
    for seed in range(2):
        repscope.save_result(tmp_path, method="a", seed=seed, values={"test_return": seed})
    (tmp_path / "a/task/seed-0/outside.json").write_text('{"format_version": 2}')
    runs = repscope.load_runs(tmp_path)
    assert (runs["state"].tolist(), runs["test_return"][1]) == (["damaged", "finished"], 1)
    assert "outside.json is damaged" in runs["error"][0]


def test_a_curve_through_many_tasks_shows_the_end_of_each(tmp_path):
    keys = "shift.sequence=[{rule=1}]", "shift.interval=512", "steps=5120", "runtime.log_interval=1"
    log = repscope.train("sorting", *keys, out=tmp_path, scale="smoke").metrics
    comparison = compare([tmp_path])
    curve = comparison.curve(comparison.methods[0], comparison.score("mean"))
    ends = {row["step"]: row["score"] for row in log if row["step"] % 512 == 0}
    assert dict(zip(curve.steps, curve.values.ravel(), strict=True)) == ends


def first_screen_of(folder, name):
    comparison = compare([folder], headline=name)
    measures = headline(comparison)
    return sentences(comparison, measures)[0], first_screen.table(comparison, measures)


def save_all(folder, by_method, **options):
    for method, by_name in by_method.items():
        for name, values in by_name.items():
            for seed, value in enumerate(values):
                repscope.save_result(
                    folder, method=method, seed=seed, values={name: value}, **options
                )


def test_outside_numbers_of_other_steps_or_fewer_seeds_are_marked(tmp_path):
    save_all(tmp_path, {"a": {"test_return": [1, 2, 3]}, "b": {"loss": [1, 2, 3]}}, step=100)
    save_all(tmp_path, {"b": {"test_return": [7, 9]}}, step=300)
    (_, plain), (_, marked) = first_screen_of(tmp_path, "test_return")[1].rows
    assert (plain.caveats, len(marked.caveats)) == ((), 2)
    assert "Only 2 of the method's 3 runs" in marked.caveats[0]
    assert "steps from 100 to 300" in marked.caveats[1]


def test_methods_that_differ_in_opposite_ways_are_not_said_to_be_alike(tmp_path):
    high, low = [50, 53, 51], [10, 11, 12]  # the paired test needs differences that vary
    ranks = {
        "a": {"actor/rank": high, "critic/rank": low},
        "b": {"actor/rank": low, "critic/rank": high},
    }
    save_all(tmp_path, {"0 base": {"shared/rank": low}} | ranks)
    assert "differ significantly in 2 of the 2" in first_screen_of(tmp_path, "rank")[0]


def test_a_method_that_cannot_be_tested_is_not_named_as_an_exception(tmp_path):
    returns = {"a": [100] * 3, "b": [500] * 3} | {name: [110, 111, 112] for name in "cdef"}
    save_all(tmp_path, {method: {"test_return": own} for method, own in returns.items()})
    sentence, _ = first_screen_of(tmp_path, "test_return")
    assert sentence.endswith("is higher for 4 methods; no test is possible for b.")
