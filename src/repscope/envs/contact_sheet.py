"""An image of what an agent sees on each split."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from repscope.components.observations import named
from repscope.envs.contract import SPLITS, EnvSettings, Images, Split
from repscope.system.pictures import drawing, figure_image, one_above_another

_COLUMNS = 6
_TILE_WIDTH, _GAP, _TEXT = 192, 12, 22
_STEPS, _TRACES, _MOST_PANELS = 20, 3, 24
_COLOURS: dict[Split, str] = {"train": "#0072b2", "test": "#e69f00"}


def enlarged(frame: Images) -> Image.Image:
    """One frame, [channels, height, width], with its pixels big enough to see."""
    image = Image.fromarray(frame[:3].transpose(1, 2, 0) if len(frame) >= 3 else frame[-1])
    if image.width > 2 * _TILE_WIDTH:
        return image.reduce(image.width // _TILE_WIDTH)
    zoom = max(1, round(_TILE_WIDTH / image.width))
    return image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)


def contact_sheet(settings: EnvSettings, seed: int, rows: int = 2) -> Image.Image:
    """Some levels of each split, played at random: their images, and how their numbers move."""
    steps, names = {}, {}
    for split in SPLITS:
        with settings.build(split, seed, _COLUMNS * rows) as env:
            space, generator = env.observation_space, np.random.default_rng(seed)
            seen = [env.reset()]
            for _ in range(_STEPS):
                step = env.step(env.actions.random(env.num_envs, generator))
                seen.append(step.observation)
            steps[split] = [named(space.for_agent(each)) for each in (*seen, step.last_observation)]
            names[split] = [env.level_name(level) for level in step.level]
    parts = []
    for name, image in space.images.items():
        frames = {k: own[-1][name][:, -image.frame_channels :].numpy() for k, own in steps.items()}
        samples = {k: list(zip(map(enlarged, frames[k]), names[k], strict=True)) for k in SPLITS}
        parts.append(_tiles(samples, f"{settings.task} {name}".strip(), rows))
    others = list(space.without(space.images).entries)
    if others:
        parts.append(_traces(steps, others, settings.task))
    return one_above_another(parts)


def _traces(steps: dict[Split, list[dict[str, Any]]], entries: list[str], task: str) -> Image.Image:
    """A panel for each number, with a line for some envs of each split."""
    panels: dict[str, dict[Split, Any]] = {}
    for split, seen in steps.items():
        for name in entries:
            values = np.stack([each[name][:_TRACES].reshape(_TRACES, -1) for each in seen[:-1]])
            for number in range(values.shape[2]):
                panels.setdefault(f"{name or 'observation'}[{number}]", {})[split] = values[
                    ..., number
                ]
    shown = list(panels.items())[:_MOST_PANELS]
    columns = min(len(shown), 4)
    rows = -(-len(shown) // columns)
    with drawing(max(6, 2.5 * columns), 1 + 1.6 * rows) as figure:
        for place, (label, by_split) in enumerate(shown, 1):
            axes = figure.add_subplot(rows, columns, place, title=label)
            lines = [axes.plot(by_split[k], color=v, linewidth=1)[0] for k, v in _COLOURS.items()]
        figure.legend(lines, SPLITS, loc="outside upper right", ncols=2)
        cut = (
            f" (the first {len(shown)} of {len(panels)} numbers)"
            if len(shown) < len(panels)
            else ""
        )
        figure.suptitle(f"{task}{cut}", x=0.02, horizontalalignment="left")
        figure.supxlabel(f"step of random play, in {_TRACES} envs of each split", fontsize="medium")
        return figure_image(figure)


def _tiles(
    samples: dict[Split, list[tuple[Image.Image, str]]], task: str, rows: int
) -> Image.Image:
    width, height = samples["train"][0][0].size
    across, down = width + _GAP, height + _TEXT + _GAP // 2
    section = rows * down + _TEXT + _GAP
    sheet = Image.new("RGB", (_COLUMNS * across + _GAP, len(SPLITS) * section + _GAP), "white")
    draw, large, small = ImageDraw.Draw(sheet), *map(ImageFont.load_default, (18, 13))
    for number, (split, tiles) in enumerate(samples.items()):
        top = _GAP + number * section
        draw.text((_GAP, top), f"{task}: {split} levels", "black", large)
        for index, (tile, label) in enumerate(tiles):
            row, column = divmod(index, _COLUMNS)
            left, upper = _GAP + column * across, top + _TEXT + _GAP // 2 + row * down
            sheet.paste(tile, (left, upper))
            draw.rectangle((left - 1, upper - 1, left + width, upper + height), outline="gray")
            draw.text((left, upper + height + 3), label, "dimgray", small)
    return sheet
