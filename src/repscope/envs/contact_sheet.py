"""A picture of what an agent sees on each split."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from repscope.envs.contract import SPLITS, Environment, EnvSettings, Pictures

_COLUMNS = 6
_TILE_WIDTH, _GAP, _TEXT = 192, 12, 22
_STEPS = 20


def contact_sheet(settings: EnvSettings, seed: int, rows: int = 2) -> Image.Image:
    """Some levels of each split, each a few random steps in, with their pixels enlarged."""
    _, height, width = settings.spaces()[0]
    zoom = max(1, round(_TILE_WIDTH / width))
    size = (width * zoom, height * zoom)
    across, down = size[0] + _GAP, size[1] + _TEXT + _GAP // 2
    section = rows * down + _TEXT + _GAP
    sheet = Image.new("RGB", (_COLUMNS * across + _GAP, len(SPLITS) * section + _GAP), "white")
    draw, large, small = ImageDraw.Draw(sheet), *map(ImageFont.load_default, (18, 13))
    for number, split in enumerate(SPLITS):
        top = _GAP + number * section
        draw.text((_GAP, top), f"{settings.task}: {split} levels", "black", large)
        with settings.build(split, seed, _COLUMNS * rows) as env:
            pictures, levels = _sample(env, np.random.default_rng(seed))
        for index, (picture, level) in enumerate(zip(pictures, levels, strict=True)):
            row, column = divmod(index, _COLUMNS)
            left, upper = _GAP + column * across, top + _TEXT + _GAP // 2 + row * down
            frame = picture[-env.frame_channels :]
            tile = Image.fromarray(frame[:3].transpose(1, 2, 0) if len(frame) >= 3 else frame[-1])
            sheet.paste(tile.resize(size, Image.Resampling.NEAREST), (left, upper))
            draw.rectangle((left - 1, upper - 1, left + size[0], upper + size[1]), outline="gray")
            draw.text((left, upper + size[1] + 3), f"level {level}", "dimgray", small)
    return sheet


def _sample(env: Environment, generator: np.random.Generator) -> tuple[Pictures, list[int]]:
    observation = env.reset()
    for _ in range(_STEPS):
        observation = env.step(env.actions.random(env.num_envs, generator)).observation
    return observation, env.step(env.actions.random(env.num_envs, generator)).level.tolist()
