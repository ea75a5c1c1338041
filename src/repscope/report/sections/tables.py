"""The tables of returns, of differences from the baseline, and of the runs themselves."""

import pandas as pd

from repscope.analysis.statistics.intervals import (
    SIGNIFICANCE,
    Sample,
    interquartile_interval,
    interquartile_mean,
    probability_of_improvement,
)
from repscope.analysis.statistics.t_tests import MOST_SEEDS, POWER
from repscope.components.settings import show_value
from repscope.report.data.comparison import Comparison
from repscope.report.data.contrasts import Case, Contrast, actor_against_critic, against_baseline
from repscope.report.data.measures import EACH, SUBJECTS, Measure
from repscope.report.data.question import by_role
from repscope.report.sections.caveats import method_cell, number_caveats
from repscope.report.sections.cells import (
    ERRORS,
    MISSING,
    Cell,
    Table,
    count,
    difference,
    digits_for,
    mean_and_error,
    p_value,
)


def describe_test(comparison: Comparison) -> str:
    """The test of each method against its baseline."""
    several = len(comparison.baselines) > 1 or comparison.tasks_of(comparison.score("test"))[0]
    return _name_test(paired=comparison.manifest.test == "paired", corrected=bool(several))


def _name_test(*, paired: bool, corrected: bool) -> str:
    name = "a paired t-test" if paired else "Welch's t-test"
    test = f"{name} over seeds at p < {SIGNIFICANCE}"
    return f"{test}, after Bonferroni's correction within each measure" if corrected else test


def describe_score(comparison: Comparison) -> str:
    """What the test score is, for a reader who has seen no other page."""
    atari = any(run.config and run.config.preset == "atari" for run in comparison.runs)
    meanings = {
        "range": f"A score is a return on a scale where 1 is {'human' if atari else 'the best'}.",
        "baseline": "A relative return is a return over the baseline's mean on the same task.",
        "raw": "A return is the sum of an episode's rewards.",
    }
    tested = f"Agents are tested on {comparison.test_split}."
    if comparison.shifted:
        tested = "Tests are zero-shot: the agents have not yet trained on the test split."
    return f"{meanings[comparison.normalisation]} {tested}"


def differences(comparison: Comparison, measures: list[Measure]) -> Table:
    """Each method against its baseline, in these measures and in the returns."""
    asked = [each for measure in measures for each in by_role(comparison, measure)]
    rows = []
    for measure in dict.fromkeys([*asked, comparison.score("test"), comparison.score("gap")]):
        for (method, task), contrast in against_baseline(comparison, measure).items():
            digits = digits_for(contrast.sample, contrast.other)
            caveats = number_caveats(comparison, method, measure)
            rows.append(
                [
                    Cell(f"{measure.title} on {task}" if task else measure.title),
                    method_cell(comparison, method),
                    mean_and_error(contrast.sample, digits).with_caveats(caveats),
                    mean_and_error(contrast.other, digits),
                    difference(contrast),
                    _share(comparison, method, measure, task),
                    p_value(contrast),
                    _seeds_needed(contrast),
                ]
            )
    header = ["quantity", "method", "mean", "baseline", "difference", "in %", "p", "seeds needed"]
    about_bold = _about_bold(describe_test(comparison))
    note = (
        f"Each method is set against {comparison.against}. {ERRORS} {about_bold} A "
        "percentage is given only where the baseline is well away from 0. The seeds needed would "
        f"find a difference of this size {POWER:.0%} of the time."
    )
    return Table("Differences from the baseline", header, rows, note)


def roles(comparison: Comparison, measures: list[Measure]) -> Table:
    """Each decoupled method's actor against its own critic."""
    rows = [
        [Cell(measure.title), method_cell(comparison, case.method), difference(own), p_value(own)]
        for measure in measures
        if measure.network == EACH
        for case, own in actor_against_critic(comparison, measure).items()
    ]
    header = ["quantity", "method", "actor less critic", "p"]
    test = _name_test(paired=True, corrected=len(comparison.decoupled) > 1)
    return Table("The actor against the critic", header, rows, _about_bold(test))


def _about_bold(test: str) -> str:
    return (
        f"Bold is significant by {test}. Brackets hold that test's interval, "
        "which leaves out 0 when a difference is significant."
    )


def _change(
    comparison: Comparison, method: str, measure: Measure, task: str | None = None, *, percent: bool
) -> Cell:
    if percent and comparison.flagged(comparison.baselines[method], measure, "no_information"):
        return Cell(MISSING, {})
    contrast = against_baseline(comparison, measure).get(Case(method, task))
    return difference(contrast, percent=percent)


def _share(comparison: Comparison, method: str, measure: Measure, task: str | None) -> Cell:
    """The change in percent, without its interval."""
    cell = _change(comparison, method, measure, task, percent=True)
    return Cell(cell.text.split()[0], {"": cell.numbers[""]}) if cell.numbers else cell


def _seeds_needed(contrast: Contrast) -> Cell:
    if not contrast.test:
        return Cell(MISSING, {})
    needed = contrast.test.seeds_needed()
    return count(needed) if needed else Cell(f"> {MOST_SEEDS:,}", {})


def changes(comparison: Comparison, suffix: str = "", *, percent: bool = False) -> Table:
    """Each metric's difference from the baseline's: by probes, or by the estimator of a suffix."""
    measures, rows = [Measure(metric + suffix, EACH) for metric in SUBJECTS], []
    networks = dict.fromkeys(own.network for each in measures for own in by_role(comparison, each))
    for method in comparison.baselines:
        for network in networks:
            cells = [_change(comparison, method, m.of(network), percent=percent) for m in measures]
            if any(cell.numbers for cell in cells):
                rows.append([method_cell(comparison, method), Cell(network), *cells])
    unit = "percent, where the baseline is well away from 0" if percent else "nats"
    about_bold = _about_bold(describe_test(comparison))
    note = f"These are differences from {comparison.against} in {unit}. {about_bold}"
    estimator = "neighbours" if suffix else "probes"
    title = f"{'Relative change' if percent else 'Change'} in information, by {estimator}"
    return Table(title, ["method", "encoder", *SUBJECTS], rows, note)


def returns(comparison: Comparison) -> Table:
    """Both splits, and each method against the baseline on the test split."""
    train, test = comparison.score("train"), comparison.score("test")
    samples = {method: comparison.sample(method, test) for method in comparison.methods}
    digits, rows = digits_for(*samples.values()), []
    for method, sample in samples.items():
        if sample is None:
            continue
        contrast, better = against_baseline(comparison, test).get(Case(method)), Cell(MISSING, {})
        if contrast:
            chance = float(probability_of_improvement(contrast.sample, contrast.other))
            better = Cell(f"{chance:.2f}", {"": chance})
        rows.append(
            [
                method_cell(comparison, method),
                count(len(sample)),
                mean_and_error(comparison.sample(method, train), digits),
                mean_and_error(sample, digits),
                _interquartile_mean(sample, digits),
                better,
                p_value(contrast),
            ]
        )
    splits = [each.name.replace("_", " ") for each in (train, test)]
    header = ["method", "seeds", *splits, "test IQM", "P(better)", "p"]
    note = (
        f"{describe_score(comparison)} {ERRORS} IQM is the mean of the middle half of the runs, "
        "with its 95% t interval."
    )
    if comparison.baselines:
        note += f" P(better) is how often a run beats a run of {comparison.against}."
    return Table("Returns", header, rows, note)


def _interquartile_mean(sample: Sample, digits: int) -> Cell:
    centre, bounds = float(interquartile_mean(sample)), interquartile_interval(sample)
    if bounds is None:
        return Cell(f"{centre:z.{digits}f}", {"": centre})
    low, high = map(float, bounds)
    text = f"{centre:z.{digits}f} [{low:z.{digits}f}, {high:z.{digits}f}]"
    return Cell(text, {"": centre, "low": low, "high": high})


def worst_levels(comparison: Comparison) -> Table:
    """A row for each run and split, or scenario."""
    rows, shown = [], 10 if len(comparison.scored) == 1 else 4
    for name, run in comparison.scored.items():
        for split, own in run.evaluation.get("by_episode", {}).items() if run.evaluation else ():
            returns = pd.Series(own["returns"], own["levels"])
            worst = returns.groupby(level=0).mean().nsmallest(shown)
            listed = [f"level {level}: {value:z.3g}" for level, value in worst.items()]
            if len(worst) == 1:
                listed = [f"{value:z.3g}" for value in returns.nsmallest(shown)]
            average = Cell(f"{returns.mean():z.2f}", {"": float(returns.mean())})
            about = Cell(name.method), Cell(name.task), count(name.seed), Cell(split)
            rows.append([*about, average, Cell("; ".join(listed).replace("-", "−"))])
    note = (
        "These are the levels with the lowest mean returns in the evaluation. A list without "
        "levels has the returns of the worst episodes. Each run's evaluation.json has every "
        "episode."
    )
    header = ["method", "task", "seed", "played on", "mean return", "worst"]
    return Table("The worst levels of each run", header, rows, note, keys=4)


def unfinished(comparison: Comparison) -> Table:
    """Every run that is not finished, with its error."""
    rows = [
        [Cell(str(text)) for text in (*run.name, run.state, run.progress, run.error)]
        for run in comparison.runs
        if run.state != "finished"
    ]
    header = ["method", "task", "seed", "state", "steps", "error"]
    note = (
        "A run is left out of any number that it has no result for. An unmeasured run is trained, "
        "and `repscope measure` finishes it."
    )
    return Table("Runs that are not finished", header, rows, note, keys=3)


def settings(comparison: Comparison) -> Table:
    """Every experiment key: those that all methods share, then each method's own."""
    keys = comparison.keys
    first = next(iter(keys.values()), {})
    common = {k: v for k, v in first.items() if all(own.get(k) == v for own in keys.values())}
    rows = [("(all)", key, value) for key, value in common.items()]
    rows += [(m, k, v) for m, own in keys.items() for k, v in own.items() if k not in common]
    cells = [[Cell(method), Cell(key), Cell(show_value(value))] for method, key, value in rows]
    return Table("Configuration", ["method", "key", "value"], cells, keys=2)
