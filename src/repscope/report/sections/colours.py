"""A method's colour, which it keeps in every figure, whichever others are shown."""

from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from repscope.report.data.comparison import Comparison
from repscope.report.sections.chart import Line

# Okabe and Ito's palette, then two of Tol's. Colour-blind readers can tell them apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933")
DASHES: tuple[Any, ...] = ("solid", "dash", "dot", "dashdot", "longdash")
GREY = "#888888"


def method_line(comparison: Comparison, method: str, *, shaded: bool = True) -> Line:
    """The points of a sweep are shades of their method's colour, from light to dark."""
    sweeps, families = comparison.manifest.sweeps, dict[str, list[str]]()
    for each in comparison.manifest.labels.values():  # the whole study's, in its own order
        families.setdefault(sweeps[each]["method"] if each in sweeps else each, []).append(each)
    place, points = next((i, own) for i, own in enumerate(families.values()) if method in own)
    (lap, colour), index = divmod(place, len(COLOURS)), points.index(method)
    shade = np.linspace(0.4, -0.4, len(points))[index] if shaded and len(points) > 1 else 0
    mixed = (1 - abs(shade)) * np.array(to_rgb(COLOURS[colour])) + max(shade, 0)
    return Line(method, to_hex(tuple(mixed)), DASHES[(lap + index) % len(DASHES)], method=method)


def encoder_line(comparison: Comparison, method: str, encoder: str) -> Line:
    """A method's second encoder, such as its critic's, is dashed."""
    place = list(comparison.encoders[method]).index(encoder) % len(DASHES)
    return method_line(comparison, method)._replace(name=f"{method}: {encoder}", dash=DASHES[place])
