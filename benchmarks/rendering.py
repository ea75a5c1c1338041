"""The ray caster against MuJoCo's OpenGL: errors, frames a second, and the time to start.

It also writes docs/images/renderers.png. Run: python benchmarks/rendering.py
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from renderer_errors import MODELS, errors, posed_model

from repscope.rendering.opengl import OpenGLRenderer
from repscope.rendering.raycast.renderer import RayCaster

SIZE, POSES, SECONDS = 84, 32, 1.5
IMAGE = Path(__file__).parents[1] / "docs/images/renderers.png"
START = """
import time
from renderer_errors import posed_model
model, datas = posed_model("halfcheetah", 1)
import torch
started = time.perf_counter()
from repscope.rendering.raycast.renderer import RayCaster
RayCaster(model, 84).render(datas)
print(time.perf_counter() - started)
"""


def frame_rate(draw_batch: Callable[[], object]) -> float:
    frames, started = 0, time.perf_counter()
    while (seconds := time.perf_counter() - started) < SECONDS:
        draw_batch()
        frames += POSES
    return frames / seconds


def start_times() -> list[float]:
    """Seconds from importing the ray caster to its first image, with an empty cache and again."""
    with tempfile.TemporaryDirectory() as cache:
        command, env = [sys.executable, "-c", START], os.environ | {"NUMBA_CACHE_DIR": cache}
        return [float(subprocess.check_output(command, env=env)) for _ in range(2)]


def write_pairs(pairs: dict[str, np.ndarray]) -> None:
    """Each pair is [3, size, 2 × size]."""
    columns, gap, text = 4, 8, 16
    across, down = 2 * SIZE + gap, SIZE + text + gap
    sheet = Image.new("RGB", (columns * across + gap, len(pairs) // columns * down + gap), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for index, (name, pair) in enumerate(pairs.items()):
        left, top = gap + index % columns * across, gap + index // columns * down
        draw.text((left, top), f"{name}: raycast, opengl", "black", font)
        sheet.paste(Image.fromarray(pair.transpose(1, 2, 0)), (left, top + text))
    IMAGE.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(IMAGE, optimize=True)


def main() -> None:
    print("| model | mask IoU | image error | body error | raycast | opengl | ratio |")
    print("| --- " * 7 + "|")
    pairs = {}
    for name in MODELS:
        model, datas = posed_model(name, POSES)
        with closing(RayCaster(model, SIZE)) as ours, closing(OpenGLRenderer(model, SIZE)) as gl:
            frames, reference = ours.render(datas), gl.render(datas)
            # OpenGL is timed without its mask, which would take it a second pass.
            fast, slow = (frame_rate(partial(draw, datas)) for draw in (ours.render, gl.pixels))
        found = errors(frames, reference)
        pairs[name] = np.concatenate([frames.pixels[0], reference.pixels[0]], axis=2)
        print(
            f"| {name} | {found.overlap:.3f} | {found.image:.1f} | {found.body:.1f} "
            f"| {fast:,.0f} | {slow:.0f} | {fast / slow:.0f} |",
            flush=True,
        )
    write_pairs(pairs)
    print(f"\nFrames a second at {SIZE} × {SIZE}. Threads: {torch.get_num_threads()}. {gl.name}.")
    print("First start: {:.1f} s. Second start: {:.1f} s.".format(*start_times()))


if __name__ == "__main__":
    main()
