"""The ray caster behind the renderers' interface, with a batch shared out between threads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, final

import mujoco
import numpy as np
import torch
from numpy.typing import NDArray

from repscope.rendering.base import Frames, Renderer
from repscope.rendering.raycast.image import States, Workspace, draw_batch, new_workspace
from repscope.rendering.raycast.scene import Scene, read_scene


@final
class RayCaster(Renderer):
    """Uses as many threads as PyTorch does: Python's own, so that no second OpenMP runs."""

    name = "raycast"

    def __init__(self, model: mujoco.MjModel, size: int, camera: int = 0) -> None:
        self._scene, self._size = read_scene(model, size, camera), size
        self._workspaces: list[Workspace] = []
        self._pool = ThreadPoolExecutor(thread_name_prefix="raycast")  # starts threads on demand

    def render(
        self, datas: Sequence[mujoco.MjData], colours: NDArray[np.floating[Any]] | None = None
    ) -> Frames:
        batch, size = len(datas), self._size
        frames = Frames(
            np.empty((batch, 3, size, size), np.uint8), np.empty((batch, size, size), bool)
        )
        states = _gather(datas, colours)
        threads = min(torch.get_num_threads(), batch)
        while len(self._workspaces) < threads:
            self._workspaces.append(new_workspace(size))

        def draw(thread: int) -> None:
            part = slice(batch * thread // threads, batch * (thread + 1) // threads)
            draw_batch(
                *_to_pose(self._scene),
                self._workspaces[thread],
                States(*(array[part] for array in states)),
                frames.pixels[part],
                frames.body[part],
            )

        others = [self._pool.submit(draw, thread) for thread in range(1, threads)]
        try:
            draw(0)
        finally:
            wait(others)
        for other in others:
            other.result()
        return frames

    def close(self) -> None:
        self._pool.shutdown()


def _to_pose(scene: Scene) -> Scene:
    """A copy of the parts of a scene that drawing writes in."""
    camera, floor, shapes, lights = (
        part.view(np.uint8).copy().view(part.dtype) for part in scene[:4]
    )
    return scene._replace(camera=camera, floor=floor, shapes=shapes, lights=lights)


def _gather(datas: Sequence[mujoco.MjData], colours: NDArray[np.floating[Any]] | None) -> States:
    batch = len(datas)
    positions = [part for data in datas for part in (data.geom_xpos, data.site_xpos, data.cam_xpos)]
    rotations = [part for data in datas for part in (data.geom_xmat, data.site_xmat, data.cam_xmat)]
    return States(
        positions=np.concatenate(positions).reshape(batch, -1, 3),
        rotations=np.concatenate(rotations).reshape(batch, -1, 9),
        beams=np.array([(data.light_xpos, data.light_xdir) for data in datas]),
        colours=np.empty((batch, 0))
        if colours is None
        else np.array(colours, float, order="C").reshape(batch, 3).clip(0, 1),
    )
