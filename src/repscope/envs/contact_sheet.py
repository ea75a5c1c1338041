"""An image of what an agent sees on each split."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from repscope.envs.contract import SPLITS, Environment, EnvSettings, Images

_COLUMNS = 6
_TILE_WIDTH, _GAP, _TEXT = 192, 12, 22
_STEPS = 20


def enlarged(frame: Images) -> Image.Image:
    """One frame, [channels, height, width], with its pixels big enough to see."""
    image = Image.fromarray(frame[:3].transpose(1, 2, 0) if len(frame) >= 3 else frame[-1])
    zoom = max(1, round(_TILE_WIDTH / image.width))
    return image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)


def contact_sheet(settings: EnvSettings, seed: int, rows: int = 2) -> Image.Image:
    """Some levels of each split, each a few random steps in."""
    samples = {}
    for split in SPLITS:
        with settings.build(split, seed, _COLUMNS * rows) as env:
            samples[split] = _sample(env, np.random.default_rng(seed))
    width, height = samples["train"][0][0].size
    across, down = width + _GAP, height + _TEXT + _GAP // 2
    section = rows * down + _TEXT + _GAP
    sheet = Image.new("RGB", (_COLUMNS * across + _GAP, len(SPLITS) * section + _GAP), "white")
    draw, large, small = ImageDraw.Draw(sheet), *map(ImageFont.load_default, (18, 13))
    for number, (split, tiles) in enumerate(samples.items()):
        top = _GAP + number * section
        draw.text((_GAP, top), f"{settings.task}: {split} levels", "black", large)
        for index, (tile, label) in enumerate(tiles):
            row, column = divmod(index, _COLUMNS)
            left, upper = _GAP + column * across, top + _TEXT + _GAP // 2 + row * down
            sheet.paste(tile, (left, upper))
            draw.rectangle((left - 1, upper - 1, left + width, upper + height), outline="gray")
            draw.text((left, upper + height + 3), label, "dimgray", small)
    return sheet


def _sample(env: Environment, generator: np.random.Generator) -> list[tuple[Image.Image, str]]:
    env.reset()
    for _ in range(_STEPS):
        step = env.step(env.actions.random(env.num_envs, generator))
    frames = step.last_observation[:, -env.frame_channels :]
    return [(enlarged(f), env.level_name(n)) for f, n in zip(frames, step.level, strict=True)]
