"""A batch of images, one after another, on one thread."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from repscope.rendering.raycast.camera import ray, ray_steps
from repscope.rendering.raycast.compiler import compiled, entry_point, source_checksum
from repscope.rendering.raycast.culling import MIRRORED, SEEN, SHADING, cull
from repscope.rendering.raycast.floor import aim_floor, cover_row, mean_texel, span_row
from repscope.rendering.raycast.pixel import (
    SAMPLES,
    floor_point,
    foreground,
    light_row,
    reflection,
    shaded,
)
from repscope.rendering.raycast.sky import draw_sky
from repscope.rendering.raycast.vectors import (
    Array,
    Record,
    add,
    load,
    multiply,
    saturate,
    scale,
    store,
    subtract,
    to_local,
    unit,
)


class States(NamedTuple):
    """What differs between the images of a batch, which is each array's first axis."""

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
    covers: Array
    """Of one row of the floor, like the next two."""
    spans: Array
    lit: Array
    depths: Array
    hits: Array


def new_workspace(size: int) -> Workspace:
    """Room for images of this size."""
    return Workspace(
        sky=np.zeros((size, size, 3)),
        sky_rotation=np.full(9, np.nan),
        outline=np.zeros((8 + size, 3)),
        words=np.zeros((3, size, size), np.int64),
        covers=np.zeros(size),
        spans=np.zeros((4, size), np.uint32),
        lit=np.zeros((size, 3)),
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
def _pose(camera: Record, shapes: Array, lights: Array, states: States, env_id: int) -> None:
    """Move the camera, the shapes and the lights to where one state has them."""
    positions, rotations = states.positions[env_id], states.rotations[env_id]
    _place(camera, positions, rotations)
    across, down = ray_steps(camera)
    for shape in shapes:
        _place(shape, positions, rotations)
        store(shape.eye, to_local(shape, subtract(load(camera.position), load(shape.position))))
        for part, direction in enumerate((across, down, ray(camera, 0.0, 0.0))):
            store(shape.rays[part], to_local(shape, direction))
        if shape.painted and states.colours.size:
            store(shape.colour, load(states.colours[env_id]))
    for light in lights:
        if light.source < 0:
            store(light.direction, scale(load(camera.z_axis), -1.0))
        else:
            store(light.position, load(states.beams[env_id, 0, light.source]))
            store(light.direction, unit(load(states.beams[env_id, 1, light.source])))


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
    words, spans, depths, hits = work.words, work.spans, work.depths, work.hits
    for row in range(len(body)):
        y = float(row)
        if cover_row(floor, y, work.covers):
            span_row(floor, camera, load(floor.along_u), y, spans[0], spans[1])
            span_row(floor, camera, load(floor.along_v), y, spans[2], spans[3])
            light_row(camera, floor, shapes, lights, y, work.lit)
        for column in range(len(body)):
            x, cover, seen = float(column), work.covers[column], words[SEEN, row, column]
            colour, is_body = load(work.sky[row, column]), False
            if cover > 0:
                shading, mirrored = words[SHADING, row, column], words[MIRRORED, row, column]
                lit = load(work.lit[column])
                if shading:
                    lit = shaded(camera, floor, shapes, lights, x, y, shading, lit)
                lit = multiply(lit, mean_texel(sums, spans, column))
                if mirrored:
                    point, direction = floor_point(camera, floor, x, y)
                    image = reflection(floor, shapes, lights, point, direction, mirrored)
                    lit = add(lit, image, 1.0)
                colour = add(colour, subtract(saturate(lit), colour), cover)
            if seen:
                colour, is_body = foreground(
                    camera, floor, shapes, lights, x, y, seen, cover >= 0.5, colour, depths, hits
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
        for env_id in range(len(pixels)):
            _pose(camera, shapes, lights, states, env_id)
            _refresh_sky(camera, states.rotations[env_id, camera.source], skybox, work)
            aim_floor(floor, shapes[0], camera)
            cull(camera, floor, shapes, lights, work.outline, work.words)
            _paint(camera, floor, shapes, lights, sums, work, pixels[env_id], body[env_id])
        return checksum

    return draw_batch


draw_batch = _batch_drawer(source_checksum())
"""Fill `pixels` and `body`. The first arguments are the fields of a `Scene`."""
