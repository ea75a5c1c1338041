"""Which shapes can matter to each pixel, so that a ray is tested against one or two.

A pixel has one word for the shapes that it may show, one for those that may shade the floor in
it, and one for those that the floor may mirror there. Bit b stands for shapes b, b + 64, and so on.
"""

import math

from numba.cpython.unsafe.numbers import trailing_zeros

from repscope.rendering.raycast.camera import project
from repscope.rendering.raycast.compiler import compiled, inlined
from repscope.rendering.raycast.records import BOX, ELLIPSOID, PLANE
from repscope.rendering.raycast.vectors import (
    Array,
    Record,
    Vector,
    add,
    cross,
    dot,
    load,
    store,
    subtract,
    unit,
)

SEEN, SHADING, MIRRORED = range(3)
BITS = 64
EVERY_SHAPE = -1


@inlined
def next_shape(word: int, previous: int, count: int) -> int:
    """The word's first shape after `previous`, or at least `count`. Start from 0, the floor."""
    index = previous + 1
    while index < count:
        rest = word >> (index & (BITS - 1))
        if rest:
            return index + int(trailing_zeros(rest))  # type: ignore[call-arg]
        index = (index | (BITS - 1)) + 1
    return count


@compiled
def cull(
    camera: Record, floor: Record, shapes: Array, lights: Array, outline: Array, words: Array
) -> None:
    """Fill `words`, [3, size, size]. `outline`, [8 + size, 3], is room to work in."""
    for index in range(words.size):
        words.flat[index] = 0
    for index in range(1, len(shapes)):
        shape, bit = shapes[index], 1 << (index & (BITS - 1))
        side = _side(shape, subtract(load(shape.position), load(camera.position)))
        for corner in range(8):
            store(outline[corner], project(camera, _corner(shape, side, corner)))
        _mark(outline, words[SEEN], bit)
        if not floor.present:
            continue
        for light in lights:
            if light.shadows:
                across = _side(shape, _beam(light, load(shape.position)))
                for corner in range(8):
                    shadow = _shadow(shapes[0], light, _corner(shape, across, corner))
                    store(outline[corner], project(camera, shadow))
                _mark(outline, words[SHADING], bit)
        if floor.reflectance > 0:
            for corner in range(8):
                point = _corner(shape, side, corner)
                image = add(point, load(shapes[0].z_axis), -2 * _height(shapes[0], point))
                store(outline[corner], project(camera, image))
            _mark(outline, words[MIRRORED], bit)


@compiled
def _side(shape: Record, sight: Vector) -> Vector:
    """The x axis of a box around the shape. A round one's box is turned to look its narrowest."""
    side = cross(load(shape.z_axis), sight)
    if shape.kind in (BOX, ELLIPSOID, PLANE) or dot(side, side) < 1e-9:
        return load(shape.x_axis)
    return unit(side)


@compiled
def _corner(shape: Record, side: Vector, corner: int) -> Vector:
    point = add(load(shape.position), side, shape.size[0] * (2.0 * (corner & 1) - 1))
    point = add(point, cross(load(shape.z_axis), side), shape.size[1] * ((corner & 2) - 1.0))
    return add(point, load(shape.z_axis), shape.size[2] * ((corner & 4) / 2 - 1))


@inlined
def _beam(light: Record, point: Vector) -> Vector:
    return load(light.direction) if light.directional else subtract(point, load(light.position))


@inlined
def _height(plane: Record, point: Vector) -> float:
    return dot(subtract(point, load(plane.position)), load(plane.z_axis))


@inlined
def _shadow(plane: Record, light: Record, point: Vector) -> Vector:
    """Where a point's shadow falls on the plane, or NaN if it never does."""
    away = _beam(light, point)
    descent = -dot(away, load(plane.z_axis))
    return add(point, away, _height(plane, point) / descent if descent > 1e-9 else math.nan)


@compiled
def _mark(outline: Array, words: Array, bit: int) -> None:
    """Set the bit in each pixel that touches the box whose corners are `outline[:8]`."""
    size, spans = len(words), outline[8:]
    ahead, behind, top, bottom = 0, 0, math.inf, -math.inf
    for corner in range(8):
        ahead += outline[corner, 2] > 1e-6
        behind += outline[corner, 2] <= 0
        top, bottom = min(top, outline[corner, 1]), max(bottom, outline[corner, 1])
    if behind == 8:
        return
    bounded = ahead == 8
    first, stop = _pixels(top, bottom, size) if bounded else (0, size)
    for row in range(first, stop):
        spans[row, 0], spans[row, 1] = math.inf, -math.inf
    for corner in range(8 if bounded else 0):
        for axis in range(3):
            if corner >> axis & 1:
                _widen(spans, load(outline[corner]), load(outline[corner ^ 1 << axis]))
    for row in range(first, stop):
        left, right = _pixels(spans[row, 0], spans[row, 1], size) if bounded else (0, size)
        for column in range(left, right):
            words[row, column] |= bit


@inlined
def _widen(spans: Array, start: Vector, end: Vector) -> None:
    """Stretch each row's span of x to hold the part of an edge that crosses the row."""
    if start[1] > end[1]:
        start, end = end, start
    slope = (end[0] - start[0]) / max(end[1] - start[1], 1e-9)
    first, stop = _pixels(start[1], end[1], len(spans))
    for row in range(first, stop):
        upper = start[0] + slope * max(row - 0.5 - start[1], 0.0)
        lower = end[0] - slope * max(end[1] - row - 0.5, 0.0)
        spans[row, 0] = min(spans[row, 0], min(upper, lower))
        spans[row, 1] = max(spans[row, 1], max(upper, lower))


@inlined
def _pixels(low: float, high: float, size: int) -> tuple[int, int]:
    """The range of the pixels that an interval touches."""
    return int(min(max(low + 0.5, 0.0), size)), int(min(max(high + 1.5, 0.0), size))
