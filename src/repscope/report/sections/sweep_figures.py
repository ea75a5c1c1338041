"""The report's figures of scores and metrics against a swept value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from repscope.analysis.statistics.intervals import mean
from repscope.components.settings import show_value, whole_number, with_commas
from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import EACH, SUBJECTS, Measure
from repscope.report.data.question import by_role
from repscope.report.sections.chart import Chart, Line, Trace
from repscope.report.sections.colours import DASHES, method_line
from repscope.report.sections.drawing import Drawing

Points = list[tuple[Any, str]]
"""Values of one key, each with its method. A method that is not swept over the key has None."""


def scores(comparison: Comparison) -> Chart:
    measures = [comparison.score(split) for split in ("train", "test")]
    return _against_swept(comparison, measures, "Both splits against the swept value.")


def information(comparison: Comparison) -> Chart:
    roles = [each.network for each in by_role(comparison, Measure("inverse", EACH))]
    measures = [Measure(metric, role) for role in roles for metric in SUBJECTS]
    return _against_swept(comparison, measures, "What the encoders hold against the swept value.")


def _against_swept(comparison: Comparison, measures: list[Measure], caption: str) -> Chart:
    drawing, has_level = Drawing(comparison), False
    for key, by_name in _swept(comparison).items():
        values = [value for points in by_name.values() for value, _ in points if value is not None]
        places, lines = _places(values), _lines(comparison, by_name)
        for measure in measures:
            for task in comparison.tasks_of(measure):
                title = f"{measure.heading} on {task}" if task else measure.heading
                panel = drawing.panel(title, key, x_ticks={x: text for text, x in places.items()})
                for line, points in lines.items():
                    means = []
                    for value, method in points:
                        sample, shown = comparison.sample(method, measure, task), _shown(value)
                        about = {"line": line.name, "quantity": title, "key": key, "value": shown}
                        if sample is not None and value is None:
                            panel.traces.append(Trace("horizontal", line, [], [mean(sample)]))
                            drawing.record(about, mean=mean(sample))
                            has_level = True
                        elif sample is not None:
                            panel.traces += drawing.estimate(sample, line, places[shown], about)
                            means.append((places[shown], mean(sample)))
                    if means:
                        panel.traces.insert(0, Trace("line", line, *np.transpose(sorted(means))))
    level = " A horizontal line is a method that was not swept." if has_level else ""
    return drawing.finish(caption + level, most_columns=min(4, len(measures)))


def _swept(comparison: Comparison) -> dict[str, dict[str, Points]]:
    """For each key with several values, a line for each method at each setting of the others."""
    sweeps, found = comparison.manifest.sweeps, dict[str, dict[str, Points]]()
    points = {m: sweeps.get(m, {"method": m, "values": {}}) for m in comparison.methods}
    for key in dict.fromkeys(key for point in points.values() for key in point["values"]):
        lines: dict[str, Points] = {}
        for method, point in points.items():
            others = (f"{k}={_shown(v)}" for k, v in point["values"].items() if k != key)
            line = lines.setdefault(" ".join([point["method"], *others]), [])
            line.append((point["values"].get(key), method))
        if any(len(line) > 1 for line in lines.values()):
            found[key] = lines
    return found


def _lines(comparison: Comparison, by_name: dict[str, Points]) -> dict[Line, Points]:
    """A method's lines have its colour, and differ in their dashes."""
    lines: dict[Line, Points] = {}
    for name, points in by_name.items():
        colour = method_line(comparison, points[0][1], shaded=False).colour
        place = sum(line.colour == colour for line in lines)
        lines[Line(name, colour, DASHES[place % len(DASHES)], method=name)] = points
    return lines


def _places(values: Sequence[Any]) -> dict[str, float]:
    """Numbers stand at their own place, on a log scale if they span decades. The rest in order."""
    by_label = {_shown(value): whole_number(value) for value in values}
    places = np.arange(len(by_label), dtype=float)
    if all(type(each) in (int, float) for each in by_label.values()):
        places = np.array(list(by_label.values()), float)
        least = places[places > 0].min(initial=np.inf)
        if places.min() >= 0 and places.max() >= 10 * least:
            places = np.log10(np.maximum(places, least / 10))  # with 0 a decade below the least
    return dict(zip(by_label, places.tolist(), strict=True))


def _shown(value: object) -> str:
    return "" if value is None else show_value(with_commas(value))
