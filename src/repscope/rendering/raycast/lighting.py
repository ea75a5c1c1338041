"""OpenGL's fixed lighting as MuJoCo sets it up, with shadows found by rays."""

import math

from repscope.rendering.raycast.compiler import inlined
from repscope.rendering.raycast.culling import next_shape
from repscope.rendering.raycast.primitives import world_entry
from repscope.rendering.raycast.vectors import (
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
        given = light_given(shape, colour, light, point, normal, direction)
        if not light.shadows:
            first_pass = add(first_pass, given, 1.0)
        elif not (blockers and in_shadow(shapes, blockers, index, light, point, normal)):
            later_passes = add(later_passes, saturate(given), 1.0)
    return add(saturate(first_pass), later_passes, 1.0)


@inlined
def light_given(
    shape: Record, colour: Vector, light: Record, point: Vector, normal: Vector, direction: Vector
) -> Vector:
    """What one light adds to a point that nothing shades."""
    towards, distance = _towards(light, point)
    facing = dot(normal, towards)
    given = multiply(colour, add(load(light.ambient), load(light.diffuse), max(facing, 0.0)))
    if facing > 0 and shape.specular > 0 and max(load(light.specular)) > 0:
        alignment = dot(normal, unit(subtract(towards, unit(direction))))
        if alignment > 0 and shape.shininess * (1 - alignment) < _FAINT:
            given = add(given, load(light.specular), shape.specular * alignment**shape.shininess)
    if light.directional:
        return given
    centred = -dot(towards, load(light.direction))
    if not centred > max(light.cutoff, 0.0):
        return ZERO
    fading = dot(load(light.attenuation), (1.0, distance, distance * distance))
    return scale(given, centred**light.exponent / fading)


@inlined
def _towards(light: Record, point: Vector) -> tuple[Vector, float]:
    """The unit vector towards a light, and the distance to it."""
    if light.directional:
        return scale(load(light.direction), -1.0), math.inf
    offset = subtract(load(light.position), point)
    distance = math.sqrt(dot(offset, offset))
    return scale(offset, 1 / distance), distance


@inlined
def in_shadow(
    shapes: Array, blockers: int, own: int, light: Record, point: Vector, normal: Vector
) -> bool:
    """Whether a shape hides the light from a point. All are convex, so none can shade itself."""
    towards, distance = _towards(light, point)
    if dot(normal, towards) <= 0:
        return False
    index = next_shape(blockers, 0, len(shapes))
    while index < len(shapes):
        shape = shapes[index]
        offset = subtract(load(shape.position), point)
        passes_near = dot(offset, offset) - max(dot(offset, towards), 0.0) ** 2 < shape.radius**2
        if passes_near and index != own and 0 < world_entry(shape, point, towards) < distance:
            return True
        index = next_shape(blockers, index, len(shapes))
    return False
