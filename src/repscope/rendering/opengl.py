"""MuJoCo's own renderer: slow without a GPU, but it draws everything."""

import copy
import weakref
from collections.abc import Sequence
from typing import Any, final

import mujoco
import numpy as np
from numpy.typing import NDArray

from repscope.rendering.base import COLOURED_MATERIAL, Frames, Renderer, moving_geoms
from repscope.rendering.opengl_backend import make_buffers, open_context

_SPARE_SHAPES = 1000  # room in the scene for tendons and the like
_FLAT_COLOURS = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]


@final
class OpenGLRenderer(Renderer):
    """Draws each image twice: once in colour, and once as the geoms' numbers, for the mask."""

    def __init__(self, model: mujoco.MjModel, size: int, camera: int = 0) -> None:
        self._model, self._size = copy.copy(model), size
        self._model.vis.global_.offwidth = self._model.vis.global_.offheight = size
        self._moving = moving_geoms(model)
        self._material = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_MATERIAL, COLOURED_MATERIAL)
        self._stock_colours = model.mat_rgba.copy()
        self._scene = mujoco.MjvScene(self._model, model.ngeom + model.nsite + _SPARE_SHAPES)
        self._viewport = mujoco.MjrRect(0, 0, size, size)
        self._camera = mujoco.MjvCamera()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera
        self._everything, self._geoms_only = mujoco.MjvOption(), mujoco.MjvOption()
        self._everything.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        self._geoms_only.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        self._geoms_only.sitegroup[:] = self._geoms_only.tendongroup[:] = 0

        backend, self._context = open_context(size)
        self.name = f"opengl ({backend}, mujoco {mujoco.__version__})"
        self._buffers = make_buffers(self._model, backend)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._buffers)
        self._release = weakref.finalize(self, _release, self._context, self._buffers)

    def render(
        self, datas: Sequence[mujoco.MjData], colours: NDArray[np.floating[Any]] | None = None
    ) -> Frames:
        return Frames(self.pixels(datas, colours), np.array([self._body(data) for data in datas]))

    def pixels(
        self, datas: Sequence[mujoco.MjData], colours: NDArray[np.floating[Any]] | None = None
    ) -> NDArray[np.uint8]:
        """The images without their masks."""
        pixels = np.empty((len(datas), 3, self._size, self._size), np.uint8)
        self._model.mat_rgba[:] = self._stock_colours
        for env_id, data in enumerate(datas):
            if colours is not None and self._material >= 0:
                self._model.mat_rgba[self._material, :3] = colours[env_id]
            pixels[env_id] = self._draw(data, self._everything, flat=False).transpose(2, 0, 1)
        return pixels

    def close(self) -> None:
        self._release()

    def _body(self, data: mujoco.MjData) -> NDArray[np.bool_]:
        numbers = self._draw(data, self._geoms_only, flat=True) @ np.array([1, 2**8, 2**16])
        moving = [
            shape.segid + 1
            for shape in self._scene.geoms[: self._scene.ngeom]
            if shape.objtype == mujoco.mjtObj.mjOBJ_GEOM and self._moving[shape.objid]
        ]
        return np.isin(numbers, moving)

    def _draw(
        self, data: mujoco.MjData, options: mujoco.MjvOption, flat: bool
    ) -> NDArray[np.uint8]:
        """[size, size, 3], from the top row down."""
        if not self._release.alive:
            raise RuntimeError("the renderer is closed.")
        self._context.make_current()
        mujoco.mjv_updateScene(
            self._model, data, options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        self._scene.flags[_FLAT_COLOURS] = flat
        mujoco.mjr_render(self._viewport, self._scene, self._buffers)
        image = np.empty((self._size, self._size, 3), np.uint8)
        mujoco.mjr_readPixels(image, None, self._viewport, self._buffers)
        return image[::-1]


def _release(context: Any, buffers: mujoco.MjrContext) -> None:
    """Free the buffers in their own context: in another, they would take its textures along."""
    context.make_current()
    buffers.free()
    context.free()
