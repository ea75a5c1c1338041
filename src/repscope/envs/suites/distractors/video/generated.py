"""Clips made from noise: a backdrop and two nearer layers, sliding past a swaying camera.

Every texture tiles and every motion has the clip's length as a period, so a clip loops smoothly.
"""

import colorsys
from functools import cache

import numpy as np
from numpy.typing import NDArray

from repscope.components.seeding import derive_seed

LENGTH = 100
_TEXELS_PER_PIXEL = 3
_GOLDEN_RATIO = 0.618034
_HEADINGS = ((1, 0), (0, 1), (-1, 1), (-1, 0), (1, 1), (0, -1), (1, -1))

Field = NDArray[np.float32]


@cache
def generate_clip(index: int, size: int) -> NDArray[np.uint8]:
    """Clip number `index`, [LENGTH, 3, size, size]. It depends on nothing else."""
    random = np.random.default_rng(derive_seed(index, "generated clip"))
    side = 2 * _TEXELS_PER_PIXEL * max(size, 16)  # a texture is two images wide
    hue = index * _GOLDEN_RATIO  # keeps the hues of any number of clips apart
    features = (2.2, 5.5, 3.5)[index % 3] * random.uniform(0.8, 1.25)
    x, y = _camera(random, size)
    clip = np.zeros((3, LENGTH, size, size), np.uint16)
    for depth in range(3):
        height = _pattern(random, side, features * (1 + depth / 3), index + depth)
        colour = _paint(random, height, hue + depth * random.uniform(0.08, 0.25))
        opacity = _shapes(random, side, features) if depth else np.ones_like(height)
        texture = (255 * np.stack([*(colour * opacity), 1 - opacity])).astype(np.uint8)
        heading = _HEADINGS[(index + 3 * (depth == 2)) % len(_HEADINGS)]
        texels = _slide(random, x, y, heading, laps=1 + (depth == 1), side=side)
        layer = texture.reshape(4, -1).take(texels, axis=1)
        clip = clip * layer[3] // 255 + layer[:3]
    frames = np.ascontiguousarray(clip.transpose(1, 0, 2, 3), np.uint8)
    frames.flags.writeable = False
    return frames


def _noise(random: np.random.Generator, side: int, features: float, slope: float) -> Field:
    """A tiling field of unit variance, with about `features` bumps across and finer ones on them.

    A greater slope makes it smoother. Detail finer than a pixel is left out, as it would flicker.
    """
    limit = side // (2 * _TEXELS_PER_PIXEL)
    rows, columns = np.arange(-limit, limit + 1), np.arange(limit + 1)
    stretch = np.exp(random.uniform(-0.6, 0.6))
    frequency = np.hypot(rows[:, None] * stretch, columns / stretch) / features
    amplitude = frequency / (1 + frequency**2) ** ((slope + 1) / 2)
    spectrum = np.zeros((side, limit + 1), np.complex64)
    spectrum[rows] = amplitude * np.exp(2j * np.pi * random.random(amplitude.shape))
    field = np.fft.irfft2(spectrum, (side, side)).astype(np.float32)
    return field / np.float32(field.std())


def _pattern(random: np.random.Generator, side: int, features: float, kind: int) -> Field:
    """Heights in [0, 1] that look like rock, wood grain, veins, patches or tiles."""
    rough, smooth = _noise(random, side, features, 2), _noise(random, side, features / 2, 5)
    across = np.linspace(0, 2 * np.pi * round(features), side, False, dtype=np.float32)
    height: NDArray[np.floating]
    match kind % 5:
        case 0:
            height = rough
        case 1:
            height = np.sin(across + 2.5 * smooth) + 0.4 * rough
        case 2:
            height = 2.5 * np.abs(smooth + 0.3 * rough) - 1.6
        case 3:
            height = 0.8 * np.round(smooth + 0.2 * rough) + 0.3 * rough
        case _:
            tiles = np.sin(across + smooth) * np.sin(across[:, None] + smooth)
            height = np.tanh(4 * tiles) + 0.4 * rough
    return np.asarray(0.5 + 0.5 * np.tanh(0.7 * height), np.float32)


def _paint(random: np.random.Generator, height: Field, hue: float) -> Field:
    """Colours in [0, 1], [3, side, side]: dark valleys and pale peaks, lit from one corner."""
    saturation, brightness = random.uniform(0.25, 0.8), random.uniform(0.65, 1)
    stops = [
        colorsys.hsv_to_rgb((hue + random.uniform(-0.1, 0.1)) % 1, saturation * pure, value)
        for pure, value in ((1, 0.1), (1, 0.5 * brightness), (0.9, brightness), (0.3, 1))
    ]
    ramp = [np.interp(np.linspace(0, 3, 256), range(4), channel) for channel in np.transpose(stops)]
    colour = np.array(ramp, np.float32).take((255 * height).astype(np.intp), axis=1)
    light = 1 + 0.4 * (height - np.roll(height, (2, 2), (0, 1)))
    return np.asarray(np.clip(colour * light, 0, 1), np.float32)


def _shapes(random: np.random.Generator, side: int, features: float) -> Field:
    """The opacity of a near layer: blobs or branches, with edges about a pixel wide."""
    field = _noise(random, side, 0.8 * features, random.uniform(3, 6))
    inside = field - 0.8 if random.random() < 0.7 else 0.2 - np.abs(field)
    return np.asarray(np.clip(0.5 + inside * side / (25 * features), 0, 1), np.float32)


def _camera(random: np.random.Generator, size: int) -> tuple[Field, Field]:
    """Where each pixel looks, in textures, as the view rolls, zooms and ripples: [time, y, x]."""
    across = (np.arange(size, dtype=np.float32) + 0.5) / (2 * size) - 0.25
    x, y = across[None, None, :], across[None, :, None]
    ripple = random.uniform(0, 0.015)
    x, y = (
        x + ripple * np.sin(20 * y + _sway(random, 3)),
        y + ripple * np.sin(20 * x + _sway(random, 3)),
    )
    roll, zoom = random.uniform(0, 2 * np.pi) + _sway(random, 0.4), np.exp(_sway(random, 0.3))
    cosine, sine = zoom * np.cos(roll), zoom * np.sin(roll)
    return cosine * x - sine * y, sine * x + cosine * y


def _slide(
    random: np.random.Generator, x: Field, y: Field, heading: tuple[int, int], laps: int, side: int
) -> NDArray[np.int32]:
    """The flat index of the texel under each pixel, as a layer goes `laps` times round."""
    progress = np.linspace(0, laps, LENGTH, False, dtype=np.float32)[:, None, None]
    column, row = (
        np.floor(side * (place + (step * progress + _sway(random, 0.08)))).astype(np.int32) % side
        for place, step in zip((x, y), heading, strict=True)
    )
    return np.asarray(row * side + column, np.int32)


def _sway(random: np.random.Generator, most: float) -> Field:
    """A sine wave that swings once or twice in a clip, by up to `most`: [time, 1, 1]."""
    phase = np.linspace(0, 2 * np.pi * random.integers(1, 3), LENGTH, False)
    wave = random.uniform(0, most) * np.sin(phase + random.uniform(0, 2 * np.pi))
    return wave.astype(np.float32)[:, None, None]
