"""One pixel's colour: the floor or the sky, and then the shapes in front of them."""

import numpy as np

from repscope.envs.rendering.raycast.camera import ray, ray_steps
from repscope.envs.rendering.raycast.compiler import compiled, inlined
from repscope.envs.rendering.raycast.culling import EVERY_SHAPE, next_shape
from repscope.envs.rendering.raycast.floor import floor_cover, floor_depth
from repscope.envs.rendering.raycast.lighting import lit_colour
from repscope.envs.rendering.raycast.primitives import MISS, entry, surface_normal, world_entry
from repscope.envs.rendering.raycast.vectors import (
    ZERO,
    Array,
    Record,
    Vector,
    add,
    dot,
    load,
    saturate,
    scale,
    subtract,
    to_local,
)

SAMPLES = 9
_ACROSS = np.array([0, 4, -1, -4, 1, 3, 2, -3, -2]) / 9
_DOWN = np.array([0, 1, 4, -1, -4, -2, 3, 2, -3]) / 9
"""Where a pixel is sampled. No two samples share a row or a column, which suits level edges."""
_FIRST_SAMPLES = 5  # the rest are cast only if these disagree
_NOTHING = 0


@compiled
def shaded_floor_light(
    camera: Record, floor: Record, shapes: Array, lights: Array, x: float, y: float, blockers: int
) -> Vector:
    """The floor's lit colour where shadows may fall, averaged over four samples."""
    total, normal = ZERO, load(shapes[0].z_axis)
    for sample in range(1, _FIRST_SAMPLES):
        at_x, at_y = x + _ACROSS[sample], y + _DOWN[sample]
        direction = ray(camera, at_x, at_y)
        point = add(load(camera.position), direction, floor_depth(floor, camera, at_x, at_y))
        total = add(
            total, lit_colour(shapes, lights, 0, point, normal, direction, blockers, 1.0), 1.0
        )
    return scale(total, 1 / (_FIRST_SAMPLES - 1))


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


@compiled
def foreground(
    camera: Record,
    floor: Record,
    shapes: Array,
    lights: Array,
    x: float,
    y: float,
    word: int,
    background: Vector,
    depths: Array,
    hits: Array,
) -> tuple[Vector, bool]:
    """The pixel with the word's shapes over its background, and whether its centre is body.

    Each shape is lit once, at the mean of the points where the samples meet it. `depths` and
    `hits`, both [SAMPLES], are room to work in.
    """
    centre, (across, down) = ray(camera, x, y), ray_steps(camera)
    count, body = _cast(camera, floor, shapes, x, y, word, depths, hits)
    colour, eye = background, load(camera.position)
    for first in range(count):
        index = hits[first]
        if index == _NOTHING:
            continue
        total, covered = ZERO, 0
        for sample in range(first, count):
            if hits[sample] == index:
                total = add(total, _sample_ray(centre, across, down, sample), depths[sample])
                hits[sample], covered = _NOTHING, covered + 1
        point = add(eye, total, 1 / covered)
        lit = _shape_colour(shapes, lights, index, point, centre, EVERY_SHAPE, 1.0)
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
    depths: Array,
    hits: Array,
) -> tuple[int, bool]:
    """Find each sample's nearest shape. Gives how many were cast, and the mask's value."""
    centre, (across, down) = ray(camera, x, y), ray_steps(camera)
    on_floor = floor_cover(floor, x, y) >= 0.5
    geom_depth = floor_depth(floor, camera, x, y) if on_floor else camera.far
    body, start, stop = False, 0, _FIRST_SAMPLES
    while True:
        for sample in range(start, stop):
            depths[sample], hits[sample] = camera.far, _NOTHING
        index = next_shape(word, 0, len(shapes))
        while index < len(shapes):
            shape = shapes[index]
            origin = to_local(shape, subtract(load(camera.position), load(shape.position)))
            rays = to_local(shape, centre), to_local(shape, across), to_local(shape, down)
            for sample in range(start, stop):
                depth = entry(shape, origin, _sample_ray(rays[0], rays[1], rays[2], sample))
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
def _sample_ray(centre: Vector, across: Vector, down: Vector, sample: int) -> Vector:
    return add(add(centre, across, _ACROSS[sample]), down, _DOWN[sample])


@compiled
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
