"""Arithmetic on tuples of three numbers, which compiled code keeps in registers."""

import math
from typing import Any

from numpy.typing import NDArray

from repscope.rendering.raycast.compiler import inlined

Vector = tuple[float, float, float]
Array = NDArray[Any]
Record = Any
"""One element of an array whose type is in `records.py`."""
ZERO = (0.0, 0.0, 0.0)


@inlined
def load(array: Array) -> Vector:
    return array[0], array[1], array[2]


@inlined
def store(array: Array, a: Vector) -> None:
    array[0], array[1], array[2] = a


@inlined
def add(a: Vector, b: Vector, times: float) -> Vector:
    """a + times · b"""
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@inlined
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def scale(a: Vector, times: float) -> Vector:
    return times * a[0], times * a[1], times * a[2]


@inlined
def multiply(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def divide(a: Vector, b: Vector) -> Vector:
    return a[0] / b[0], a[1] / b[1], a[2] / b[2]


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def unit(a: Vector) -> Vector:
    return scale(a, 1 / math.sqrt(dot(a, a) + 1e-300))


@inlined
def saturate(colour: Vector) -> Vector:
    return min(colour[0], 1.0), min(colour[1], 1.0), min(colour[2], 1.0)


@inlined
def to_local(frame: Record, a: Vector) -> Vector:
    """A direction of the world, along the axes of a shape or a camera."""
    return dot(load(frame.x_axis), a), dot(load(frame.y_axis), a), dot(load(frame.z_axis), a)


@inlined
def to_world(frame: Record, a: Vector) -> Vector:
    """The inverse of `to_local`."""
    in_plane = add(scale(load(frame.x_axis), a[0]), load(frame.y_axis), a[1])
    return add(in_plane, load(frame.z_axis), a[2])
