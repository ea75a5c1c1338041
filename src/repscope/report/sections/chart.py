"""A figure as plain data. It is drawn twice from this: as a PDF, and live on the page."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Kind = Literal["line", "seed", "band", "point", "dots", "whisker", "horizontal", "vertical"]
"""A `seed` is a faint line, and `dots` are small points. A `band` is a filled outline. The last two
are lines across the whole panel."""
STEPS = "environment steps"
_SPREADS = ("seed", "dots", "whisker", "band")


class Line(NamedTuple):
    """How one thing looks, wherever it is drawn."""

    name: str
    """In the key."""
    colour: str
    dash: Literal["solid", "dash", "dot", "dashdot", "longdash"] = "solid"
    marker: Literal["circle", "diamond-open"] = "circle"
    method: str = ""
    """Hiding this method on the page hides the line."""


class Trace(NamedTuple):
    kind: Kind
    line: Line
    x: Any
    y: Any
    detail: str = ""
    """Shown on hovering, such as the seed."""
    sets_limits: bool = True
    """An interval from a few seeds may be far wider than the data, and then runs off the panel."""


@dataclass
class Panel:
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    traces: list[Trace] = field(default_factory=list)
    x_ticks: dict[float, str] | None = None
    rows: list[str] | None = None
    """Names for y = 0, 1, …, from the top down."""
    shades: NDArray[np.float64] | None = None
    """A matrix to show in colour, [rows, x_ticks], from 0 to `darkest`."""
    darkest: float = 1.0
    has_own_key: bool = False
    group: str = ""
    """Panels of one group have the same limits."""


@dataclass
class Chart:
    panels: list[Panel]
    caption: str
    records: list[dict[str, Any]]
    """What it shows, for a CSV file."""
    most_columns: int = 4
    is_exported: bool = True

    def __bool__(self) -> bool:
        return bool(self.panels)

    @property
    def key(self) -> list[Trace]:
        """One trace for each line, the methods' first."""
        shown = (panel for panel in self.panels if not panel.has_own_key)
        traces = [trace for panel in shown for trace in panel.traces if trace.line.name]
        found: dict[str, Trace] = {}
        for trace in (each for each in traces if each.kind not in _SPREADS):
            found.setdefault(trace.line.name, trace)
        return sorted(found.values(), key=lambda trace: not trace.line.method)

    def limits(self, panel: Panel, axis: Literal["x", "y"]) -> tuple[float, float]:
        """Those of the data, with a margin."""
        if axis == "y" and panel.rows:
            return len(panel.rows) - 0.5, -0.5
        if panel.shades is not None:
            return -0.5, panel.shades.shape[1] - 0.5
        group = [each for each in self.panels if panel.group and each.group == panel.group]
        traces = [trace for each in group or [panel] for trace in each.traces if trace.sets_limits]
        values = np.concatenate([np.ravel(getattr(trace, axis)) for trace in traces])
        low, high = np.nanmin(values), np.nanmax(values)
        is_time = axis == "x" and panel.x_label == STEPS
        margin = (0.02 if is_time else 0.07) * (high - low)
        is_all_but_constant = high - low <= 1e-3 * abs(high)
        if is_all_but_constant:  # rounding would fill the panel
            margin = 0.05 * abs(high) or 0.5
        return float(low - margin), float(high + margin)
