"""What the report's figures share. They are drawn without pyplot, so they touch no global state."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from repscope.analysis.statistics.intervals import Sample, interval, mean
from repscope.report.data.comparison import Comparison, Curve
from repscope.report.data.labels import as_seen, has_math
from repscope.report.sections.colours import Style
from repscope.report.sections.glossary import describe_collapses

SEED_STYLE: Style = {"color": "black", "marker": "o", "markersize": 1.8, "linestyle": ""}
STEPS = "environment steps"
_CHARACTER = 0.062  # inches, at 7 pt
_LEAST_PANEL = 1.1


class Chart(Figure):
    """A figure at the report's width, with its caption and the numbers that it shows."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__(layout="constrained")
        self.caption, self.rows = "", list[dict[str, Any]]()
        self.key: dict[str, Style] = {}
        self.fixed_margins = False
        """For many small panels, whose layout would take longer than their drawing."""
        self._comparison, self._intervals = comparison, ""

    def panels(
        self, count: int, height: float, *, most: int = 4, margin: float = 0.4, **shared: Any
    ) -> list[Axes]:
        """In lines of `most`, or of half as many where the width has no room for that."""
        columns = min(count, most)
        while columns > 1 and (self.get_figwidth() - margin) / columns < _LEAST_PANEL:
            columns = columns // 2
        self.set_figheight(height * (lines := math.ceil(count / columns)) + 0.1)
        grid = list(self.subplots(lines, columns, squeeze=False, **shared).flat)
        for spare, above in zip(grid[count:], grid[count - columns :], strict=False):
            spare.remove()
            above.tick_params(labelbottom=True)
        return grid[:count]

    def record(self, about: dict[str, Any], **columns: Any) -> None:
        """Rows for the figure's CSV."""
        for values in zip(*map(np.atleast_1d, columns.values()), strict=True):
            self.rows.append(about | dict(zip(columns, (v.item() for v in values), strict=True)))

    def curve(
        self, axes: Axes, curve: Curve | None, style: Style, *, band: bool = True, **about: str
    ) -> None:
        """A mean over seeds, with its 95% interval. The first of `about` names it in the key."""
        if curve is None:
            return
        means, bounds = mean(curve.values), interval(mean, curve.values) if band else None
        axes.plot(curve.steps, means, marker="." if len(curve.steps) < 15 else "", **style)
        if bounds:
            seen = (
                axes.dataLim.frozen()
            )  # the seeds set the limits, as an interval may be far wider
            axes.fill_between(curve.steps, *bounds, color=style["color"], alpha=0.15, linewidth=0)
            axes.dataLim.set(seen)
            seeds = curve.values.mean(axis=-1)
            axes.update_datalim([(curve.steps[0], seeds.min()), (curve.steps[0], seeds.max())])
            self._intervals = "Lines are means over seeds, and bands their 95% t intervals."
        self.record(about, step=curve.steps, mean=means, **_ends(bounds))
        self.key[next(iter(about.values()))] = style
        steps_axis(axes)

    def estimate(self, sample: Sample, **about: Any) -> tuple[float, float] | None:
        """Record a mean with its seeds, and give its 95% interval."""
        if bounds := interval(mean, sample):
            self._intervals = "Means are over seeds, with their 95% t intervals."
        seeds = {"seeds": " ".join(map(str, sample.mean(axis=1)))}
        self.record(about | seeds, mean=mean(sample), **_ends(bounds))
        return bounds

    def bars(
        self,
        rows: Sequence[tuple[str, Style]],
        quantities: Sequence[str],
        sample: Callable[[int, str], Sample | None],
    ) -> list[Axes]:
        """A panel of bars for each quantity, with their intervals and seeds."""
        labels = [short(label, int(0.4 * self.get_figwidth() / _CHARACTER)) for label, _ in rows]
        margin = (
            min(_CHARACTER * max(len(as_seen(each)) for each in labels), 0.4 * self.get_figwidth())
            - 1.1
        )
        height = 0.7 + (0.17 if len(rows) < 30 else 0.125) * len(rows)
        panels = self.panels(len(quantities), height, margin=margin, sharey=True)
        for axes, quantity in zip(panels, quantities, strict=True):
            axes.use_sticky_edges = False  # so that a line at 0 stands clear of the axis
            for row, (label, style) in enumerate(rows):
                if (found := sample(row, quantity)) is None:
                    continue
                axes.barh(row, mean(found), 0.7, linewidth=0.8, **style)
                if bounds := self.estimate(found, row=label, quantity=quantity):
                    axes.add_artist(Line2D(bounds, [row, row], color="black", linewidth=0.8))
                    spread = np.linspace(-0.2, 0.2, len(found))
                    axes.plot(found.mean(axis=1), row + spread, **SEED_STYLE)
                    self.key["one seed"] = SEED_STYLE
            axes.margins(x=0.08)
            axes.grid(axis="x")
            axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        panels[0].set(yticks=range(len(rows)), yticklabels=labels, ylim=(len(rows) - 0.4, -0.6))
        return panels

    def mark_shift(self, axes: Axes, task: str) -> None:
        """A line at each step at which training moved to the test split."""
        steps = {self._comparison.correlation_shift(m, task) for m in self._comparison.methods}
        for step in filter(None, steps):
            self.key["the shift"] = {"color": "#555555", "linestyle": ":", "linewidth": 1}
            axes.axvline(step, **self.key["the shift"])

    def finish(self, *caption: str) -> "Chart | None":
        """With its caption, and its key above it; or None if nothing was drawn."""
        if not self.rows:
            return None
        collapses = describe_collapses(self._comparison)
        self.caption = " ".join(filter(None, [*caption, self._intervals, collapses]))
        if self.key:
            names = sorted(self.key, key=lambda name: name not in self._comparison.methods)
            room = int(self.get_figwidth() / _CHARACTER)
            labels = [short(name, room - 8) for name in names]
            columns = max(1, room // (max(len(as_seen(each)) for each in labels) + 6))
            handles = [Line2D([], [], **self.key[name]) for name in names]
            self.legend(handles, labels, loc="outside upper center", ncols=columns)
            above = 0.1 + 0.15 * math.ceil(len(names) / columns)
            self.set_figheight(height := self.get_figheight() + above)
            if self.fixed_margins:
                self.set_layout_engine(None)
                left, right = 0.5 / self.get_figwidth(), 1 - 0.1 / self.get_figwidth()
                top = 1 - (above + 0.3) / height
                self.subplots_adjust(left, 0.4 / height, right, top, wspace=0.55, hspace=0.75)
        return self


Drawing = Callable[[Comparison], Chart | None]


def steps_axis(axes: Axes) -> None:
    axes.grid(True)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def short(name: str, most: int = 44) -> str:
    """Without its middle, if it is too long. Maths is never cut."""
    if len(name) <= most or has_math(name):
        return name
    return f"{name[: most // 2]}…{name[most // 2 + 1 - most :]}"


def folded(name: str, width: int = 20) -> str:
    """On several lines. A key such as actor.learning_rate breaks after its dots and underscores."""
    if has_math(name):
        return name
    spaced = re.sub(r"([._])(?=[a-z])", "\\1\t", short(name, 3 * width))
    return textwrap.fill(spaced, width, expand_tabs=False, replace_whitespace=False).replace(
        "\t", ""
    )


def _ends(bounds: tuple[Any, Any] | None) -> dict[str, Any]:
    return dict(zip(("low", "high"), bounds, strict=True)) if bounds else {}
