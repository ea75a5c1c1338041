"""A renderer by name. Neither one's libraries are imported until it is chosen."""

from typing import Literal

import mujoco

from repscope.rendering.base import Renderer


def make_renderer(
    kind: Literal["raycast", "opengl"], model: mujoco.MjModel, size: int, camera: int = 0
) -> Renderer:
    """A renderer of square images, `size` pixels a side, from this camera of the model."""
    if kind == "opengl":
        from repscope.rendering.opengl import OpenGLRenderer

        return OpenGLRenderer(model, size, camera)
    from repscope.rendering.raycast.renderer import RayCaster

    return RayCaster(model, size, camera)
