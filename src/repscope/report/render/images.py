"""A figure as SVG and PDF, at the size at which it will be printed."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from matplotlib import rc_context, style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from repscope.report.data.comparison import Comparison
from repscope.report.data.labels import has_math, rendered
from repscope.report.render.fonts import MAIN_FAMILY, Font, fallback_fonts, lacking
from repscope.report.sections.drawing import Chart, Drawing

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 7,
    "axes.titlesize": 7.5,
    "figure.labelsize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "pdf.fonttype": 42,
    "svg.hashsalt": "repscope",
}


@dataclass(frozen=True)
class Drawn:
    svg: bytes
    pdf: bytes
    caption: str
    rows: list[dict[str, Any]]


def draw_all(
    comparison: Comparison, figures: Mapping[str, Drawing], width: float
) -> dict[str, Drawn]:
    """Those of the figures that these runs have data for, by name."""
    images = {}
    with _style(width):
        for name, drawing in figures.items():
            chart = drawing(comparison)
            if not chart:
                continue
            fonts = fallback_fonts(lacking(_all_text(chart)))
            with rc_context(_font_settings(fonts)):
                if fonts:  # A text takes its fonts when it is made.
                    chart = drawing(comparison) or chart
                images[name] = _saved(chart, comparison)
    return images


def _saved(chart: Chart, comparison: Comparison) -> Drawn:
    if any(has_math(run.name.method) for run in comparison.runs):
        _set_math(chart)
    if any(run.scale == "smoke" for run in comparison.scored.values()):
        chart.text(0.5, 0.5, "smoke scale", size=26, alpha=0.15, ha="center", va="center")
    svg, pdf = io.BytesIO(), io.BytesIO()
    chart.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    chart.set_layout_engine(None)
    chart.savefig(svg, format="svg", metadata={"Date": None})
    return Drawn(svg.getvalue(), pdf.getvalue(), chart.caption, chart.rows)


def _all_text(chart: Chart) -> str:
    return "".join(text.get_text() for text in chart.findobj(Text))


def _font_settings(fonts: list[Font]) -> dict[Any, Any]:
    r"""Matplotlib's settings for a figure that needs these fonts beside the main one.

    A text with a formula has no list of fonts, so there the first is reached as `\mathsf`.
    A PDF can embed only TrueType fonts as type 42, so any other makes them all type 3.
    """
    if not fonts:
        return {}
    true_type = all(font.path.lower().endswith(".ttf") for font in fonts)
    return {
        "font.family": [MAIN_FAMILY, *(font.family for font in fonts)],
        "mathtext.fontset": "custom",
        "mathtext.sf": FontProperties(family=[fonts[0].family]).get_fontconfig_pattern(),
        "mathtext.cal": "cmsy10",
        "mathtext.fallback": "stixsans",
        "pdf.fonttype": 42 if true_type else 3,
    }


def formula_svg(formula: str) -> tuple[bytes, float, float]:
    """With its height, and how far it reaches below the line, in ems."""
    with _style(1):
        font, svg = FontProperties(size=10), io.BytesIO()
        width, height, depth, *_ = MathTextParser("path").parse(f"${formula}$", prop=font)
        figure = Figure((width / 72, height / 72))
        figure.text(0, depth / height, f"${formula}$", fontproperties=font, parse_math=True)
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None})
    return svg.getvalue(), height / 10, depth / 10


@contextmanager
def _style(width: float) -> Iterator[None]:
    """The user's own Matplotlib settings do not reach the report."""
    settings = {"figure.figsize": (width, 2)}
    with style.context(["default", _STYLE, settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # `fallback_fonts` has warned
        yield


def _set_math(chart: Chart) -> None:
    """Maths is off for every text but those that hold a formula."""

    def words(part: str) -> str:
        fallback = {ord(each): rf"$\mathsf{{{each}}}$" for each in lacking(part)}
        return part.translate({ord("$"): r"\$"} | fallback)

    def source(text: Text) -> str:
        return rendered(text.get_text(), words, "${}$".format)

    # All are read before any is set, as panels that share an axis share its labels.
    ticks = {
        axis: [source(label) for label in axis.get_ticklabels()]
        for axes in chart.axes
        for axis in (axes.xaxis, axes.yaxis)
        if any(has_math(label.get_text()) for label in axis.get_ticklabels())
    }
    for axis, labels in ticks.items():
        axis.set_ticklabels(labels, parse_math=True)
    for text in chart.findobj(Text):
        if has_math(text.get_text()):
            text.set(text=source(text), parse_math=True)
