"""OpenGL for Gymnasium's MuJoCo tasks.

Each has a context of its own, but draws in whichever is current. After another is closed there is
none, and it draws black without an error.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from repscope.variables import variable_set

T = TypeVar("T")

_in_use: list[Any] = []


def with_context(env: Any, call: Callable[[], T]) -> T:
    """Make a call that may draw, in the environment's own context."""
    if (viewer := _viewer(env)) is not None:
        _in_use.append(viewer)
        try:
            viewer.make_context_current()
            return call()
        finally:
            _in_use.pop()
    if hasattr(getattr(env, "unwrapped", None), "mujoco_renderer") and env.render_mode:
        with _headless():
            return call()
    return call()


def make_with_backend(make: Callable[[], T]) -> T:
    """Make an environment, which a wrapper may have draw before it is known to be MuJoCo's."""
    try:
        return make()
    except Exception as error:
        if type(error).__module__ != "mujoco" or "MUJOCO_GL" in os.environ:
            raise
    with _headless():
        return make()


def close(env: Any) -> None:
    """Close an environment. Left to the collector, its buffers would take another's along."""
    if (viewer := _viewer(env)) is not None:
        viewer.make_context_current()
        viewer.con.free()
    env.close()
    if _in_use:  # the collector may close one in the middle of another's frame
        _in_use[-1].make_context_current()


def _viewer(env: Any) -> Any:
    renderer = getattr(getattr(env, "unwrapped", None), "mujoco_renderer", None)
    return getattr(renderer, "viewer", None)


def _headless() -> AbstractContextManager[None]:
    """Gymnasium would try GLFW first, which without a screen fails too late to fall back."""
    from repscope.envs.rendering.opengl_backend import open_context

    backend, context = open_context(1)
    context.free()
    return variable_set("MUJOCO_GL", backend if backend in ("egl", "osmesa") else "glfw")
