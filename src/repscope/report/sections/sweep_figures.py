"""The report's figures of scores and metrics against a swept value."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from repscope.analysis.measuring.measurer import METRICS
from repscope.analysis.statistics.intervals import Sample, mean
from repscope.components.settings import show_value, whole_number, with_commas
from repscope.envs.contract import SPLITS
from repscope.report.data.comparison import ROLES, Comparison
from repscope.report.sections.colours import DASHES, Style, sweep_colour
from repscope.report.sections.drawing import Chart, Drawing, folded, short
from repscope.report.sections.glossary import SCORE_NAMES
from repscope.report.sections.metric_figures import metric_title

Line = list[tuple[Any, str]]
"""Values of one key, each with its method. A method that is not swept over the key has None."""


def _scores(comparison: Comparison) -> Chart | None:
    if not (keys := _lines(comparison)):
        return None
    chart, score = Chart(comparison), SCORE_NAMES[comparison.normalisation]
    chart.key, cases = _styles(comparison, keys), list(product(keys, SPLITS))
    panels = chart.panels(len(cases), 1.9, most=len(SPLITS), sharey=True)
    for axes, (key, split) in zip(panels, cases, strict=True):
        _draw(chart, axes, key, keys[key], partial(comparison.scores, split=split), split=split)
        axes.set(title=f"{split} split", ylabel=score * (split == SPLITS[0]))
    return chart.finish(f"The {score} against the swept value.", _marks(keys))


def _information(comparison: Comparison) -> Chart | None:
    if not (keys := _lines(comparison)) or not comparison.reference_method:
        return None

    def nats(role: str, metric: str, method: str) -> Sample | None:
        quantity = f"{comparison.encoder(method, role)}_{metric}"
        return comparison.sample(method, quantity)

    shared = all("shared" in comparison.encoders(method) for method in comparison.methods)
    cases, chart = list(product(keys, ("shared",) if shared else ROLES, METRICS)), Chart(comparison)
    chart.key = _styles(comparison, keys)
    for axes, (key, role, metric) in zip(chart.panels(len(cases), 1.8), cases, strict=True):
        _draw(chart, axes, key, keys[key], partial(nats, role, metric), encoder=role, metric=metric)
        axes.set(title=metric_title(metric), ylabel=f"{role}: nats" * (metric == METRICS[0]))
    return chart.finish("What the encoders hold against the swept value, by probes.", _marks(keys))


def _marks(keys: dict[str, dict[str, Line]]) -> str:
    level = any(line[0][0] is None for lines in keys.values() for line in lines.values())
    return "Dots are single seeds." + " A level line is a method that was not swept." * level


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


def _styles(comparison: Comparison, keys: dict[str, dict[str, Line]]) -> dict[str, Style]:
    """A method's lines have its colour, and differ in their markers."""
    styles: dict[str, Style] = {}
    for label, line in {k: v for lines in keys.values() for k, v in lines.items()}.items():
        colour = sweep_colour(comparison, line[0][1])
        place = sum(style["color"] == colour for style in styles.values())
        marker = "osD^v<>"[place % 7] * (line[0][0] is not None)
        dashes = DASHES[(place + (not marker)) % len(DASHES)]
        styles[label] = {"color": colour, "marker": marker, "markersize": 3, "linestyle": dashes}
    return styles


def _draw(
    chart: Chart,
    axes: Axes,
    key: str,
    lines: dict[str, Line],
    sample: Callable[[str], Sample | None],
    **about: str,
) -> None:
    swept = [value for line in lines.values() for value, _ in line if value is not None]
    places = _place_values(axes, swept)
    for label, line in lines.items():
        style, points = chart.key[label], []
        for value, method in line:
            if (found := sample(method)) is None:
                continue
            shown = None if value is None else _shown(value)
            bounds = chart.estimate(found, line=label, **about, key=key, value=shown)
            if shown is None:
                axes.axhline(mean(found), **style)
                continue
            points.append((x := places[shown], mean(found)))
            faint: Style = {
                "color": style["color"],
                "alpha": 0.6,
                "linewidth": 0.8,
                "markersize": 2,
            }
            axes.plot([x] * len(found), found.mean(axis=1), ".", **faint)
            if bounds:
                axes.add_artist(Line2D([x, x], bounds, **faint))
        axes.plot(*zip(*sorted(points), strict=True), **style)
    axes.grid(True)
    axes.set(xlabel=folded(key, int(_room(axes))))


def _room(axes: Axes) -> float:
    """Roughly, in characters."""
    return 12 * axes.figure.bbox.width / axes.figure.dpi / axes.get_gridspec().ncols  # type: ignore[union-attr]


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
    axes.set_xticks(list(places.values()), [short(each, 16) for each in places])
    axes.minorticks_off()
    if sum(map(len, places)) > _room(axes) - 3 * len(places):
        axes.tick_params(axis="x", labelrotation=90)
    return places


def _shown(value: object) -> str:
    return show_value(with_commas(value))


SWEEP_FIGURES: dict[str, Drawing] = {"sweep": _scores, "sweep-information": _information}
