"""The report's figures of the four metrics: at the end, over training, and through the layers."""

from collections.abc import Sequence

import numpy as np

from repscope.analysis.statistics.intervals import mean
from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import EACH, NEIGHBOURS, REFERENCES, SUBJECTS, Measure
from repscope.report.data.question import by_role
from repscope.report.sections.chart import STEPS, Chart, Line, Trace
from repscope.report.sections.colours import GREY, encoder_line, method_line
from repscope.report.sections.drawing import Drawing
from repscope.report.sections.measure_tables import (
    Row,
    encoder_rows,
    variables,
)

_PAPER = Line("by neighbours", "#000000", marker="diamond-open")
_LEVELS = {
    "untrained": Line("untrained", GREY, "dashdot"),
    "optimal_actor": Line("optimal actor", "#000000", "longdash"),
    "optimal_critic": Line("optimal critic", "#000000", "dot"),
}
_MOST_IN_A_PANEL = 4


def information(comparison: Comparison, suffix: str = "", *, both: bool = False) -> Chart:
    """By probes, or by the estimator of a suffix. `both` adds the neighbours' means."""
    drawing, rows = Drawing(comparison), encoder_rows(comparison, REFERENCES)
    for metric in SUBJECTS:
        measures = {row: Measure(metric + suffix, row.network) for row in rows}
        panel = drawing.dots(Measure(metric).heading, rows, measures)
        for place, (row, measure) in enumerate(measures.items()) if both else ():
            paper = comparison.sample(row.method, measure.field(NEIGHBOURS))
            if paper is not None:
                panel.traces.append(Trace("point", _PAPER, [mean(paper)], [place]))
                drawing.record(
                    {"row": row.label, "quantity": metric + NEIGHBOURS}, mean=mean(paper)
                )
    how = "the estimate of Garcin et al., from nearest neighbours" if suffix else "held-out probes"
    diamonds = " Diamonds are the nearest-neighbour estimate of Garcin et al." if both else ""
    return drawing.finish(f"What each encoder holds, by {how}.{diamonds}")


def observation(comparison: Comparison) -> Chart:
    drawing, rows = Drawing(comparison), [Row(method) for method in comparison.methods]
    for metric in SUBJECTS if len(rows) > 1 else ():
        measures = dict.fromkeys(rows, Measure(metric, "observation"))
        drawing.dots(Measure(metric).heading, rows, measures)
    return drawing.finish(
        "What a probe reads from the raw observation. Methods differ here only because their "
        "policies visit different states."
    )


def markov(comparison: Comparison) -> Chart:
    drawing, rows = Drawing(comparison), encoder_rows(comparison)
    drawing.dots("nats", rows, {row: Measure("markov", row.network) for row in rows})
    return drawing.finish("The Markov score: inverse plus forward, by probes.")


def over_training(comparison: Comparison, source: str) -> Chart:
    """One row of panels; or, where that would be crowded, a row for each role."""
    drawing, rows = Drawing(comparison), encoder_rows(comparison)
    groups = {"": [(row, encoder_line(comparison, row.method, row.network)) for row in rows]}
    if len(rows) > _MOST_IN_A_PANEL:
        roles = [each.network for each in by_role(comparison, Measure("inverse", EACH))]
        lines = [method_line(comparison, method) for method in comparison.methods]
        groups = {role: [(Row(line.method, role), line) for line in lines] for role in roles}
    for role, group in groups.items():
        for metric in SUBJECTS:
            panel = drawing.panel(Measure(metric, role).heading)
            for row, line in group:
                curve = comparison.curve(row.method, Measure(metric, row.network), source=source)
                about = {"line": line.name, "encoder": row.network, "metric": metric}
                drawing.curve(panel, curve, line, about)
            for method, name in comparison.references([*_LEVELS]) if panel.traces else ():
                level = comparison.sample(method, Measure(metric, name))
                if name in _LEVELS and level is not None:
                    panel.traces.append(Trace("horizontal", _LEVELS[name], [], [mean(level)]))
    how = {
        "snapshot": "Earlier weights are measured after training.",
        "log": "Each point is measured on the episodes of that moment, so it depends on the policy "
        "as well as the encoder.",
    }
    caption = f"What the encoders held over training, by probes. {how[source]}"
    return drawing.finish(caption, x_label=STEPS)


def depth(comparison: Comparison) -> Chart:
    """A row of panels for each list of layers, as depth means something only within one."""
    drawing, alike = Drawing(comparison), dict[tuple[str, ...], list[Row]]()
    for row in encoder_rows(comparison):
        results = comparison.samples.measures("result", row.method)
        layers = dict.fromkeys(m.layer for m in results if m.layer and m.network == row.network)
        alike.setdefault(tuple(layers), []).append(row)
    for names, rows in alike.items():
        for metric in SUBJECTS:
            measures = {layer: Measure(metric, layer=layer) for layer in names}
            _profile(drawing, comparison, Measure(metric).heading, rows, measures)
    return drawing.finish(
        "What a linear probe reads from each layer, as a mean over seeds. It can rise with depth, "
        "where a layer makes linear what was already there. Wide layers are pooled to at most "
        "1,024 numbers."
    )


def lags(comparison: Comparison) -> Chart:
    drawing, by_target = Drawing(comparison), dict[str, dict[str, Measure]]()
    for name in variables(comparison, "lags_"):
        target, _, lag = name.rpartition("/")
        by_target.setdefault(target, {})[lag] = Measure(f"lags_{name}")
    for target, measures in by_target.items():
        _profile(drawing, comparison, f"nats about {target}", encoder_rows(comparison), measures)
    caption = "What each encoder remembers of earlier steps, by probes and as a mean over seeds."
    return drawing.finish(caption, x_label="steps back")


def _profile(
    drawing: Drawing,
    comparison: Comparison,
    title: str,
    rows: Sequence[Row],
    measures: dict[str, Measure],
) -> None:
    """A line for each encoder, through several measures that stand side by side."""
    panel = drawing.panel(title, x_ticks=dict(enumerate(measures)))
    for method, encoder, *_ in rows:
        samples = [comparison.sample(method, each.of(encoder)) for each in measures.values()]
        if any(each is not None for each in samples):
            nats = [np.nan if each is None else mean(each) for each in samples]
            line = encoder_line(comparison, method, encoder)
            panel.traces.append(Trace("line", line, range(len(nats)), nats))
            about = {"method": method, "encoder": encoder, "quantity": title}
            drawing.record(about, at=list(measures), mean=nats)
