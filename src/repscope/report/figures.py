"""The report's figures. They are drawn without pyplot, so they touch no global state."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from repscope.analysis.metrics import METRICS, QUANTITIES
from repscope.analysis.statistics import interval, mean
from repscope.report.comparison import ROLES, Comparison, Curve
from repscope.report.glossary import MEANINGS, SCORE_NAMES
from repscope.report.tables import REFERENCES, series

_WIDTH = 10.0
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "repscope",
}
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_ENCODER_COLOURS = {"shared": "#009e73", "actor": "#0072b2", "critic": "#d55e00"}
_LINE_COLOURS = ("#009e73", "#cc79a7", "#0072b2", "#d55e00", "#56b4e9", "#e69f00", "#000000")
_DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)))
_GREY = "#999999"

Style = dict[str, Any]
_SEED_STYLE: Style = {"color": "black", "marker": "o", "markersize": 2.2, "linestyle": ""}


@dataclass(frozen=True)
class Picture:
    """A drawn figure."""

    svg: bytes
    pdf: bytes


def draw_all(comparison: Comparison) -> dict[str, Picture]:
    """Every figure that these runs have data for, by name."""
    pictures = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        for name, drawing in FIGURES.items():
            if figure := drawing(comparison):
                _stamp(figure, comparison.scale)
                svg, pdf = io.BytesIO(), io.BytesIO()
                figure.savefig(svg, format="svg", metadata={"Date": None})
                figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
                pictures[name] = Picture(svg.getvalue(), pdf.getvalue())
    return pictures


def _learning(comparison: Comparison) -> Figure | None:
    if len(comparison.methods) > len(_LINE_COLOURS):
        return _learning_by_method(comparison)
    styles = _method_styles(comparison)
    figure = _figure(3.0, len(styles))
    axes = figure.subplots()
    drawn = {m: s for m, s in styles.items() if _plot(axes, comparison.learning_curve(m), s)}
    axes.set(xlabel="environment steps", ylabel=f"training {SCORE_NAMES[comparison.normalisation]}")
    return _with_legend(figure, drawn)


def _learning_by_method(comparison: Comparison) -> Figure | None:
    """A panel for each method, beside the baseline. So many bands in one would hide each other."""
    curves = {m: curve for m in comparison.methods if (curve := comparison.learning_curve(m))}
    baseline = curves.pop(comparison.baseline, None)
    own: Style = {"color": _LINE_COLOURS[2], "linewidth": 1.2}
    other: Style = {"color": _GREY, "linewidth": 1.2}
    figure, first = _figure(1.35 * (rows := math.ceil(len(curves) / 4)) + 0.5, 2), None
    for index, (method, curve) in enumerate(curves.items()):
        axes = figure.add_subplot(rows, 4, index + 1, sharex=first, sharey=first)
        first = first or axes
        _plot(axes, baseline, other)
        _plot(axes, curve, own)
        left, bottom = index % 4 == 0, index >= len(curves) - 4
        axes.set(
            title=textwrap.fill(_short(method), 28),
            xlabel="environment steps" if bottom else "",
            ylabel=f"training {SCORE_NAMES[comparison.normalisation]}" if left else "",
        )
        axes.tick_params(labelleft=left, labelbottom=bottom)
    key = {"the panel's method": own} | ({comparison.baseline: other} if baseline else {})
    return _with_legend(figure, key if curves else {})


def _learning_by_task(comparison: Comparison) -> Figure | None:
    if (tasks := len(comparison.tasks)) < 2:
        return None
    styles, drawn = _method_styles(comparison), {}
    rows, columns = math.ceil(tasks / 4), min(tasks, 4)
    figure = _figure(2.0 * rows + 0.4, len(styles))
    for index, task in enumerate(comparison.tasks):
        axes = figure.add_subplot(rows, columns, index + 1, title=_short(task))
        axes.set(ylabel="" if index % columns else "training return")
        axes.set(xlabel="environment steps" if index >= tasks - columns else "")
        for method, style in styles.items():
            if _plot(axes, comparison.curve(method, "mean_return", task), style):
                drawn[method] = style
    return _with_legend(figure, drawn)


def _information(comparison: Comparison) -> Figure | None:
    if not (pairs := list(series(comparison, ("untrained", "observation")))):
        return None
    figure = _figure(1.3 + 0.3 * len(pairs), 1)
    key: dict[str, Style] = {}
    panels = figure.subplots(1, len(METRICS), sharey=True)
    for axes, metric in zip(panels, METRICS, strict=True):
        axes.use_sticky_edges = False  # so that a line at 0 stands clear of the axis
        for row, (method, encoder) in enumerate(pairs):
            if (sample := comparison.sample(method, f"{encoder}_{metric}")) is None:
                continue
            axes.barh(
                row, mean(sample), 0.66, color=_ENCODER_COLOURS.get(encoder, _GREY), alpha=0.7
            )
            if bounds := interval(mean, sample):
                axes.plot(bounds, [row, row], color="black", linewidth=1)
            spread = np.linspace(-0.2, 0.2, len(sample)) if len(sample) > 1 else np.zeros(1)
            axes.plot(sample.mean(axis=1), row + spread, **_SEED_STYLE)
        key |= _optimal_lines(comparison, metric, axes.axvline)
        _title(axes, metric)
        axes.set(xlabel="nats")
        axes.grid(axis="x")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    labels = [e if e in REFERENCES else f"{_short(m)}: {e}" for m, e in pairs]
    panels[0].set(yticks=range(len(pairs)), yticklabels=labels, ylim=(len(pairs) - 0.4, -0.6))
    return _with_legend(figure, {"one seed": _SEED_STYLE} | key)


def _information_in_training(comparison: Comparison) -> Figure | None:
    """One row of panels; or, where encoders would share a colour, a row for each role."""
    pairs, styles = list(series(comparison, ())), _method_styles(comparison)
    if len({encoder for _, encoder in pairs}) == len(pairs):
        lines = {
            "nats": [(m, e, f"{_short(m)}: {e}", {"color": _ENCODER_COLOURS[e]}) for m, e in pairs]
        }
    else:
        lines = {
            f"{role}'s nats": [(m, comparison.encoder(m, role), m, s) for m, s in styles.items()]
            for role in ROLES
        }
    figure = _figure(0.7 + 2.1 * len(lines), len(styles))
    panels = figure.subplots(len(lines), len(METRICS), sharex=True, sharey="col", squeeze=False)
    drawn: dict[str, Style] = {}
    key: dict[str, Style] = {}
    for row, (label, own) in zip(panels, lines.items(), strict=True):
        row[0].set(ylabel=label)
        for axes, metric in zip(row, METRICS, strict=True):
            for method, encoder, name, style in own:
                if _plot(axes, comparison.curve(method, f"information/{encoder}/{metric}"), style):
                    drawn[name] = style
            key |= _optimal_lines(comparison, metric, axes.axhline)
    for top, bottom, metric in zip(panels[0], panels[-1], METRICS, strict=True):
        _title(top, metric)
        bottom.set(xlabel="environment steps")
    return _with_legend(figure, drawn | key if drawn else {})


def _optimal_lines(
    comparison: Comparison, metric: str, line: Callable[..., Artist]
) -> dict[str, Style]:
    """Draw the optimal representations' values, where known, and give their legend entries."""
    key = {}
    for role, dashes in zip(ROLES, ((0, (4, 2)), (0, (1.5, 1.5))), strict=True):
        sample = comparison.sample(comparison.reference_method or "", f"optimal_{role}_{metric}")
        if sample is not None:
            style = {"color": _ENCODER_COLOURS[role], "linestyle": dashes, "linewidth": 1.3}
            line(mean(sample), **style)
            key[f"optimal {role}"] = style
    return key


def _plot(axes: Axes, curve: Curve | None, style: Style) -> bool:
    """A mean over seeds, with its 95% interval. False if there is nothing to draw."""
    if curve is None:
        return False
    axes.plot(curve.steps, mean(curve.values), marker="." if len(curve.steps) < 15 else "", **style)
    if bounds := interval(mean, curve.values):
        axes.fill_between(curve.steps, *bounds, color=style["color"], alpha=0.2, linewidth=0)
    axes.grid(True)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return True


def _method_styles(comparison: Comparison) -> dict[str, Style]:
    looks = cycle(product(_DASHES, _LINE_COLOURS))
    return {
        method: {"color": colour, "linestyle": dashes}
        for method, (dashes, colour) in zip(comparison.methods, looks, strict=False)
    }


def _figure(height: float, legend_entries: int) -> Figure:
    return Figure((_WIDTH, height + 0.2 * math.ceil(legend_entries / 3)), layout="constrained")


def _title(axes: Axes, metric: str) -> None:
    axes.set_title(f"{metric}: {QUANTITIES[metric]}\n{MEANINGS[metric].subject}")


def _with_legend(figure: Figure, entries: dict[str, Style]) -> Figure | None:
    """The figure with a legend above it, or None if nothing was drawn."""
    if not entries:
        return None
    labels = [_short(name) for name in entries]
    columns = max(1, 140 // (max(map(len, labels)) + 7))
    handles = [Line2D([], [], **style) for style in entries.values()]
    figure.legend(handles, labels, loc="outside upper center", ncols=columns)
    return figure


def _stamp(figure: Figure, scale: str) -> None:
    figure.supxlabel(textwrap.fill(scale, 170), x=0.995, ha="right", fontsize=7.5, color="#666666")


def _short(name: str) -> str:
    return name if len(name) <= 44 else f"{name[:24]}…{name[-19:]}"


FIGURES: dict[str, Callable[[Comparison], Figure | None]] = {
    "learning": _learning,
    "learning-by-task": _learning_by_task,
    "information": _information,
    "information-in-training": _information_in_training,
}
