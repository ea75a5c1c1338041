"""How far each feature moves when a state is drawn again with one factor changed."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from repscope.analysis.arrays import varying_units
from repscope.analysis.data.rows import draw_rows
from repscope.analysis.data.transitions import Transitions
from repscope.analysis.encoding.latents import encode_all
from repscope.analysis.encoding.models import Model
from repscope.analysis.measuring.factors import repaint
from repscope.system.pictures import drawing, figure_image, save_png

Moves = dict[str, dict[str, list[float]]]
"""By encoder, factor and feature."""

ROWS = 256
_SHOWN = 64
_LOOKS = {"colour": ("colour alone", "#e69f00"), "variant": ("shape alone", "#333333")}


def feature_moves(transitions: Transitions, encoders: Mapping[str, Model], seed: int) -> Moves:
    """The mean absolute change, over the feature's std. One that is only that factor moves by 2."""
    assert transitions._scenes
    rows = draw_rows(transitions, ROWS, 1.0, seed, pairs=False)
    variants, colours = np.random.default_rng(seed).integers(2, size=(2, len(rows)))
    drawings = (variants, colours), (variants, 1 - colours), (1 - variants, colours)
    images = [repaint(transitions, transitions._scenes, rows, *each) for each in drawings]
    moves: Moves = {}
    for name, latents in encode_all(encoders, np.concatenate(images)).items():
        flat = latents.reshape(len(latents), -1).astype(float)
        drawn, *changed = np.split(flat, 3)
        std = np.where(varying_units(flat, np.abs(flat).max()), flat.std(axis=0), np.inf)
        moves[name] = {
            factor: (np.abs(each - drawn).mean(axis=0) / std).tolist()
            for factor, each in zip(_LOOKS, changed, strict=True)
        }
    return moves


def save_moves(path: Path, moves: Moves, title: str) -> None:
    """A panel for each encoder, with the features that move most."""
    with drawing(9, 0.6 + 2 * len(moves)) as figure:
        panels = figure.subplots(len(moves), squeeze=False, sharey=True)[:, 0]
        for axes, (name, own) in zip(panels, moves.items(), strict=True):
            shown = np.sort(np.argsort(-np.sum(list(own.values()), axis=0))[:_SHOWN])
            for offset, (factor, (label, colour)) in zip((-0.2, 0.2), _LOOKS.items(), strict=True):
                heights = np.array(own[factor])[shown]
                axes.bar(np.arange(len(shown)) + offset, heights, 0.4, label=label, color=colour)
            rotation = 90 if len(shown) > 32 else 0
            axes.set_xticks(range(len(shown)), map(str, shown), rotation=rotation)
            axes.set(xlabel=f"feature of the {name} encoder", ylabel="change, in stds")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        figure.suptitle(title, wrap=True)
        save_png(path, figure_image(figure))
