"""One table of every number that some runs have. A report's tables and figures are made from it.

A row says which run a number is of, at which step, and of which network, layer and measure. Its
`source` is `result` for the run's evaluation and measurement, `snapshot` for what was since found
of earlier weights, and `log` for what was logged during training.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from repscope.analysis.results import Measurement
from repscope.evaluation.measurement import generalisation
from repscope.report.data.measures import SAME_DATA, Measure
from repscope.store.manifest import RunName
from repscope.store.outside_results import OutsideRun
from repscope.store.result_tables import COLUMNS
from repscope.store.results import InterventionFile, RunSaliency, means
from repscope.store.status import RunStatus

Numbers = Iterator[tuple[Measure, Any]]
_LOGGED_NAME = re.compile(
    r"layers/(?P<owner>[^/]+)/(?P<layer>.+)/(?P<key>[^/]+)"
    r"|snapshots/(?P<encoder>actor|critic|shared)_(?P<metric>.+)"
    r"|(?:information/|evaluation/|snapshots/)?(?:(?P<network>actor|critic|shared)/)?(?P<name>.+)"
)


class Series(NamedTuple):
    """One measure of one run, over its steps."""

    source: str
    measure: Measure
    steps: list[int]
    values: list[float]


def tidy_table(
    runs: Iterable[RunStatus], same_data: Mapping[tuple[str, int], Measurement] | None = None
) -> pd.DataFrame:
    """`same_data` has, by task and seed, what `repscope compare` found of the methods."""
    every = [
        (run.name, series)
        for run in runs
        for series in series_of(run, (same_data or {}).get(run.name[1:]))
    ]
    about = pd.DataFrame(
        [(*name, *series.measure[:3], series.source) for name, series in every],
        columns=[*RunName._fields, "measure", "network", "layer", "source"],
    )
    about = about.astype(dict.fromkeys(about.columns.drop("seed"), "category"))
    table = about.loc[about.index.repeat([len(series.steps) for _, series in every])]
    table = table.assign(
        step=np.array([step for _, series in every for step in series.steps], np.int64),
        value=np.array([value for _, series in every for value in series.values], float),
    )
    return table[COLUMNS].reset_index(drop=True)


def series_of(run: RunStatus, same_data: Measurement | None = None) -> list[Series]:
    """All that one run has, with each generalisation gap."""
    if isinstance(run, OutsideRun):
        found = list(_tabled(run))
    else:
        found = [*results_of(run, same_data), *_logged(run)]
    return found + list(_gaps(found))


def results_of(run: RunStatus, same_data: Measurement | None = None) -> list[Series]:
    """Those of a run's evaluation, measurement, saliency and erasures."""
    if not (run.config and run.evaluation):
        return []
    numbers: list[tuple[Measure, Any]] = [(Measure(k), v) for k, v in means(run.evaluation).items()]
    if run.information:
        gap = generalisation(run.information, run.evaluation, run.config)
        numbers += [(Measure("gap"), gap["gap"]), *measured_numbers(run.information)]
        numbers.append((Measure("empirical_bound"), gap["empirical_bound"]))
    if run.saliency:
        numbers += _saliency(run.saliency)
    if run.interventions:
        numbers += _erasures(run.interventions)
    if same_data:
        numbers += _on_same_data(same_data, run.name.method)
    found = [
        Series("result", measure, [run.evaluation["step"]], [float(value)])
        for measure, value in dict(numbers).items()
        if isinstance(value, int | float)
    ]
    at_the_end = means(run.after_shift).items()
    return found + [Series("result", Measure(f"final_{k}"), [run.step], [v]) for k, v in at_the_end]


def measured_numbers(measurement: Any) -> Numbers:
    """Those of a result of `measure`. An estimate's other fields follow its name and a slash."""
    yield Measure("rows/drawn"), measurement["rows"]
    yield Measure("rows/per_episode"), measurement["rows_per_episode"]
    optimal = {f"optimal_{role}": each for role, each in measurement.get("optimal", {}).items()}
    for encoder, entries in (measurement["encoders"] | optimal).items():
        for metric, entry in entries.items():
            yield from _estimate(metric, encoder, entry)
    for encoder, derived in measurement["derived"].items():
        yield Measure("markov", encoder), derived.get("markov")
        yield Measure("markov_neighbours", encoder), derived["neighbours"].get("markov")
        for name in ("value_given_level", "forward_given_level"):
            yield from _estimate(f"{name}_neighbours", encoder, derived["neighbours"].get(name, {}))
    for factor, by_encoder in measurement.get("factors", {}).items():
        for encoder, entry in by_encoder.items():
            yield from _estimate(f"factor_{factor}", encoder, entry)
            yield Measure(f"factor_{factor}/best", encoder), max(entry["features"])
    for target, by_encoder in measurement.get("targets", {}).items():
        for encoder, probe in by_encoder.items():
            yield from _estimate(f"target_{target}", encoder, probe)
    for target, by_encoder in measurement.get("lags", {}).items():
        for encoder, probes in by_encoder.items():
            for lag, probe in probes.items():
                yield Measure(f"lags_{target}/{lag}", encoder), probe["nats"]
    for encoder, layers in measurement.get("layers", {}).items():
        for layer, probes in layers.items():
            for metric, probe in probes.items():
                yield Measure(metric, encoder, layer), probe["nats"]
    disentangled = measurement.get("disentanglement", {}).get("encoders", {})
    for encoder, scores in (*disentangled.items(), *measurement.get("geometry", {}).items()):
        yield from ((Measure(name, encoder), value) for name, value in scores.items())
    for encoder, others in measurement.get("cka", {}).items():
        yield from ((Measure(f"cka/{other}", encoder), value) for other, value in others.items())


def _estimate(name: str, encoder: str, entry: Mapping[str, Any]) -> Numbers:
    """An entry's nats under `name`, and those of each of its estimators under a suffix."""
    for field, value in entry.items():
        if field in ("probe", "neighbours") and value:
            yield from _estimate(f"{name}_{field}", encoder, value)
        else:
            yield Measure(name if field == "nats" else f"{name}/{field}", encoder), value


def _on_same_data(compared: Measurement, method: str) -> Numbers:
    for name, entries in compared["encoders"].items():
        owner, _, encoder = name.rpartition("/")
        if owner == method:
            for metric, entry in entries.items():
                yield Measure(metric + SAME_DATA, encoder), entry["nats"]


def _saliency(saliency: RunSaliency) -> Numbers:
    yield Measure("body_share"), saliency["body_share"]
    yield Measure("on_body_by_chance"), saliency.get("on_body_by_chance")
    yield Measure("gradient_on_body", "untrained"), saliency.get("untrained_gradient_on_body")
    for encoder, own in saliency["encoders"].items():
        yield Measure("gradient_on_body", encoder), own.get("gradient_on_body")
        yield Measure("on_body", encoder), own["on_body"]
        yield Measure("saliency/error", encoder), own["completeness_error"]


def _erasures(interventions: InterventionFile) -> Numbers:
    for variable, erasure in interventions["erased"].items():
        name, after = f"erased_{variable}", erasure["probe"]["after"]
        yield Measure(f"{name}/rank"), erasure["rank"]
        yield Measure(f"{name}/left"), after["nats"] if after else None
        for split, returns in erasure["splits"].items():
            controls = [each[split]["mean_return"] for each in erasure["random"]]
            intact = interventions["intact"][split]["mean_return"]
            yield Measure(f"{name}_{split}_return"), returns["mean_return"]
            yield Measure(f"{name}/intact_{split}_return"), intact
            yield Measure(f"{name}/random_{split}_return"), fmean(controls) if controls else None


def _logged(run: RunStatus) -> list[Series]:
    """Failed and unfinished runs have a log too."""
    if not run.config or (run.state == "damaged" and not run.evaluation):
        return []
    found: dict[str, Series] = {}
    for row in run.log():
        for name, value in row.items():
            if name not in found:
                source = "snapshot" if name.startswith("snapshots/") else "log"
                found[name] = Series(source, _logged_measure(name), [], [])
            found[name].steps.append(int(row["step"]))
            found[name].values.append(value)
    return [series for name, series in found.items() if name != "step"]


def _logged_measure(name: str) -> Measure:
    parts = _LOGGED_NAME.fullmatch(name)
    if not parts:
        return Measure(name)
    if parts["layer"]:
        return Measure(parts["key"], parts["owner"], parts["layer"])
    if parts["encoder"]:
        return Measure(parts["metric"], parts["encoder"])
    return Measure(parts["name"], parts["network"] or "")


def _tabled(run: OutsideRun) -> Iterator[Series]:
    found: dict[tuple[str, Measure], dict[int, float]] = {}
    for row in run.rows:
        measure = Measure(row.measure, row.network, row.layer)
        found.setdefault((row.source, measure), {})[row.step] = row.value
    for (source, measure), by_step in found.items():
        steps = sorted(by_step)
        yield Series(source, measure, steps, [by_step[step] for step in steps])


def _gaps(found: list[Series]) -> Iterator[Series]:
    """The training split's return or score, less the test split's."""
    by_name = {(series.source, str(series.measure)): series for series in found}
    for source, name in by_name:
        gap_name = name.replace("train", "gap")
        if name in ("train_return", "train_score") and (source, gap_name) not in by_name:
            train = by_name[source, name]
            test = by_name.get((source, name.replace("train", "test")))
            if test and test.steps == train.steps:
                gap = np.subtract(train.values, test.values).tolist()
                yield Series(source, Measure(gap_name), train.steps, gap)
