"""The report's figures of scores and metrics against a swept value."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from repscope.analysis.metrics import METRICS
from repscope.analysis.statistics import Sample, interval, mean
from repscope.envs.contract import SPLITS
from repscope.report.data.comparison import ROLES, Comparison
from repscope.report.sections.drawing import (
    LINE_COLOURS,
    Drawing,
    Style,
    new_figure,
    short,
    with_legend,
)
from repscope.report.sections.figures import title_metric
from repscope.report.sections.glossary import SCORE_NAMES
from repscope.settings import show_value, whole_number, with_commas

Line = list[tuple[Any, str]]
"""Values of one key, each with its method. A method that is not swept over the key has None."""


def _scores(comparison: Comparison) -> Figure | None:
    if not (keys := _lines(comparison)):
        return None
    styles = _styles(keys)
    figure = new_figure(0.4 + 2.6 * len(keys), len(styles))
    panels = figure.subplots(len(keys), len(SPLITS), sharey=True, squeeze=False)
    for row, (key, lines) in zip(panels, keys.items(), strict=True):
        row[0].set(ylabel=SCORE_NAMES[comparison.normalisation])
        for axes, split in zip(row, SPLITS, strict=True):
            _draw(axes, key, lines, styles, partial(comparison.scores, split=split))
            axes.set(title=f"{split} split")
    return with_legend(figure, styles)


def _information(comparison: Comparison) -> Figure | None:
    if not (keys := _lines(comparison)) or not comparison.reference_method:
        return None

    def nats(role: str, metric: str, method: str) -> Sample | None:
        quantity = f"{comparison.encoder(method, role)}_{metric}{comparison.lead}"
        return comparison.sample(method, quantity)

    shared = all("shared" in comparison.encoders(method) for method in comparison.methods)
    rows, styles = list(product(keys, ("shared",) if shared else ROLES)), _styles(keys)
    figure = new_figure(0.7 + 2.1 * len(rows), len(styles))
    panels = figure.subplots(len(rows), len(METRICS), sharey="col", squeeze=False)
    for row, (key, role) in zip(panels, rows, strict=True):
        row[0].set(ylabel=f"{role} encoder's nats")
        for axes, metric in zip(row, METRICS, strict=True):
            _draw(axes, key, keys[key], styles, partial(nats, role, metric))
    for axes, metric in zip(panels[0], METRICS, strict=True):
        title_metric(axes, metric)
    return with_legend(figure, styles)


def _lines(comparison: Comparison) -> dict[str, dict[str, Line]]:
    """For each key with several values, a line for each method at each setting of the others."""
    sweeps, found = comparison.manifest.sweeps, dict[str, dict[str, Line]]()
    points = {m: sweeps.get(m, {"method": m, "values": {}}) for m in comparison.methods}
    for key in dict.fromkeys(key for point in points.values() for key in point["values"]):
        lines: dict[str, Line] = {}
        for method, point in points.items():
            others = (f"{k}={_shown(v)}" for k, v in point["values"].items() if k != key)
            line = lines.setdefault(" ".join([point["method"], *others]), [])
            line.append((point["values"].get(key), method))
        if any(len(line) > 1 for line in lines.values()):
            found[key] = lines
    return found


def _styles(keys: dict[str, dict[str, Line]]) -> dict[str, Style]:
    looks = cycle(product("osD^v", LINE_COLOURS))
    lines = {label: line for each in keys.values() for label, line in each.items()}
    return {
        label: {"color": colour, "marker": marker, "markersize": 4}
        | ({"marker": "", "linestyle": "--"} if line[0][0] is None else {})
        for (label, line), (marker, colour) in zip(lines.items(), looks, strict=False)
    }


def _draw(
    axes: Axes,
    key: str,
    lines: dict[str, Line],
    styles: dict[str, Style],
    sample: Callable[[str], Sample | None],
) -> None:
    swept = [value for line in lines.values() for value, _ in line if value is not None]
    places = _place_values(axes, swept)
    for label, line in lines.items():
        style, colour = styles[label], styles[label]["color"]
        found = [(value, each) for value, method in line if (each := sample(method)) is not None]
        if found and found[0][0] is None:
            axes.axhline(float(mean(found[0][1])), color=colour, linestyle="--")
            continue
        found = sorted(((places[_shown(value)], each) for value, each in found), key=lambda p: p[0])
        axes.plot([x for x, _ in found], [mean(each) for _, each in found], **style)
        for x, each in found:
            axes.plot(
                [x] * len(each), each.mean(axis=1), ".", color=colour, markersize=3, alpha=0.6
            )
            if bounds := interval(mean, each):
                axes.add_artist(Line2D([x, x], bounds, color=colour, linewidth=1, alpha=0.6))
    axes.grid(True)
    axes.set(xlabel=short(key))


def _place_values(axes: Axes, values: Sequence[Any]) -> dict[str, float]:
    """Numbers stand at their own place, on a log scale if they span decades. The rest in order."""
    by_label = {_shown(value): whole_number(value) for value in values}
    places = dict(zip(by_label, np.arange(len(by_label), dtype=float), strict=True))
    if all(type(each) in (int, float) for each in by_label.values()):
        numbers = np.array(list(by_label.values()), float)
        wide = numbers.max() >= 10 * numbers[numbers > 0].min(initial=np.inf)
        if wide and numbers.min() > 0:
            axes.set_xscale("log")
        elif wide and numbers.min() == 0:
            axes.set_xscale("symlog", linthresh=numbers[numbers > 0].min())
        places = dict(zip(by_label, numbers, strict=True))
    axes.set_xticks(list(places.values()), [short(each) for each in places])
    axes.minorticks_off()
    if sum(map(len, places)) > 120 / axes.get_gridspec().ncols - 3 * len(places):  # type: ignore[union-attr]
        axes.tick_params(axis="x", labelrotation=45)
    return places


def _shown(value: object) -> str:
    return show_value(with_commas(value))


SWEEP_FIGURES: dict[str, Drawing] = {"sweep": _scores, "sweep-information": _information}
