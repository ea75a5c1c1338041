"""A chart as data for the page's script, which draws it with Plotly."""

from typing import Any

import numpy as np

from repscope.report.data.labels import as_text
from repscope.report.sections.chart import Chart, Panel, Trace


def to_script_data(chart: Chart) -> dict[str, Any]:
    """Texts stay as they are, and the script keeps Plotly from reading them as markup."""
    return {"columns": chart.most_columns, "panels": [_panel(chart, each) for each in chart.panels]}


def _panel(chart: Chart, panel: Panel) -> dict[str, Any]:
    ticks = panel.x_ticks or {}
    return {
        "title": as_text(panel.title),
        "x": {"label": as_text(panel.x_label), "limits": chart.limits(panel, "x")},
        "y": {"label": as_text(panel.y_label), "limits": chart.limits(panel, "y")},
        "ticks": [(place, as_text(text)) for place, text in ticks.items()],
        "rows": [as_text(name) for name in panel.rows or ()],
        "shades": None if panel.shades is None else [_numbers(row) for row in panel.shades],
        "darkest": float(panel.darkest),
        "ownKey": panel.has_own_key,
        "traces": [_trace(trace) for trace in panel.traces],
    }


def _trace(trace: Trace) -> dict[str, Any]:
    line = trace.line._replace(name=as_text(trace.line.name), method=as_text(trace.line.method))
    numbers = {"x": _numbers(trace.x), "y": _numbers(trace.y)}
    return line._asdict() | numbers | {"kind": trace.kind, "detail": trace.detail}


def _numbers(values: Any) -> list[float | None]:
    """To six figures, which keeps the page small. JSON has no NaN."""
    listed = np.asarray(values, float).tolist()
    return [float(f"{each:.6g}") if each == each else None for each in listed]
