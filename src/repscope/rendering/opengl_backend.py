"""An OpenGL context that needs no screen, whatever MuJoCo chose when it was imported."""

import os
import sys
from importlib import import_module
from typing import Any

import mujoco

from repscope.errors import UserError
from repscope.system.variables import variable_set

_MODULES = {
    "egl": "egl",
    "osmesa": "osmesa",
    "cgl": "cgl",
    "glfw": "glfw",
    "glx": "glfw",
    "wgl": "glfw",
}
"""MuJoCo's module for each value of MUJOCO_GL that names a backend."""
_DEFAULTS = {"linux": ("egl", "osmesa"), "darwin": ("cgl",)}
_working: list[str] = []
"""The first backend that worked. MuJoCo binds to one for the life of the process."""


def open_context(size: int) -> tuple[str, Any]:
    """The backend's name, and a context of it that is current in this thread."""
    asked = os.environ.get("MUJOCO_GL", "").lower().strip()
    backends = (asked,) if asked in _MODULES else _DEFAULTS.get(sys.platform, ("glfw",))
    failures = []
    for backend in tuple(_working) or backends:
        modules, platform = set(sys.modules), os.environ.get("PYOPENGL_PLATFORM")
        try:
            context = import_module(f"mujoco.{_MODULES[backend]}").GLContext(size, size)
            context.make_current()
        except Exception as error:  # PyOpenGL reports a missing library in many ways
            failures.append(f"{backend}: {type(error).__name__}: {error}")
            _forget(modules, platform)
        else:
            _working[:] = [backend]
            return backend, context
    unset = f", and unset MUJOCO_GL={asked}" if asked in _MODULES and asked != "osmesa" else ""
    raise UserError(
        f"MuJoCo's renderer found no OpenGL that works ({'; '.join(failures)}). "
        f"On Debian or Ubuntu, run: apt-get install libosmesa6{unset}. "
        "A preset with env.renderer=raycast needs none."
    )


def make_buffers(model: mujoco.MjModel, backend: str) -> mujoco.MjrContext:
    """MuJoCo's buffers in the current context.

    Unless MUJOCO_GL says otherwise, MuJoCo binds to EGL if that is loaded, even if it failed.
    """
    with variable_set("MUJOCO_GL", backend):
        return mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)


def _forget(modules: set[str], platform: str | None) -> None:
    """Undo a failed attempt, because PyOpenGL keeps the platform that it was imported with."""
    for name in set(sys.modules) - modules:
        if name.startswith(("OpenGL", "mujoco.egl", "mujoco.osmesa")):
            del sys.modules[name]
    if platform is None:
        os.environ.pop("PYOPENGL_PLATFORM", None)
