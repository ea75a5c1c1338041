"""A chart as a PDF, at the size at which it will be printed."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import rc_context, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.textpath import text_to_path
from matplotlib.ticker import EngFormatter, MaxNLocator

from repscope.report.data.labels import as_seen, has_math, rendered, with_formulas_changed
from repscope.report.render.fonts import font_settings, lacking
from repscope.report.sections.chart import STEPS, Chart, Panel, Trace

_STYLE: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.titlepad": 4,
    "axes.titley": 1.0,
    "axes.labelpad": 2,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "pdf.fonttype": 42,
    "svg.hashsalt": "repscope",
}
_DASHES = {"solid": "-", "dash": "--", "dot": ":", "dashdot": "-.", "longdash": (0, (8, 2))}
_MARKERS = {"circle": "o", "diamond-open": "D"}
_CHARACTER, _TEXT_LINE, _LEAST_PANEL = 0.058, 0.12, 1.05  # inches, at 7 pt


def to_pdf(chart: Chart, width: float, stamp: str = "") -> bytes:
    """`stamp` is written across it."""
    with _style(), rc_context(font_settings(" ".join(_texts(chart)))):
        figure, stream = lay_out(chart, width), io.BytesIO()
        figure.text(0.5, 0.5, stamp, size=26, alpha=0.15, ha="center", va="center")
        figure.savefig(stream, format="pdf", metadata={"CreationDate": None})
    return stream.getvalue()


def _texts(chart: Chart) -> list[str]:
    found = [trace.line.name for trace in chart.key]
    for panel in chart.panels:
        found += [panel.title, panel.x_label, panel.y_label, *(panel.rows or ())]
        found += (panel.x_ticks or {}).values()
    return found


def lay_out(chart: Chart, width: float) -> Figure:
    """The margins come from the sizes of the texts.

    Matplotlib's constrained layout would do that too, but doubles the time that a report takes.
    """
    panels, longest = chart.panels, int(0.36 * width / _CHARACTER)
    rows = [[_short(name, longest) for name in panel.rows or ()] for panel in panels]
    shares_rows = bool(rows[0]) and all(each == rows[0] for each in rows)
    is_map = any(panel.has_own_key for panel in panels)  # whose coordinates mean nothing
    left = 0.15 + (0 if is_map else max(_widest(each) if each else 0.36 for each in rows))
    left += _TEXT_LINE if any(panel.y_label for panel in panels) else 0
    right = 0.76 if is_map else 0.16
    gap = right + (0.05 if shares_rows else left - 0.08)
    room = width - left - right + gap
    fitting = max(1, min(chart.most_columns, int(room / max(_LEAST_PANEL, gap + 0.75))))
    lines = math.ceil(len(panels) / fitting)
    columns = math.ceil(len(panels) / lines)
    across = room / columns - gap

    letters = int((across + min(gap, 2 * right, 2 * left) - 0.05) / _CHARACTER)
    titles = [_folded(panel.title, letters) for panel in panels]
    ticks = [[_short(name, 24) for name in (panel.x_ticks or {}).values()] for panel in panels]
    upright = all(len(each) * (_widest(each) + 0.05) <= across for each in ticks)
    x_labels = [_folded(panel.x_label, letters) for panel in panels]
    above = 0.08 + _TEXT_LINE * max(title.count("\n") + 1 for title in titles)
    below = 0.14 + (_TEXT_LINE if upright else max(map(_widest, ticks)))
    below += _TEXT_LINE * max(len(label.splitlines()) for label in x_labels)
    tall = min(max(0.7 * across, 0.75), 1.7 if lines == 1 else 1.0)
    if rows[0]:
        tall = 0.1 + 0.16 * max(map(len, rows))

    key = [trace for trace in chart.key if not (shares_rows and trace.line.method)]
    names = [_short(trace.line.name, int(width / _CHARACTER) - 16) for trace in key]
    key_columns = max(1, int(width / (_widest(names) + 0.42)))
    top = 0.15 * math.ceil(len(key) / key_columns) + 0.05
    height = top + lines * (above + tall + below)
    figure = Figure((width, height))
    if key:
        handles = [Line2D([], [], **_look(trace)) for trace in key]
        legend = figure.legend(handles, [""] * len(key), loc="upper center", ncols=key_columns)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(_set(name))
    for index, panel in enumerate(panels):
        line, column = divmod(index, columns)
        x, y = left + column * (across + gap), below + (lines - 1 - line) * (above + tall + below)
        axes = figure.add_axes((x / width, y / height, across / width, tall / height))
        _draw(axes, chart, panel, max(2, int(across / 0.4)))
        axes.set(
            title=_set(titles[index]), xlabel=_set(x_labels[index]), ylabel=_set(panel.y_label)
        )
        if panel.rows:
            shown = rows[index] if column == 0 or not shares_rows else [""] * len(panel.rows)
            axes.set_yticks(range(len(shown)), map(_set, shown))
        if panel.x_ticks:
            axes.set_xticks(
                [*panel.x_ticks], map(_set, ticks[index]), rotation=0 if upright else 90
            )
    return figure


def _draw(axes: Axes, chart: Chart, panel: Panel, most_ticks: int) -> None:
    axes.set(xlim=chart.limits(panel, "x"), ylim=chart.limits(panel, "y"))
    axes.xaxis.set_major_locator(MaxNLocator(most_ticks, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:z.4g}")
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if panel.x_label == STEPS else "{x:z.4g}")
    axes.grid(panel.shades is None)
    for trace in panel.traces:
        if trace.kind == "band":
            axes.fill(trace.x, trace.y, color=trace.line.colour, alpha=0.15, linewidth=0)
        elif trace.kind == "horizontal":
            axes.axhline(trace.y[0], **_look(trace))
        elif trace.kind == "vertical":
            axes.axvline(trace.x[0], **_look(trace))
        else:
            axes.add_line(Line2D(trace.x, trace.y, label=trace.line.name, **_look(trace)))
    if panel.has_own_key:
        axes.set(xticks=[], yticks=[])
        tight = dict.fromkeys(("handletextpad", "labelspacing", "borderpad", "borderaxespad"), 0)
        axes.legend(
            loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2, handlelength=1, **tight
        )
    if panel.shades is not None:
        edges = (np.arange(size + 1) - 0.5 for size in panel.shades.shape[::-1])
        axes.pcolormesh(*edges, panel.shades, cmap="Blues", vmin=0, vmax=panel.darkest)
        has_room = panel.shades.shape[1] <= most_ticks + 2
        for (y, x), value in np.ndenumerate(panel.shades) if has_room else ():
            colour = "white" if value > 0.6 * panel.darkest else "black"
            axes.text(x, y, f"{value:.2f}".lstrip("0"), color=colour, ha="center", va="center")


def _look(trace: Trace) -> dict[str, Any]:
    line = trace.line
    look = {"color": line.colour, "linestyle": _DASHES[line.dash], "linewidth": 0.8}
    points = {"linestyle": "", "marker": _MARKERS[line.marker], "markersize": 4}
    if line.marker.endswith("open"):
        points |= {"markerfacecolor": "none", "markeredgewidth": 0.6}
    by_kind: dict[str, dict[str, Any]] = {
        "line": {"linewidth": 1.2, "marker": "." if len(trace.x) < 15 else "", "markersize": 3},
        "seed": {"linewidth": 0.5, "alpha": 0.35},
        "point": points,
        "dots": points | {"markersize": 2.4, "markeredgewidth": 0, "alpha": 0.6},
        "whisker": {"linestyle": "-"},
    }
    return look | by_kind.get(trace.kind, {})


def _set(text: str) -> str:
    """As Matplotlib takes it: only a formula that the user asked for is maths."""

    def words(part: str) -> str:
        missing = lacking(part) if has_math(text) else ()
        fallback = {ord(each): rf"$\mathsf{{{each}}}$" for each in missing}
        return part.translate({ord("$"): r"\$"} | fallback)

    return rendered(text, words, "${}$".format)


def _widest(texts: Iterable[str]) -> float:
    """In inches."""
    measure = text_to_path.get_text_width_height_descent
    return (
        max((measure(as_seen(each), FontProperties(), False)[0] for each in texts), default=0) / 72
    )


def _short(name: str, most: int) -> str:
    """Without its middle, if it is too long. Maths is never cut."""
    if len(name) <= most or has_math(name):
        return name
    return f"{name[: most // 2]}…{name[most // 2 + 1 - most :]}"


def _folded(name: str, width: int) -> str:
    """On several lines. A key such as actor.learning_rate breaks after its dots and underscores."""
    if has_math(name):
        whole = with_formulas_changed(name, lambda formula: formula.replace(" ", "\0"))
        lines = textwrap.fill(whole, width, break_long_words=False, break_on_hyphens=False)
        return lines.replace("\0", " ")
    spaced = re.sub(r"([._/])(?=[a-z])", "\\1\t", _short(name, 4 * width))
    lines = textwrap.fill(spaced, width, expand_tabs=False, replace_whitespace=False)
    return lines.replace("\t", "")


def formula_svg(formula: str) -> tuple[bytes, float, float]:
    """With its height, and how far it reaches below the line, in ems."""
    with _style():
        font, svg = FontProperties(size=10), io.BytesIO()
        width, height, depth, *_ = MathTextParser("path").parse(f"${formula}$", prop=font)
        figure = Figure((width / 72, height / 72))
        figure.text(0, depth / height, f"${formula}$", fontproperties=font)
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None})
    return svg.getvalue(), height / 10, depth / 10


@contextmanager
def _style() -> Iterator[None]:
    """The user's own Matplotlib settings do not reach the report."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # `font_settings` has warned
        yield
