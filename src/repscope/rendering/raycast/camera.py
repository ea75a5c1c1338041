"""Between pixels and the world. x counts columns and y rows, from the first pixel's centre."""

from repscope.rendering.raycast.compiler import inlined
from repscope.rendering.raycast.vectors import (
    Record,
    Vector,
    load,
    subtract,
    to_local,
    to_world,
)


@inlined
def ray(camera: Record, x: float, y: float) -> Vector:
    """The direction through a point of the image, so scaled that distance along it is depth."""
    pitch = 1 / camera.focal
    return to_world(camera, ((x - camera.middle) * pitch, (camera.middle - y) * pitch, -1.0))


@inlined
def ray_steps(camera: Record) -> tuple[Vector, Vector]:
    """What one column, and one row, add to `ray`."""
    pitch = 1 / camera.focal
    return to_world(camera, (pitch, 0.0, 0.0)), to_world(camera, (0.0, -pitch, 0.0))


@inlined
def project(camera: Record, point: Vector) -> Vector:
    """A point's x and y in the image, and its depth."""
    right, up, back = to_local(camera, subtract(point, load(camera.position)))
    zoom = camera.focal / -back
    return camera.middle + right * zoom, camera.middle - up * zoom, -back
