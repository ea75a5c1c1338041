"""Building a chart from measures: means over seeds, with the seeds themselves or a band."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from repscope.analysis.statistics.intervals import BANDS, Sample, band, mean
from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import Measure
from repscope.report.data.samples import Curve
from repscope.report.sections.chart import Chart, Line, Panel, Trace
from repscope.report.sections.colours import COLOURS, GREY, method_line
from repscope.report.sections.measure_tables import Row, describe_references

_FEW_SEEDS = 5
"""With fewer, the seeds are drawn, as a band would say less than they do."""
_SHIFT = Line("the shift", "#555555", "dot")


class Drawing:
    """A chart in the making. It notes what it draws, for the caption and the CSV file."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._panels: list[Panel] = []
        self._records: list[dict[str, Any]] = []
        self._drawn: dict[str, None] = {}

    def panel(self, title: str = "", x_label: str = "", y_label: str = "", **more: Any) -> Panel:
        self._panels.append(Panel(title, x_label, y_label, **more))
        return self._panels[-1]

    def record(self, about: Mapping[str, Any], **columns: Any) -> None:
        """Rows for the figure's CSV."""
        lists = (np.atleast_1d(column).tolist() for column in columns.values())
        for values in zip(*lists, strict=True):
            self._records.append({**about, **dict(zip(columns, values, strict=True))})

    def curves(
        self, title: str, measure: Measure, task: str | None = None, group: str = ""
    ) -> None:
        """A panel of one measure over training, with a line for each method."""
        comparison, panel = self._comparison, self.panel(title, group=group)
        for method in comparison.methods:
            about = {"method": method, "task": task or "all", "quantity": str(measure)}
            line = method_line(comparison, method)
            self.curve(panel, comparison.curve(method, measure, task), line, about)
        self.mark_shift(panel, task)

    def curve(self, panel: Panel, curve: Curve | None, line: Line, about: dict[str, Any]) -> None:
        """A mean over seeds. Among more lines than colours, their spread is left out."""
        if curve is None:
            return
        steps, seeds = curve.steps, curve.values.mean(axis=-1).T
        has_room = len(self._comparison.methods) <= len(COLOURS) or self._comparison.manifest.band
        bounds = self._band(curve.values) if has_room else None
        few = _has_few_seeds(curve.values)
        if bounds:
            outline = np.r_[steps, steps[::-1]], np.r_[bounds[0], bounds[1][::-1]]
            panel.traces.append(Trace("band", line, *outline, sets_limits=not few))
            self._drawn[f"Bands are {BANDS[self._kind(curve.values)]}."] = None
        if has_room and few and len(seeds) > 1:
            panel.traces += [Trace("seed", line, steps, each, "one seed") for each in seeds]
            self._drawn["Thin lines are single seeds."] = None
        if len(seeds) > 1:
            self._drawn = {"Thick lines are means over seeds.": None} | self._drawn
        task_steps = self._comparison.short_task_steps
        if task_steps:
            self._drawn[f"Each point is at the end of one task of {task_steps:,} steps."] = None
        panel.traces.append(Trace("line", line, steps, mean(curve.values)))
        self.record(about, step=steps, mean=mean(curve.values), **_ends(bounds))

    def mark_shift(self, panel: Panel, task: str | None) -> None:
        """A line at each step at which training moved to the test split."""
        comparison = self._comparison
        tasks = [task] if task else comparison.tasks
        steps = {comparison.correlation_shift(m, t) for m in comparison.methods for t in tasks}
        if panel.traces:
            panel.traces += [Trace("vertical", _SHIFT, [step], []) for step in filter(None, steps)]

    def dots(
        self,
        title: str,
        rows: Sequence[Row],
        measures: Mapping[Row, Measure],
        *,
        task: str | None = None,
        group: str = "",
    ) -> Panel:
        """A panel with a line for each row, on which its measure is a point.

        A measure of the whole agent, such as its return, stands midway between its networks' rows.
        """
        panel = self.panel(title, rows=[row.label for row in rows], group=group)
        for row, measure in measures.items():
            line = Line("", GREY) if row.reference else method_line(self._comparison, row.method)
            sample = self._comparison.sample(row.method, measure, task)
            label, place = row.label, float(rows.index(row))
            if not measure.network:
                networks = [
                    each for each in rows if each.method == row.method and not each.reference
                ]
                label, place = row.method, fmean(map(rows.index, networks))
            about = {"row": label, "task": task or "all", "quantity": measure.name}
            for trace in self.estimate(sample, line, place, about):
                panel.traces.append(trace._replace(x=trace.y, y=trace.x))
        if references := describe_references(self._comparison, rows):
            self._drawn[references] = None
        return panel

    def estimate(
        self, sample: Sample | None, line: Line, x: float, about: dict[str, Any]
    ) -> list[Trace]:
        """A mean as a point above x, with its seeds and any whisker."""
        if sample is None:
            return []
        seeds, bounds, traces = sample.mean(axis=1), self._band(sample), []
        if len(seeds) > 1:
            traces.append(Trace("dots", line, [x] * len(seeds), seeds, "one seed"))
            self._drawn["Large dots are means, and small ones single seeds."] = None
        if bounds:
            few = _has_few_seeds(sample)
            traces.append(Trace("whisker", line, [x, x], bounds, sets_limits=not few))
            self._drawn[f"Whiskers are {BANDS[self._kind(sample)]}."] = None
        listed = {"seeds": " ".join(map(str, seeds))}
        self.record(about | listed, mean=mean(sample), **_ends(bounds))
        return [*traces, Trace("point", line, [x], [mean(sample)])]

    def _kind(self, sample: Sample) -> str:
        by_default = "none" if _has_few_seeds(sample) else "interval"
        return self._comparison.manifest.band or by_default

    def _band(self, sample: Sample) -> tuple[Any, Any] | None:
        return band(self._kind(sample), sample)

    def finish(self, caption: str, *, x_label: str = "", most_columns: int = 4) -> Chart:
        """Without any panel that stayed empty."""
        panels = [each for each in self._panels if each.traces or each.shades is not None]
        for panel in panels:
            panel.x_label = panel.x_label or x_label
        collapses = (f"In {m}, the {text}." for (m, _), text in self._comparison.collapses.items())
        caption = " ".join([caption, *self._drawn, *collapses]).strip()
        return Chart(panels, caption, self._records, most_columns)


def _has_few_seeds(sample: Sample) -> bool:
    return bool(sample.shape[-2] < _FEW_SEEDS)


def _ends(bounds: tuple[Any, Any] | None) -> dict[str, Any]:
    return dict(zip(("low", "high"), bounds, strict=True)) if bounds else {}
