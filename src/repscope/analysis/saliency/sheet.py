"""An image of many attribution maps, each laid over the observation."""

import math
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from repscope.errors import UserError
from repscope.system.files import atomic

_TILE_WIDTH, _GAP, _TEXT, _LETTER, _SMALL_LETTER = 160, 8, 20, 9, 7
_FEWEST_COLUMNS, _MOST_COLUMNS = 4, 16
_KEY = "Brighter pixels weigh more, on each tile's own scale. "


def save_sheet(
    path: Path,
    observation: NDArray[Any],
    maps: dict[str, NDArray[Any]],
    title: str,
    *,
    frame_channels: int,
    ranked: bool = True,
) -> Path:
    """The observation's newest frame, then each map, [height, width], laid over it.

    If `ranked`, maps go from the greatest total down, and those that are 0 are only counted.
    """
    if path.suffix.lower() != ".png":
        raise UserError(f"a saliency image must be a .png file, not {path}.")
    coloured = frame_channels == 3 and len(observation) % 3 == 0
    newest = observation[-3:] if coloured else observation[[-1] * 3]
    frame = newest.transpose(1, 2, 0).clip(0, 255) / 255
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
    lines = textwrap.wrap(title or "Integrated gradients", columns * across // _LETTER)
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
    with atomic(path) as stream:
        sheet.save(stream, "PNG")
    return path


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
