"""One pixel's colour: the floor or the sky, and then the shapes in front of them."""

import numpy as np

from repscope.rendering.raycast.camera import ray
from repscope.rendering.raycast.compiler import compiled, inlined
from repscope.rendering.raycast.culling import EVERY_SHAPE, next_shape
from repscope.rendering.raycast.floor import floor_depth
from repscope.rendering.raycast.lighting import in_shadow, light_given, lit_colour
from repscope.rendering.raycast.primitives import MISS, entry, surface_normal, world_entry
from repscope.rendering.raycast.vectors import (
    ZERO,
    Array,
    Record,
    Vector,
    add,
    dot,
    load,
    saturate,
    scale,
    store,
    subtract,
)

SAMPLES = 9
_ACROSS = np.array([0, 4, -1, -4, 1, 3, 2, -3, -2]) / 9
_DOWN = np.array([0, 1, 4, -1, -4, -2, 3, 2, -3]) / 9
"""Where a pixel is sampled. No two samples share a row or a column, which suits level edges."""
_FIRST_SAMPLES = 5  # the rest are cast only if these disagree
_NOTHING = 0
_LIT_POINTS = 12  # across a row of the floor


@compiled
def light_row(
    camera: Record, floor: Record, shapes: Array, lights: Array, y: float, colours: Array
) -> None:
    """The floor's lit colour along a row, without shadows. It is smooth, so it is interpolated."""
    size, up, before = len(colours), load(shapes[0].z_axis), ZERO
    stride = max(size // _LIT_POINTS, 1)
    for end in range(0, size + stride, stride):
        point, direction = floor_point(camera, floor, float(end), y)
        after = lit_colour(shapes, lights, 0, point, up, direction, 0, 1.0)
        slope = scale(subtract(after, before), 1 / stride)
        for column in range(max(end - stride, 0), min(end, size)):
            store(colours[column], add(after, slope, column - end))
        before = after


@inlined
def floor_point(camera: Record, floor: Record, x: float, y: float) -> tuple[Vector, Vector]:
    """Where a ray meets the floor, and its direction."""
    direction = ray(camera, x, y)
    return add(load(camera.position), direction, floor_depth(floor, camera, x, y)), direction


@compiled
def shaded(
    camera: Record,
    floor: Record,
    shapes: Array,
    lights: Array,
    x: float,
    y: float,
    blockers: int,
    lit: Vector,
) -> Vector:
    """The floor's lit colour, less each light's share of four samples that it does not reach."""
    plane, up = shapes[0], load(shapes[0].z_axis)
    for number in range(len(lights)):
        light, dark = lights[number], 0
        for sample in range(1, _FIRST_SAMPLES if light.shadows else 1):
            point, _ = floor_point(camera, floor, x + _ACROSS[sample], y + _DOWN[sample])
            dark += in_shadow(shapes, blockers, 0, light, point, up)
        if dark:
            point, direction = floor_point(camera, floor, x, y)
            given = light_given(plane, load(plane.colour), light, point, up, direction)
            lit = add(lit, saturate(given), -dark / (_FIRST_SAMPLES - 1))
    return max(lit[0], 0.0), max(lit[1], 0.0), max(lit[2], 0.0)


@compiled
def reflection(
    floor: Record, shapes: Array, lights: Array, point: Vector, direction: Vector, word: int
) -> Vector:
    """What the shapes add to a point of the floor by being mirrored in it."""
    up = load(shapes[0].z_axis)
    bounced = add(direction, up, -2 * dot(direction, up))
    nearest, distance = _NOTHING, MISS
    index = next_shape(word, 0, len(shapes))
    while index < len(shapes):
        found = world_entry(shapes[index], point, bounced)
        if 0 < found < distance:
            nearest, distance = index, found
        index = next_shape(word, index, len(shapes))
    if nearest == _NOTHING:
        return ZERO
    return _shape_colour(
        shapes, lights, nearest, add(point, bounced, distance), bounced, 0, floor.reflectance
    )


@inlined
def foreground(
    camera: Record,
    floor: Record,
    shapes: Array,
    lights: Array,
    x: float,
    y: float,
    word: int,
    on_floor: bool,
    background: Vector,
    depths: Array,
    hits: Array,
) -> tuple[Vector, bool]:
    """The pixel with the word's shapes over its background, and whether its centre is body.

    Each shape is lit once, at the mean of the points where the samples meet it. `depths` and
    `hits`, both [SAMPLES], are room to work in.
    """
    count, body = _cast(camera, floor, shapes, x, y, word, on_floor, depths, hits)
    colour, eye = background, load(camera.position)
    for first in range(count):
        index = hits[first]
        if index == _NOTHING:
            continue
        total, covered = ZERO, 0
        for sample in range(first, count):
            if hits[sample] == index:
                total = add(total, (_ACROSS[sample], _DOWN[sample], 1.0), depths[sample])
                hits[sample], covered = _NOTHING, covered + 1
        direction = ray(camera, x + total[0] / total[2], y + total[1] / total[2])
        point = add(eye, direction, total[2] / covered)
        lit = _shape_colour(shapes, lights, index, point, direction, EVERY_SHAPE, 1.0)
        colour = add(colour, subtract(lit, background), covered / count)
    return colour, body


@inlined
def _cast(
    camera: Record,
    floor: Record,
    shapes: Array,
    x: float,
    y: float,
    word: int,
    on_floor: bool,
    depths: Array,
    hits: Array,
) -> tuple[int, bool]:
    """Find each sample's nearest shape. Gives how many were cast, and the mask's value."""
    geom_depth = floor_depth(floor, camera, x, y) if on_floor else camera.far
    body, start, stop = False, 0, _FIRST_SAMPLES
    while True:
        for sample in range(start, stop):
            depths[sample], hits[sample] = camera.far, _NOTHING
        index = next_shape(word, 0, len(shapes))
        while index < len(shapes):
            shape = shapes[index]
            origin, across, down = load(shape.eye), load(shape.rays[0]), load(shape.rays[1])
            centre = add(add(load(shape.rays[2]), across, x), down, y)
            for sample in range(start, stop):
                direction = add(add(centre, across, _ACROSS[sample]), down, _DOWN[sample])
                depth = entry(shape, origin, direction)
                if not camera.near < depth < camera.far:
                    continue
                if sample == 0 and depth < geom_depth and not shape.site:
                    geom_depth, body = depth, shape.moving
                place = (x + _ACROSS[sample], y + _DOWN[sample], 1.0)
                under_floor = on_floor and depth * dot(load(floor.nearness), place) > 1
                if depth < depths[sample] and not under_floor:
                    depths[sample], hits[sample] = depth, index
            index = next_shape(word, index, len(shapes))
        if stop == SAMPLES or hits[0] == hits[1] == hits[2] == hits[3] == hits[4]:
            return stop, body
        start, stop = stop, SAMPLES


@inlined
def _shape_colour(
    shapes: Array,
    lights: Array,
    index: int,
    point: Vector,
    direction: Vector,
    blockers: int,
    tint: float,
) -> Vector:
    normal = surface_normal(shapes[index], point)
    return saturate(lit_colour(shapes, lights, index, point, normal, direction, blockers, tint))
