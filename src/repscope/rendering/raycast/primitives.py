"""Where a ray enters each kind of shape, and which way the surface faces there.

Rays are in the shape's own frame, and a distance is a multiple of the ray's direction. It is
infinite for a miss, and negative for a shape that is entered behind the ray's origin.
"""

import math

from repscope.rendering.raycast.compiler import compiled, inlined
from repscope.rendering.raycast.records import BOX, CAPSULE, CYLINDER, PLANE
from repscope.rendering.raycast.vectors import (
    Record,
    Vector,
    divide,
    dot,
    load,
    subtract,
    to_local,
    to_world,
    unit,
)

MISS = math.inf


@inlined
def entry(shape: Record, origin: Vector, direction: Vector) -> float:
    """How far along the ray the shape begins."""
    if shape.kind == CAPSULE:
        return _capsule(shape.size[0], shape.size[2] - shape.size[0], origin, direction)
    return _other(shape, origin, direction)


@inlined
def world_entry(shape: Record, origin: Vector, direction: Vector) -> float:
    """The same for a ray in the world's frame."""
    offset = subtract(origin, load(shape.position))
    return entry(shape, to_local(shape, offset), to_local(shape, direction))


@inlined
def surface_normal(shape: Record, point: Vector) -> Vector:
    """The outward unit normal at a point on the surface or just under it, in the world's frame."""
    size = load(shape.size)
    x, y, z = to_local(shape, subtract(point, load(shape.position)))
    gap_x, gap_y, gap_z = size[0] - abs(x), size[1] - abs(y), size[2] - abs(z)
    if shape.kind == CAPSULE:
        normal = (x, y, math.copysign(max(size[0] - gap_z, 0.0), z))
    elif shape.kind == PLANE:
        normal = (0.0, 0.0, 1.0)
    elif shape.kind == CYLINDER:
        normal = (0.0, 0.0, z) if gap_z < size[0] - math.sqrt(x * x + y * y) else (x, y, 0.0)
    elif shape.kind != BOX:
        normal = divide(divide((x, y, z), size), size)
    elif gap_x < min(gap_y, gap_z):
        normal = (x, 0.0, 0.0)
    else:
        normal = (0.0, y, 0.0) if gap_y < gap_z else (0.0, 0.0, z)
    return to_world(shape, unit(normal))


@inlined
def _round(radius: float, origin: Vector, direction: Vector) -> tuple[float, float]:
    """Where a ray enters and leaves a sphere. With z set to 0, an endless cylinder."""
    speed, approach = dot(direction, direction), -dot(origin, direction)
    outside = dot(origin, origin) - radius * radius
    if speed < 1e-18:
        return (MISS, -MISS) if outside > 0 else (-MISS, MISS)
    discriminant = approach * approach - speed * outside
    if discriminant < 0:
        return MISS, -MISS
    root, slowness = math.sqrt(discriminant), 1 / speed
    return (approach - root) * slowness, (approach + root) * slowness


@inlined
def _slab(half_width: float, origin: float, direction: float) -> tuple[float, float]:
    """Where a ray enters and leaves the space between two parallel planes."""
    if direction == 0:
        return (MISS, -MISS) if abs(origin) > half_width else (-MISS, MISS)
    middle, half = -origin / direction, half_width / abs(direction)
    return middle - half, middle + half


@inlined
def _capsule(radius: float, half_length: float, origin: Vector, direction: Vector) -> float:
    side, _ = _round(radius, (origin[0], origin[1], 0.0), (direction[0], direction[1], 0.0))
    if side == MISS:
        return MISS
    height = origin[2] + side * direction[2]
    if abs(height) <= half_length:
        return side
    from_end = (origin[0], origin[1], origin[2] - math.copysign(half_length, height))
    return _round(radius, from_end, direction)[0]


@compiled
def _other(shape: Record, origin: Vector, direction: Vector) -> float:
    size = load(shape.size)
    if shape.kind == CYLINDER:
        enters, leaves = _round(
            size[0], (origin[0], origin[1], 0.0), (direction[0], direction[1], 0.0)
        )
    elif shape.kind == BOX or shape.kind == PLANE:
        if shape.kind == PLANE and direction[2] >= 0:  # a plane is seen only from above
            return MISS
        enters_x, leaves_x = _slab(size[0], origin[0], direction[0])
        enters_y, leaves_y = _slab(size[1], origin[1], direction[1])
        enters, leaves = max(enters_x, enters_y), min(leaves_x, leaves_y)
    else:
        return _round(1.0, divide(origin, size), divide(direction, size))[0]
    enters_z, leaves_z = _slab(size[2], origin[2], direction[2])
    enters = max(enters, enters_z)
    return enters if enters <= min(leaves, leaves_z) else MISS
