"""The model's first plane, which fills much of an image and so is drawn without searching."""

import math

import numpy as np

from repscope.rendering.raycast.camera import ray, ray_steps
from repscope.rendering.raycast.compiler import compiled, inlined
from repscope.rendering.raycast.vectors import (
    ZERO,
    Array,
    Record,
    Vector,
    add,
    dot,
    load,
    scale,
    store,
    subtract,
    to_local,
)

TEXELS = 128
"""The side to which the floor's texture is resampled. It is a power of two."""


@compiled
def aim_floor(floor: Record, plane: Record, camera: Record) -> None:
    """Work out the floor's functions of a pixel, for this pose of the camera."""
    eye = to_local(plane, subtract(load(camera.position), load(plane.position)))
    across, down = ray_steps(camera)
    across, down = to_local(plane, across), to_local(plane, down)
    first = to_local(plane, ray(camera, 0.0, 0.0))
    visible = floor.present and eye[2] > 0
    nearness = scale((across[2], down[2], first[2]), -1 / eye[2]) if visible else ZERO
    along_x = add((across[0], down[0], first[0]), nearness, eye[0])
    along_y = add((across[1], down[1], first[1]), nearness, eye[1])
    store(floor.nearness, nearness)
    store(floor.along_u, add(scale(along_x, floor.repeats[0]), nearness, floor.offsets[0]))
    store(floor.along_v, add(scale(along_y, -floor.repeats[1]), nearness, floor.offsets[1]))
    half_x, half_y = scale(nearness, plane.size[0]), scale(nearness, plane.size[1])
    edges = (
        subtract(nearness, (0.0, 0.0, 1 / camera.far)),
        add(half_x, along_x, 1.0),
        subtract(half_x, along_x),
        add(half_y, along_y, 1.0),
        subtract(half_y, along_y),
    )
    for side, edge in enumerate(edges):
        store(floor.edges[side], scale(edge, 1 / max(math.hypot(edge[0], edge[1]), 1e-12)))


@inlined
def floor_depth(floor: Record, camera: Record, x: float, y: float) -> float:
    """The depth of the floor's plane, up to the camera's far limit."""
    return float(1 / max(dot(load(floor.nearness), (x, y, 1.0)), 1 / camera.far))


@compiled
def cover_row(floor: Record, y: float, covers: Array) -> bool:
    """Fill in the share of each pixel of a row that the floor covers, and say if it covers any."""
    for column in range(len(covers)):
        covers[column] = 1.0
    for side in range(5):
        slope, first = floor.edges[side, 0], dot(load(floor.edges[side]), (0.0, y, 1.0)) + 0.5
        last = first + slope * (len(covers) - 1)
        if max(first, last) <= 0:
            for column in range(len(covers)):
                covers[column] = 0.0
            return False
        if min(first, last) < 1:
            for column in range(len(covers)):
                covers[column] = max(min(covers[column], first + slope * column), 0.0)
    return True


@compiled
def span_row(
    floor: Record, camera: Record, along: Vector, y: float, firsts: Array, counts: Array
) -> None:
    """The first texel that each pixel of a row spans along one axis, and how many it spans.

    The loop has no branch and no 64-bit integer, so that it compiles to vector instructions.
    """
    nearness, limit = load(floor.nearness), 1 / camera.far
    for column in range(len(firsts)):
        place = (float(np.int32(column)), y, 1.0)
        depth = 1 / max(dot(nearness, place), limit)
        periods = dot(along, place) * depth
        slope = add(along, nearness, -periods)
        half = min(math.sqrt(slope[0] ** 2 + slope[1] ** 2) * depth, 1.0) * (TEXELS / 2)
        middle = (periods - np.floor(periods) + 1) * TEXELS + 0.5
        first, stop = np.int32(middle - half), np.int32(middle + half)
        firsts[column] = first & (TEXELS - 1)
        counts[column] = min(max(stop - first, 1), TEXELS)


@inlined
def mean_texel(sums: Array, spans: Array, column: int) -> Vector:
    """The texture's mean, from 0 to 1, over the patch of floor that a pixel sees."""
    left, width, top, height = (
        spans[0, column],
        spans[1, column],
        spans[2, column],
        spans[3, column],
    )
    box = left, left + width, top, top + height
    total = _sum(sums, box, 0), _sum(sums, box, 1), _sum(sums, box, 2)
    return scale(total, 1 / (255.0 * width * height))


@inlined
def _sum(sums: Array, box: tuple[int, int, int, int], channel: int) -> float:
    left, right, top, bottom = box
    lower = np.int32(sums[bottom, right, channel] - sums[bottom, left, channel])
    return float(lower - np.int32(sums[top, right, channel] - sums[top, left, channel]))
