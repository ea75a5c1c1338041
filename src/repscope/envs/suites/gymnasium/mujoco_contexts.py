"""OpenGL for Gymnasium's MuJoCo tasks.

Each has a context of its own, but draws in whichever is current. After another is closed there is
none, and it draws black without an error.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any, TypeVar
from unittest.mock import patch

from repscope.system.variables import variable_set

T = TypeVar("T")

_in_use: list[Any] = []


def with_context(env: Any, call: Callable[[], T]) -> T:
    """Make a call that may draw, in the environment's own context."""
    viewer = _viewer(env)
    if viewer is not None:
        _in_use.append(viewer)
        try:
            viewer.make_context_current()
            return call()
        finally:
            _in_use.pop()
    with choosing_backend() if _renderer(env) and env.render_mode else nullcontext():
        return call()


@contextmanager
def choosing_backend() -> Iterator[None]:
    """Give any viewer made in the block, even by a wrapper's constructor, an OpenGL that works.

    Gymnasium would try GLFW first. Without a screen that fails too late to fall back. MuJoCo's
    notices about the stock models are kept quiet meanwhile.
    """
    if not all(map(find_spec, ("mujoco", "imageio"))):
        yield
        return
    from gymnasium.envs.mujoco.mujoco_rendering import OffScreenViewer

    from repscope.envs.mujoco_notices import without_deprecation_notices
    from repscope.rendering.opengl_backend import open_context

    def start(*arguments: Any, **options: Any) -> None:
        backend, context = open_context(1)
        context.free()
        with variable_set("MUJOCO_GL", backend if backend in ("egl", "osmesa") else "glfw"):
            original(*arguments, **options)

    original = OffScreenViewer.__init__
    with patch.object(OffScreenViewer, "__init__", start), without_deprecation_notices():
        yield


def close(env: Any) -> None:
    """Close an environment. Left to the collector, its buffers would take another's along."""
    viewer = _viewer(env)
    if viewer is not None:
        viewer.make_context_current()
        viewer.con.free()
    env.close()
    if _in_use:  # the collector may close one in the middle of another's frame
        _in_use[-1].make_context_current()


def _renderer(env: Any) -> Any:
    return getattr(env.unwrapped, "mujoco_renderer", None)


def _viewer(env: Any) -> Any:
    return getattr(_renderer(env), "viewer", None)
