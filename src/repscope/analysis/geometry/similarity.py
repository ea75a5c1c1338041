"""The picture of a matrix of CKA values."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope.system.files import atomic

Matrix = Mapping[str, Mapping[str, float | None]]


def draw_similarity(
    axes: Axes, matrix: Matrix, most_labelled: int = 14, font_size: int = 8
) -> None:
    """Each cell has its value, while there is room. That of a constant latent is blank."""
    names = list(matrix)
    values = np.array([[matrix[row][column] for column in names] for row in names], float)
    axes.imshow(values, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(values if len(names) <= most_labelled else []):
        text, colour = (
            "n/a" if np.isnan(value) else f"{value:z.2f}",
            "white" if value > 0.6 else "black",
        )
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=font_size)


def save_similarity(path: Path, matrix: Matrix) -> None:
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        side = min(3.2 + 0.45 * len(matrix), 20)
        figure = Figure((side + 1, side), layout="constrained")
        axes = figure.subplots()
        draw_similarity(axes, matrix)
        figure.colorbar(axes.images[0], shrink=0.7, label="linear CKA")
        figure.suptitle("Similarity on the same observations")
        with atomic(path) as stream:
            figure.savefig(stream, format="png", dpi=150)
