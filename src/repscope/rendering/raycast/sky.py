"""The skybox. It depends only on which way the camera faces, so it is seldom drawn again."""

from repscope.rendering.raycast.camera import ray
from repscope.rendering.raycast.compiler import compiled, inlined
from repscope.rendering.raycast.vectors import Array, Record, Vector, store


@compiled
def draw_sky(camera: Record, skybox: Array, sky: Array) -> None:
    """Fill `sky`, [size, size, 3], with colours from 0 to 1."""
    last = skybox.shape[1] - 1
    for row in range(len(sky)):
        for column in range(len(sky)):
            face, across, down = _cube_point(ray(camera, float(column), float(row)))
            x = min(max((across + 1) * (last + 1) / 2 - 0.5, 0.0), last)
            y = min(max((down + 1) * (last + 1) / 2 - 0.5, 0.0), last)
            texels = skybox[face]
            colour = _blend(texels, x, y, 0), _blend(texels, x, y, 1), _blend(texels, x, y, 2)
            store(sky[row, column], colour)


@inlined
def _cube_point(direction: Vector) -> tuple[int, float, float]:
    """The face of an OpenGL cube map, whose y is the world's z, and the place on it in ±1."""
    x, y, z = direction[0], direction[2], -direction[1]
    if abs(x) >= max(abs(y), abs(z)):
        return 0 if x > 0 else 1, -z / x, -y / abs(x)
    if abs(y) >= abs(z):
        return 2 if y > 0 else 3, x / abs(y), z / y
    return 4 if z > 0 else 5, x / z, -y / abs(z)


@compiled
def _blend(texels: Array, x: float, y: float, channel: int) -> float:
    left, top = int(x), int(y)
    right, bottom = min(left + 1, len(texels) - 1), min(top + 1, len(texels) - 1)
    share = x - left
    upper = (1 - share) * texels[top, left, channel] + share * texels[top, right, channel]
    lower = (1 - share) * texels[bottom, left, channel] + share * texels[bottom, right, channel]
    return float(upper + (y - top) * (lower - upper)) / 255
