"""What a reader must know before trusting a number. Each caveat marks the cells it is about."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from repscope.config.code import references
from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import FLAGS, SUBJECTS, Measure
from repscope.report.sections.cells import Cell, joined
from repscope.store.saved_results import why_outdated

_ROUNDING = 1.02
"""Steps that differ by less are the same length of training, rounded up to whole rollouts."""


@lru_cache(maxsize=256)
def method_cell(comparison: Comparison, method: str) -> Cell:
    """A method's name, marked with whatever concerns all its numbers."""
    caveats = list(_about_runs(comparison, method))
    if method in comparison.methods:
        caveats += [*_about_seeds(comparison, method), *_about_training(comparison, method)]
    return Cell(method).with_caveats(caveats)


def number_caveats(comparison: Comparison, method: str, measure: Measure) -> Iterator[str]:
    """Those of one measure of one method."""
    yield from _about_sample(comparison, method, measure)
    metric = measure.name.partition("_")[0]
    if "/" in measure.name or metric not in (*SUBJECTS, "markov", "factor", "target"):
        return
    for flag, (_, meaning) in FLAGS.items():
        if comparison.flagged(method, measure, flag):
            several = len(comparison.runs_of(method)) > 1
            yield f"In most runs, {meaning}." if several else f"{meaning.capitalize()}."
    for measured in (run.information for run in comparison.runs_of(method) if run.information):
        why = why_outdated(measured, measured["step"], measured["settings"])
        if why:
            yield f"The measurement is outdated, as {why}. `repscope measure` renews it."
        if measure.name == "level" and any("level reads low" in n for n in measured["notes"]):
            yield "Some levels have only one episode among the rows, so the probe reads low."
    if (
        len(_measured_with(comparison, method) | _measured_with(comparison, comparison.baseline))
        > 1
    ):
        yield "Runs were measured with different numbers of rows or neighbours."


def _about_sample(comparison: Comparison, method: str, measure: Measure) -> Iterator[str]:
    """Whether all the runs have a measure; and for outside agents, at one step."""
    runs, have = comparison.runs_of(method), comparison.samples.finals(method, measure)
    if 0 < len(have) < len(runs):
        yield f"Only {len(have)} of the method's {len(runs)} runs have this measure."
    both = method, comparison.baselines.get(method, method)
    if all(run.config for each in both for run in comparison.runs_of(each)):
        return  # their settings are compared instead
    steps: dict[str, set[int]] = {}
    source = "log" if measure.from_log else "result"
    for each in both:
        for name, curve in comparison.samples.by_run(each, measure, source).items():
            steps.setdefault(name.task, set()).add(int(curve.steps[-1]))
    for own in (own for own in steps.values() if max(own) > _ROUNDING * min(own)):
        yield (
            f"These runs and the baseline's were measured at different steps from {min(own):,} to "
            f"{max(own):,}."
        )


def _measured_with(comparison: Comparison, method: str) -> set[tuple[float, object]]:
    rows = comparison.samples.finals(method, Measure("rows/drawn")).values()
    neighbours = comparison.keys.get(method, {}).get("measurement.neighbours", 3)
    return {(each, neighbours) for each in rows}


def _about_runs(comparison: Comparison, method: str) -> Iterator[str]:
    runs = [run for run in comparison.runs if run.name.method == method]
    states = Counter(run.state for run in runs if run.state != "finished")
    evaluated = Counter(run.state for run in runs if run.state == "unmeasured" and run.has_results)
    states -= evaluated
    if evaluated:
        yield "It is trained, but not every run is measured. For more, run `repscope measure`."
    if states:
        listed = joined(f"{number} {state}" for state, number in states.items())
        yield f"It has runs that are not finished ({listed}), and that lack results."
    for name, reason in comparison.outdated.items():
        if comparison.manifest.labels.get(name.method, name.method) == method:
            yield f"Its runs are outdated: {reason}."


def _about_seeds(comparison: Comparison, method: str) -> Iterator[str]:
    def whole_seeds(method: str) -> set[int]:
        tasks = Counter(run.name.seed for run in comparison.runs_of(method))
        return {seed for seed, number in tasks.items() if number == len(comparison.tasks)}

    seeds, base = whole_seeds(method), comparison.baselines.get(method)
    if len(seeds) == 1:
        yield "One seed gives no error bar and no test."
    if len(seeds) * len(comparison.tasks) < len(comparison.runs_of(method)):
        yield "Across tasks, only the seeds that have finished on every task are counted."
    if base and comparison.manifest.test == "paired" and seeds != whole_seeds(base):
        yield "The paired test takes only the seeds that both of its methods have."


def _about_training(comparison: Comparison, method: str) -> Iterator[str]:
    runs, base = comparison.runs_of(method), comparison.baselines.get(method)
    yield from (f"The {text}." for key, text in comparison.collapses.items() if key[0] == method)
    for text in (text for run in runs if run.record for text in run.record.corrections):
        yield f"It trained, at least in part, before this was corrected: {text}"
    if any(run.config and "auxiliary" in run.config.untrained_parts for run in runs):
        yield "It ended before its first auxiliary phase, and so before any objective."
    if base is None:
        return
    if base != comparison.against:
        yield f"It is tested against {base}."
    own, theirs = comparison.keys[method], comparison.keys[base]
    conditions = [key for key in own | theirs if key.startswith(("steps", "env.", "shift."))]
    uneven = [key for key in conditions if own and theirs and own.get(key) != theirs.get(key)]
    if uneven:
        yield f"It did not train under the same {joined(uneven)} as {base}."
    pins, their_pins = _code_versions(comparison, method), _code_versions(comparison, base)
    for file in (file for file in pins if pins[file] != their_pins.get(file, pins[file])):
        yield f"It ran another version of {file} than {base} did."
    both = [run for run in (*runs, *comparison.runs_of(base)) if run.config]
    if len({(r.name.task, str(r.provenance)) for r in both}) > len({r.name.task for r in both}):
        yield f"Its runs and those of {base} differ in their renderer, physics engine or videos."


def _code_versions(comparison: Comparison, method: str) -> dict[str, str]:
    """By a user's file, the hash of what it held."""
    named = references(comparison.runs_of(method)[0].experiment_keys()).values()
    return {each.partition(":")[0]: each.rpartition("@")[2] for each in named}
