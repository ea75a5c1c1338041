"""Why a seed failed: its worst levels, and all that it logged."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from repscope.report.data.comparison import Comparison
from repscope.report.sections.cells import Cell, Table, count
from repscope.report.sections.drawing import STEPS, Chart, Drawing, folded, steps_axis
from repscope.store.manifest import RunName

MOST_DRAWN = 12
_NOT_DRAWN = ("step", "seconds", "episodes", "evaluation/", "information/", "snapshots/", "layers/")
_POINTS = 100


def worst_levels_table(comparison: Comparison) -> Table:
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
        "The lowest mean returns by level in the evaluation, or single returns where there is one "
        "level. Each run's evaluation.json has every episode."
    )
    header = ["method", "task", "seed", "played on", "mean return", "worst"]
    return Table("worst-levels", "The worst levels of each run", header, rows, note, keys=4)


def diagnostics(comparison: Comparison) -> dict[str, list[RunName]]:
    """By a figure's name, the seeds of one method on one task. Failed runs have a log too."""
    groups: dict[tuple[str, str], list[RunName]] = {}
    for run in comparison.runs:
        if comparison.logs.get(run.name):
            groups.setdefault(run.name[:2], []).append(run.name)
    return {f"diagnostics-{number}": names for number, names in enumerate(groups.values(), 1)}


def diagnostic_figures(comparison: Comparison) -> dict[str, Drawing]:
    first = list(diagnostics(comparison).items())[:MOST_DRAWN]
    return {figure: partial(_logged, names=names) for figure, names in first}


def _logged(comparison: Comparison, names: list[RunName]) -> Chart | None:
    logs = {name.seed: pd.DataFrame(comparison.logs[name]) for name in names}
    metrics = [
        metric
        for metric in dict.fromkeys(column for log in logs.values() for column in log.columns)
        if not metric.startswith(_NOT_DRAWN)
    ]
    if not metrics:
        return None
    chart, colours = Chart(comparison), colormaps["turbo"](np.linspace(0.05, 0.95, len(logs)))
    chart.key = {f"seed {seed}": {"color": c} for seed, c in zip(logs, colours, strict=True)}
    for axes, metric in zip(chart.panels(len(metrics), 1.0, sharex=True), metrics, strict=True):
        for seed, log in logs.items():
            if metric in log and len(own := log[["step", metric]].dropna()):
                own = own.groupby(np.arange(len(own)) * _POINTS // len(own)).mean()
                marker = "." * (len(own) < 15)
                axes.plot(*own.to_numpy().T, marker=marker, lw=0.7, **chart.key[f"seed {seed}"])
                chart.record({"seed": seed, "metric": metric}, step=own["step"], value=own[metric])
        axes.set_title(folded(metric.replace("_", " ").replace("/", ": ")), size=7, y=1, pad=3)
        axes.yaxis.set_major_locator(MaxNLocator(3))
        axes.yaxis.set_major_formatter("{x:z.4g}")
        steps_axis(axes)
    chart.supxlabel(STEPS, y=0.05 / chart.get_figheight())
    chart.fixed_margins = True
    return chart.finish(
        f"What each seed of {names[0].method} logged on {names[0].task}, averaged down to at most "
        f"{_POINTS} points."
    )
