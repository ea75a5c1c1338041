"""A batch of pictures, one after another, on one thread."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from repscope.envs.rendering.raycast.camera import ray
from repscope.envs.rendering.raycast.compiler import compiled, entry_point, source_checksum
from repscope.envs.rendering.raycast.culling import MIRRORED, SEEN, SHADING, cull
from repscope.envs.rendering.raycast.floor import aim_floor, floor_cover, floor_depth, floor_texture
from repscope.envs.rendering.raycast.lighting import lit_colour
from repscope.envs.rendering.raycast.pixel import (
    SAMPLES,
    foreground,
    reflection,
    shaded_floor_light,
)
from repscope.envs.rendering.raycast.sky import draw_sky
from repscope.envs.rendering.raycast.vectors import (
    Array,
    Record,
    add,
    load,
    multiply,
    saturate,
    scale,
    store,
    subtract,
    unit,
)


class States(NamedTuple):
    """What differs between the pictures of a batch, which is each array's first axis."""

    positions: Array
    """[batch, geoms + sites + cameras, 3]"""
    rotations: Array
    """[batch, geoms + sites + cameras, 9]"""
    beams: Array
    """[batch, 2, lights, 3]: the lights' positions, then their directions."""
    colours: Array
    """[batch, 3], or [batch, 0] to keep the model's."""


class Workspace(NamedTuple):
    """The arrays that a thread works in, since the compiled code allocates nothing."""

    sky: Array
    sky_rotation: Array
    """The camera's, when `sky` was drawn."""
    outline: Array
    words: Array
    depths: Array
    hits: Array


def new_workspace(size: int) -> Workspace:
    """Room for pictures of this size."""
    return Workspace(
        sky=np.zeros((size, size, 3)),
        sky_rotation=np.full(9, np.nan),
        outline=np.zeros((8 + size, 3)),
        words=np.zeros((3, size, size), np.int64),
        depths=np.zeros(SAMPLES),
        hits=np.zeros(SAMPLES, np.int64),
    )


@compiled
def _place(frame: Record, positions: Array, rotations: Array) -> None:
    matrix = rotations[frame.source]
    store(frame.position, load(positions[frame.source]))
    store(frame.x_axis, (matrix[0], matrix[3], matrix[6]))
    store(frame.y_axis, (matrix[1], matrix[4], matrix[7]))
    store(frame.z_axis, (matrix[2], matrix[5], matrix[8]))


@compiled
def _pose(camera: Record, shapes: Array, lights: Array, states: States, member: int) -> None:
    """Move the camera, the shapes and the lights to where one state has them."""
    positions, rotations = states.positions[member], states.rotations[member]
    _place(camera, positions, rotations)
    for shape in shapes:
        _place(shape, positions, rotations)
        if shape.painted and states.colours.size:
            store(shape.colour, load(states.colours[member]))
    for light in lights:
        if light.source < 0:
            store(light.direction, scale(load(camera.z_axis), -1.0))
        else:
            store(light.position, load(states.beams[member, 0, light.source]))
            store(light.direction, unit(load(states.beams[member, 1, light.source])))


@compiled
def _refresh_sky(camera: Record, rotation: Array, skybox: Array, work: Workspace) -> None:
    turned = False
    for index in range(9):
        turned |= rotation[index] != work.sky_rotation[index]
        work.sky_rotation[index] = rotation[index]
    if turned:
        draw_sky(camera, skybox, work.sky)


@compiled
def _paint(
    camera: Record,
    floor: Record,
    shapes: Array,
    lights: Array,
    sums: Array,
    work: Workspace,
    pixels: Array,
    body: Array,
) -> None:
    words, eye, up = work.words, load(camera.position), load(shapes[0].z_axis)
    for row in range(len(body)):
        for column in range(len(body)):
            x, y = float(column), float(row)
            colour, is_body = load(work.sky[row, column]), False
            seen, cover = words[SEEN, row, column], floor_cover(floor, x, y)
            if cover > 0:
                shading, mirrored = words[SHADING, row, column], words[MIRRORED, row, column]
                direction, depth = ray(camera, x, y), floor_depth(floor, camera, x, y)
                point = add(eye, direction, depth)
                if shading:
                    lit = shaded_floor_light(camera, floor, shapes, lights, x, y, shading)
                else:
                    lit = lit_colour(shapes, lights, 0, point, up, direction, 0, 1.0)
                lit = multiply(lit, floor_texture(floor, sums, x, y, depth))
                if mirrored:
                    image = reflection(floor, shapes, lights, point, direction, mirrored)
                    lit = add(lit, image, 1.0)
                colour = add(colour, subtract(saturate(lit), colour), cover)
            if seen:
                colour, is_body = foreground(
                    camera, floor, shapes, lights, x, y, seen, colour, work.depths, work.hits
                )
            pixels[0, row, column] = int(255 * colour[0] + 0.5)
            pixels[1, row, column] = int(255 * colour[1] + 0.5)
            pixels[2, row, column] = int(255 * colour[2] + 0.5)
            body[row, column] = is_body


def _batch_drawer(checksum: int) -> Callable[..., int]:
    """Numba's cache watches one file, and what a function closes over: here, all the others."""

    @entry_point
    def draw_batch(
        cameras: Array,
        floors: Array,
        shapes: Array,
        lights: Array,
        sums: Array,
        skybox: Array,
        work: Workspace,
        states: States,
        pixels: Array,
        body: Array,
    ) -> int:
        camera, floor = cameras[0], floors[0]
        for member in range(len(pixels)):
            _pose(camera, shapes, lights, states, member)
            _refresh_sky(camera, states.rotations[member, camera.source], skybox, work)
            aim_floor(floor, shapes[0], camera)
            cull(camera, floor, shapes, lights, work.outline, work.words)
            _paint(camera, floor, shapes, lights, sums, work, pixels[member], body[member])
        return checksum

    return draw_batch


draw_batch = _batch_drawer(source_checksum())
"""Fill `pixels` and `body`. The first arguments are the fields of a `Scene`."""
