"""Drawing attributions: as maps laid over an image, or as bars for the numbers of a vector."""

import math
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from repscope.components.observations import Observations, named
from repscope.errors import UserError
from repscope.system.pictures import drawing, figure_image, one_above_another, save_png

_TILE_WIDTH, _GAP, _TEXT, _LETTER, _SMALL_LETTER = 160, 8, 20, 9, 7
_FEWEST_COLUMNS, _MOST_COLUMNS = 4, 16
_MOST_BARS = 48
_KEY = "Brighter pixels weigh more, on each tile's own scale. "


def save_sheet(
    path: Path,
    observations: Observations,
    attributions: dict[str, Observations],
    title: str,
    index: int = 0,
    frame_channels: int = 3,
    *,
    ranked: bool = True,
) -> Path:
    """Maps over each image of one observation, and bars for the numbers of all observations.

    `attributions` are shaped like the observations. If `ranked`, they are features of one encoder:
    their maps go from the greatest total down, and their bars are added up.
    """
    if path.suffix.lower() != ".png":
        raise UserError(f"a saliency image must be a .png file, not {path}.")
    title, parts, bars = title or "Integrated gradients", [], dict[str, Any]()
    for entry in named(next(iter(attributions.values()))):
        values = named(observations)[entry]
        own = {label: np.abs(named(each)[entry]) for label, each in attributions.items()}
        if values.ndim == 4:
            maps = {label: each[index].sum(axis=0) for label, each in own.items()}
            heading = f"{title} ({entry})" if entry else title
            parts.append(_maps(values[index], maps, heading, frame_channels, ranked=ranked))
            continue
        means = {label: each.mean(axis=0).ravel() for label, each in own.items()}
        for label, heights in ({"all features": sum(means.values())} if ranked else means).items():
            names = [
                f"{entry}[{number}]" if entry else str(number) for number in range(np.size(heights))
            ]
            bars.setdefault(label, {}).update(zip(names, np.ravel(heights), strict=True))
    return save_png(path, one_above_another([*parts, _bars(bars, title)] if bars else parts))


def _bars(panels: dict[str, dict[str, float]], title: str) -> Image.Image:
    """A panel for each label, with the numbers that weigh most in their own order."""
    with drawing(8, 0.6 + 2.4 * len(panels)) as figure:
        for number, (label, heights) in enumerate(panels.items(), 1):
            largest = set(sorted(heights, key=heights.__getitem__)[-_MOST_BARS:])
            shown = {name: height for name, height in heights.items() if name in largest}
            axes = figure.add_subplot(len(panels), 1, number)
            axes.bar(list(shown), list(shown.values()), color="#3b6ea5")
            axes.tick_params("x", rotation=90 if len("".join(shown)) > 70 else 0)
            cut = (
                f", the {len(shown)} largest of {len(heights)}" if len(shown) < len(heights) else ""
            )
            axes.set(
                title=label, xlabel=f"number in the observation{cut}", ylabel="mean |attribution|"
            )
        figure.suptitle(title, wrap=True)
        return figure_image(figure)


def _maps(
    observation: NDArray[Any],
    maps: dict[str, NDArray[Any]],
    title: str,
    frame_channels: int,
    *,
    ranked: bool,
) -> Image.Image:
    """An image's newest frame, then each map, [height, width], laid over it."""
    coloured = frame_channels == 3 and len(observation) % 3 == 0
    newest = observation[-3:] if coloured else observation[[-1] * 3]
    black, white = min(0, newest.min()), 255 if newest.max() > 1 else 1  # floats have own units
    frame = ((newest.transpose(1, 2, 0) - black) / (white - black)).clip(0, 1)
    key, whole = _KEY, sum(each.sum() for each in maps.values())
    if ranked:
        shown = sorted((n for n in maps if maps[n].any()), key=lambda name: -maps[name].sum())
        key += "Labels give shares of the whole."
        key += f" {len(maps) - len(shown)} features have none." if len(shown) < len(maps) else ""
        maps = {f"{name}: {maps[name].sum() / whole:.1%}": maps[name] for name in shown}
    tiles = {"observation": frame} | {name: _overlay(frame, each) for name, each in maps.items()}

    zoom = max(1, round(_TILE_WIDTH / frame.shape[1]))
    width, height = zoom * frame.shape[1], zoom * frame.shape[0]
    columns = min(max(math.ceil(math.sqrt(1.5 * len(tiles))), _FEWEST_COLUMNS), _MOST_COLUMNS)
    across, down = width + _GAP, height + _TEXT + _GAP
    lines = textwrap.wrap(title, columns * across // _LETTER)
    notes = textwrap.wrap(key, columns * across // _SMALL_LETTER)
    heading = 2 * _GAP + (len(lines) + len(notes)) * _TEXT
    size = columns * across + _GAP, math.ceil(len(tiles) / columns) * down + heading
    sheet = Image.new("RGB", size, "white")
    draw, large, small = ImageDraw.Draw(sheet), *map(ImageFont.load_default, (17, 13))
    for number, line in enumerate(lines):
        draw.text((_GAP, _GAP + number * _TEXT), line, "black", large)
    for number, line in enumerate(notes, len(lines)):
        draw.text((_GAP, _GAP + number * _TEXT + 5), line, "dimgray", small)
    for index, (label, tile) in enumerate(tiles.items()):
        row, column = divmod(index, columns)
        left, top = _GAP + column * across, heading + row * down
        image = Image.fromarray((255 * tile).round().astype(np.uint8))
        sheet.paste(image.resize((width, height), Image.Resampling.NEAREST), (left, top))
        draw.text((left, top + height + 2), label, "black", small)
    return sheet


def _overlay(frame: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    """Heat over a dim grey copy of the frame. The top half percent of weights all look alike."""
    grey = 0.45 * frame.mean(axis=2, keepdims=True)
    if not weights.any():
        return np.asarray(grey.repeat(3, axis=2))
    heat = (weights / np.quantile(weights[weights > 0], 0.995)).clip(0, 1)
    opacity = (2.5 * heat[..., None]).clip(0, 1)
    return np.asarray(
        (1 - opacity) * grey + opacity * colormaps["inferno"](0.15 + 0.85 * heat)[..., :3]
    )
