"""A method's colour, which it keeps in every figure, whichever others are shown."""

from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from repscope.report.data.comparison import Comparison

Style = dict[str, Any]

# Okabe and Ito's palette, then two of Tol's. Colour-blind readers can tell them apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933")
DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)))
GREY = "#999999"


def method_styles(comparison: Comparison) -> dict[str, Style]:
    """The points of a sweep are shades of their method's colour, from light to dark."""
    styles = {}
    for place, points in enumerate(_families(comparison).values()):
        lap, colour = divmod(place, len(COLOURS))
        shades = np.linspace(0.4, -0.4, len(points)) * (len(points) > 1)
        for index, (point, shade) in enumerate(zip(points, shades, strict=True)):
            mixed = (1 - abs(shade)) * np.array(to_rgb(COLOURS[colour])) + max(shade, 0)
            dashes = DASHES[(lap + index) % len(DASHES)]
            styles[point] = {"color": to_hex(tuple(mixed)), "linestyle": dashes}
    return {method: styles[method] for method in comparison.methods}


def sweep_colour(comparison: Comparison, method: str) -> str:
    """Of the method of which this may be a point."""
    families = enumerate(_families(comparison).values())
    return next(COLOURS[place % len(COLOURS)] for place, points in families if method in points)


def bar_style(comparison: Comparison, method: str, encoder: str = "") -> Style:
    """A critic's bar is paler than its actor's, and a reference's is grey."""
    own = encoder in ("", *comparison.encoders(method))
    colour = method_styles(comparison)[method]["color"] if own else GREY
    return {"facecolor": (colour, 0.3 if encoder == "critic" else 0.8), "edgecolor": colour}


def encoder_style(comparison: Comparison, method: str, encoder: str) -> Style:
    """A critic's line is dashed."""
    return method_styles(comparison)[method] | {"linestyle": "--" if encoder == "critic" else "-"}


def _families(comparison: Comparison) -> dict[str, list[str]]:
    sweeps, found = comparison.manifest.sweeps, dict[str, list[str]]()
    for method in comparison.manifest.labels.values():  # the whole study's, in its own order
        found.setdefault(sweeps[method]["method"] if method in sweeps else method, []).append(
            method
        )
    return found
