"""OpenGL's fixed lighting as MuJoCo sets it up, with shadows found by rays."""

import math

from repscope.envs.rendering.raycast.compiler import compiled, inlined
from repscope.envs.rendering.raycast.culling import next_shape
from repscope.envs.rendering.raycast.primitives import world_entry
from repscope.envs.rendering.raycast.vectors import (
    ZERO,
    Array,
    Record,
    Vector,
    add,
    dot,
    load,
    multiply,
    saturate,
    scale,
    subtract,
    unit,
)

_FAINT = 7.0  # a highlight of exp(−7) is less than a step of 8-bit colour


@inlined
def lit_colour(
    shapes: Array,
    lights: Array,
    index: int,
    point: Vector,
    normal: Vector,
    direction: Vector,
    blockers: int,
    tint: float,
) -> Vector:
    """The colour of a point of shape `index`, seen along `direction`. It may exceed 1.

    `blockers` is the word of the shapes that may shade it, and `tint` scales its own colour.
    MuJoCo draws each light that casts shadows in a pass of its own, so each saturates alone.
    """
    shape = shapes[index]
    colour = scale(load(shape.colour), tint)
    first_pass, later_passes = scale(colour, shape.emission), ZERO
    for number in range(len(lights)):
        light = lights[number]
        towards, distance, strength = _incidence(light, point)
        if strength == 0:
            continue
        facing = dot(normal, towards)
        given = multiply(colour, add(load(light.ambient), load(light.diffuse), max(facing, 0.0)))
        if facing > 0 and shape.specular > 0:
            alignment = dot(normal, unit(subtract(towards, unit(direction))))
            if alignment > 0 and shape.shininess * (1 - alignment) < _FAINT:
                given = add(
                    given, load(light.specular), shape.specular * alignment**shape.shininess
                )
        if not light.shadows:
            first_pass = add(first_pass, given, strength)
        elif not (
            blockers and facing > 0 and _blocked(shapes, blockers, index, point, towards, distance)
        ):
            later_passes = add(later_passes, saturate(scale(given, strength)), 1.0)
    return add(saturate(first_pass), later_passes, 1.0)


@inlined
def _incidence(light: Record, point: Vector) -> tuple[Vector, float, float]:
    """The unit vector towards a light, the distance to it, and the share of it that arrives."""
    if light.directional:
        return scale(load(light.direction), -1.0), math.inf, 1.0
    offset = subtract(load(light.position), point)
    distance = math.sqrt(dot(offset, offset))
    towards = scale(offset, 1 / distance)
    centred = -dot(towards, load(light.direction))
    if not centred > max(light.cutoff, 0.0):
        return towards, distance, 0.0
    fading = dot(load(light.attenuation), (1.0, distance, distance * distance))
    return towards, distance, centred**light.exponent / fading


@compiled
def _blocked(
    shapes: Array, blockers: int, own: int, point: Vector, towards: Vector, distance: float
) -> bool:
    """Whether a shape is in the way. All are convex, so none can shade itself."""
    index = next_shape(blockers, 0, len(shapes))
    while index < len(shapes):
        shape = shapes[index]
        offset = subtract(load(shape.position), point)
        passes_near = dot(offset, offset) - dot(offset, towards) ** 2 < shape.radius**2
        if passes_near and index != own and 0 < world_entry(shape, point, towards) < distance:
            return True
        index = next_shape(blockers, index, len(shapes))
    return False
