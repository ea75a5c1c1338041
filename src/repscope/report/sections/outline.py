"""What a report holds, in its order. Each table and figure has the name of its exported files."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import NEIGHBOURS, Measure
from repscope.report.sections import (
    headline,
    latent_figures,
    measure_tables,
    metric_figures,
    return_figures,
    sweep_figures,
    tables,
)
from repscope.report.sections.cells import Table
from repscope.report.sections.chart import Chart
from repscope.report.sections.diagnostics import MOST_DRAWN, diagnostics
from repscope.report.sections.published import published_tables

Part = tuple[str, Table | Chart]
"""With its name. One that these runs have no data for is empty, and false."""
_Maker = tuple[str, Callable[[Comparison], Table | Chart]]


class Section(NamedTuple):
    anchor: str
    title: str
    parts: list[Part]


_RETURNS: list[_Maker] = [
    ("returns", tables.returns),
    ("returns", return_figures.returns),
    ("evaluation", return_figures.evaluation),
    ("learning", return_figures.learning),
    ("learning-by-task", return_figures.learning_by_task),
    ("tasks", measure_tables.tasks),
]
_SHIFT: list[_Maker] = [
    ("shift", return_figures.shift),
    ("zero-shot", measure_tables.zero_shot),
    ("scenarios", return_figures.scenarios),
    ("scenarios", measure_tables.scenarios),
]
_SWEEP: list[_Maker] = [
    ("sweep", sweep_figures.scores),
    ("sweep-information", sweep_figures.information),
]
_INFORMATION: list[_Maker] = [
    ("information", metric_figures.information),
    ("information", measure_tables.information),
    ("changes", tables.changes),
    ("probe-changes", partial(tables.changes, percent=True)),
    ("snapshots", partial(metric_figures.over_training, source="snapshot")),
    ("information-in-training", partial(metric_figures.over_training, source="log")),
    ("same-data", measure_tables.same_data),
    ("targets", measure_tables.targets),
    ("lags", metric_figures.lags),
    ("task-information", measure_tables.task_information),
    ("compression", measure_tables.compression),
    ("observation", metric_figures.observation),
    ("markov", metric_figures.markov),
    ("derived", measure_tables.derived),
]
_NEIGHBOURS: list[_Maker] = [
    ("probes", partial(metric_figures.information, both=True)),
    ("probes", measure_tables.both_estimates),
    ("neighbours", partial(metric_figures.information, suffix=NEIGHBOURS)),
    ("neighbours", measure_tables.neighbours),
    ("changes-neighbours", partial(tables.changes, suffix=NEIGHBOURS)),
]
_GEOMETRY: list[_Maker] = [
    ("geometry", measure_tables.geometry),
    ("depth", metric_figures.depth),
    ("similarity", latent_figures.similarity),
    ("latent-map", latent_figures.latent_maps),
]
_FACTORS: list[_Maker] = [
    ("factors", measure_tables.factors),
    ("features", latent_figures.features),
    ("disentanglement", measure_tables.disentanglement),
    ("factor-matrix", latent_figures.factor_matrix),
]
_USE: list[_Maker] = [("erasures", measure_tables.erasures), ("saliency", measure_tables.saliency)]
_SEEDS: list[_Maker] = [
    *((f"diagnostics-{n + 1}", partial(diagnostics, number=n)) for n in range(MOST_DRAWN)),
    ("worst-levels", tables.worst_levels),
]
_RUNS: list[_Maker] = [("unfinished", tables.unfinished), ("settings", tables.settings)]


def sections(comparison: Comparison, measures: list[Measure]) -> list[Section]:
    """The first is the answer, which leads with curves if the first measure has no other form."""

    def made(makers: list[_Maker]) -> list[Part]:
        return [(name, make(comparison)) for name, make in makers]

    first: Part = "headline", headline.dots(comparison, measures)
    second: Part = "headline-curves", headline.curves(comparison, measures)
    if measures and measures[0].from_log:
        first, second = second, first
    detail: list[Part] = [
        ("actor-against-critic", tables.roles(comparison, measures)),
        ("differences", tables.differences(comparison, measures)),
        second,
        ("headline-against-score", headline.against_score(comparison, measures)),
    ]
    return [
        Section(
            "answer", "The answer", [first, ("headline", headline.table(comparison, measures))]
        ),
        Section("detail", "The same measures, in detail", detail),
        Section("returns", "Returns", made(_RETURNS)),
        Section("shift", "The broken correlation", made(_SHIFT)),
        Section("sweep", "The sweep", made(_SWEEP)),
        Section(
            "published", "Beside the published figures", [*published_tables(comparison).items()]
        ),
        Section("information", "What the encoders hold", made(_INFORMATION)),
        Section("neighbours", "The nearest-neighbour estimate", made(_NEIGHBOURS)),
        Section("geometry", "Layers and geometry", made(_GEOMETRY)),
        Section("factors", "Factors", made(_FACTORS)),
        Section("use", "What the agent uses", made(_USE)),
        Section("seeds", "Each seed", made(_SEEDS)),
        Section("runs", "About these runs", made(_RUNS)),
    ]
