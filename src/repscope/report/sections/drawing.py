"""What the report's figures share. They are drawn without pyplot, so they touch no global state."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from repscope.analysis.statistics import Sample, interval, mean
from repscope.report.data.comparison import Comparison, Curve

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
ENCODER_COLOURS = {"shared": "#009e73", "actor": "#0072b2", "critic": "#d55e00"}
LINE_COLOURS = ("#009e73", "#cc79a7", "#0072b2", "#d55e00", "#56b4e9", "#e69f00", "#000000")
_DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)))
GREY = "#999999"

Style = dict[str, Any]
Drawing = Callable[[Comparison], Figure | None]
SEED_STYLE: Style = {"color": "black", "marker": "o", "markersize": 2.2, "linestyle": ""}


@dataclass(frozen=True)
class Drawn:
    """A drawn figure."""

    svg: bytes
    pdf: bytes


def draw_all(comparison: Comparison, figures: Mapping[str, Drawing]) -> dict[str, Drawn]:
    """Those of the figures that these runs have data for, by name."""
    images = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        for name, drawing in figures.items():
            if figure := drawing(comparison):
                _stamp(figure, comparison.scale)
                svg, pdf = io.BytesIO(), io.BytesIO()
                figure.savefig(svg, format="svg", metadata={"Date": None})
                figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
                images[name] = Drawn(svg.getvalue(), pdf.getvalue())
    return images


def plot(axes: Axes, curve: Curve | None, style: Style, *, band: bool = True) -> bool:
    """A mean over seeds, with its 95% interval. False if there is nothing to draw."""
    if curve is None:
        return False
    axes.plot(curve.steps, mean(curve.values), marker="." if len(curve.steps) < 15 else "", **style)
    if band and (bounds := interval(mean, curve.values)):
        seen = axes.dataLim.frozen()  # the seeds set the limits, as an interval may be far wider
        axes.fill_between(curve.steps, *bounds, color=style["color"], alpha=0.2, linewidth=0)
        axes.dataLim.set(seen)
        seeds = curve.values.mean(axis=-1)
        axes.update_datalim([(curve.steps[0], seeds.min()), (curve.steps[0], seeds.max())])
    axes.grid(True)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return True


def method_styles(comparison: Comparison) -> dict[str, Style]:
    looks = cycle(product(_DASHES, LINE_COLOURS))
    return {
        method: {"color": colour, "linestyle": dashes}
        for method, (dashes, colour) in zip(comparison.methods, looks, strict=False)
    }


def new_figure(height: float, legend_entries: int) -> Figure:
    return Figure((_WIDTH, height + 0.2 * math.ceil(legend_entries / 3)), layout="constrained")


def with_legend(figure: Figure, entries: dict[str, Style]) -> Figure | None:
    """The figure with a legend above it, or None if nothing was drawn."""
    if not entries:
        return None
    labels = [short(name) for name in entries]
    columns = max(1, 140 // (max(map(len, labels)) + 7))
    handles = [Line2D([], [], **style) for style in entries.values()]
    figure.legend(handles, labels, loc="outside upper center", ncols=columns)
    return figure


def _stamp(figure: Figure, scale: str) -> None:
    figure.supxlabel(textwrap.fill(scale, 170), x=0.995, ha="right", fontsize=7.5, color="#666666")


def short(name: str) -> str:
    return name if len(name) <= 44 else f"{name[:24]}…{name[-19:]}"


def bars(
    rows: Sequence[tuple[str, str]], panels: int, sample: Callable[[int, int], Sample | None]
) -> tuple[Figure, list[Axes]]:
    """Panels of bars with their intervals and seeds, for rows of a label and an encoder."""
    figure = new_figure(1.3 + (0.3 if len(rows) < 30 else 0.2) * len(rows), 1)
    all_axes = list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])
    for panel, axes in enumerate(all_axes):
        axes.use_sticky_edges = False  # so that a line at 0 stands clear of the axis
        for row, (_, encoder) in enumerate(rows):
            if (found := sample(row, panel)) is None:
                continue
            axes.barh(row, mean(found), 0.66, color=ENCODER_COLOURS.get(encoder, GREY), alpha=0.7)
            if bounds := interval(mean, found):
                axes.add_artist(Line2D(bounds, [row, row], color="black", linewidth=1))  # no limits
            spread = np.linspace(-0.2, 0.2, len(found)) if len(found) > 1 else np.zeros(1)
            axes.plot(found.mean(axis=1), row + spread, **SEED_STYLE)
        axes.margins(x=0.08)
        axes.grid(axis="x")
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    labels = [label for label, _ in rows]
    all_axes[0].set(yticks=range(len(rows)), yticklabels=labels, ylim=(len(rows) - 0.4, -0.6))
    return figure, all_axes


def mark_correlation_shift(axes: Axes, comparison: Comparison, task: str) -> dict[str, Style]:
    """Draw a line at each step at which training moved to the test split, and give its entry."""
    steps = {comparison.correlation_shift(method, task) for method in comparison.methods} - {None}
    style: Style = {"color": "#555555", "linestyle": ":", "linewidth": 1.2}
    for step in filter(None, steps):
        axes.axvline(step, **style)
    return {"the shift": style} if steps else {}
