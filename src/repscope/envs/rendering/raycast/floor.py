"""The model's first plane, which fills much of a picture and so is drawn without searching."""

import math

from repscope.envs.rendering.raycast.camera import ray, ray_steps
from repscope.envs.rendering.raycast.compiler import compiled, inlined
from repscope.envs.rendering.raycast.vectors import (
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

TEXELS = 256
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
    store(floor.along_x, along_x)
    store(floor.along_y, along_y)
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
def floor_cover(floor: Record, x: float, y: float) -> float:
    """The share of the pixel centred here that the floor covers."""
    inside = dot(load(floor.edges[0]), (x, y, 1.0))
    if inside < -0.5:
        return 0.0
    for side in range(1, 5):
        inside = min(inside, dot(load(floor.edges[side]), (x, y, 1.0)))
    return min(max(inside + 0.5, 0.0), 1.0)


@inlined
def floor_depth(floor: Record, camera: Record, x: float, y: float) -> float:
    """The depth of the floor's plane, up to the camera's far limit."""
    return float(1 / max(dot(load(floor.nearness), (x, y, 1.0)), 1 / camera.far))


@inlined
def floor_texture(floor: Record, sums: Array, x: float, y: float, depth: float) -> Vector:
    """The texture's mean, from 0 to 1, over the patch of floor that a pixel sees."""
    left, width = _texels(load(floor.along_x), load(floor.nearness), floor.repeats[0], x, y, depth)
    top, height = _texels(load(floor.along_y), load(floor.nearness), -floor.repeats[1], x, y, depth)
    lower = subtract(_sum(sums, top + height, left + width), _sum(sums, top + height, left))
    upper = subtract(_sum(sums, top, left + width), _sum(sums, top, left))
    return scale(subtract(lower, upper), 1 / (255 * width * height))


@inlined
def _sum(sums: Array, row: int, column: int) -> Vector:
    return 1.0 * sums[row, column, 0], 1.0 * sums[row, column, 1], 1.0 * sums[row, column, 2]


@inlined
def _texels(
    along: Vector, nearness: Vector, repeats: float, x: float, y: float, depth: float
) -> tuple[int, int]:
    """The first texel that a pixel spans along one of the floor's axes, and how many it spans."""
    metres = dot(along, (x, y, 1.0)) * depth
    slope = add(along, nearness, -metres)
    spread = math.sqrt(slope[0] ** 2 + slope[1] ** 2) * depth * abs(repeats) * TEXELS
    middle, half = (metres * repeats + 0.5) * TEXELS + 0.5, min(spread, TEXELS) / 2
    first = math.floor(middle - half)
    return first & (TEXELS - 1), min(max(math.floor(middle + half) - first, 1), TEXELS)
