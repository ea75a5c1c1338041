"""Why a seed failed: all that it logged."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import SUBJECTS
from repscope.report.sections.chart import STEPS, Chart, Line, Trace
from repscope.report.sections.drawing import Drawing

MOST_DRAWN = 12
_POINTS = 100
_MOST_RUNS_EXPORTED = 40
"""A larger study has these figures on the page alone, as their PDFs would take most of its time."""


def diagnostics(comparison: Comparison, number: int) -> Chart:
    """The seeds of one method on one task, counted from 0. Failed runs have a log too."""
    drawing = Drawing(comparison)
    groups = list(dict.fromkeys(run.name[:2] for run in comparison.runs if run.config))
    if number >= len(groups):
        return drawing.finish("")
    method, task = groups[number]
    names = [run.name for run in comparison.runs if run.name[:2] == (method, task)]
    colours = map(to_hex, colormaps["turbo"](np.linspace(0.05, 0.95, len(names))))
    lines = {name: Line(f"seed {name.seed}", c) for name, c in zip(names, colours, strict=True)}
    results = {each.name for each in comparison.samples.measures("result") if not each.network}
    for measure in comparison.samples.measures("log", method):
        is_metric = measure.name.removesuffix("_neighbours").removesuffix("_probe") in SUBJECTS
        if measure.layer or is_metric or measure.name in ("seconds", "episodes", *results):
            continue
        panel = drawing.panel(str(measure))
        for name, curve in comparison.samples.by_run(method, measure, "log").items():
            if name in lines:
                steps, values = (_in_stretches(each) for each in curve)
                panel.traces.append(Trace("line", lines[name], steps, values))
                drawing.record({"seed": name.seed, "metric": panel.title}, step=steps, value=values)
    caption = (
        f"What each seed of {method} logged on {task}. Each curve is averaged down to {_POINTS} "
        "points."
    )
    chart = drawing.finish(caption, x_label=STEPS)
    chart.is_exported = len(comparison.runs) <= _MOST_RUNS_EXPORTED
    return chart


def _in_stretches(values: np.ndarray) -> np.ndarray:
    _, stretch = np.unique(np.arange(len(values)) * _POINTS // len(values), return_inverse=True)
    return np.bincount(stretch, values) / np.bincount(stretch)
