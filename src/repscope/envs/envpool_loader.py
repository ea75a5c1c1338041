"""Importing EnvPool, and its Procgen with the Qt that pip installed."""

import ctypes
import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from repscope.errors import MissingExtraError, UserError, require_extra

_SYSTEM_LIBRARIES = "apt-get install libgl1 libglib2.0-0"


def make_pool(task: str, **options: Any) -> Any:
    """A pool of any family but Procgen, which needs no Qt."""
    require_extra(task, "envpool", "envpool")
    return _envpool().make(task, env_type="gymnasium", **options)


def pool_tasks(what: str) -> list[str]:
    """The ids of all that EnvPool has."""
    require_extra(what, "envpool", "envpool")
    return list(_envpool().list_all_envs())


@cache
def _envpool() -> ModuleType:
    _load_qt()  # first, or Procgen could not be loaded later
    return importlib.import_module("envpool")


@cache
def load_envpool() -> ModuleType:
    """The `envpool` module, ready to make Procgen games, or an error that names the fix."""
    require_extra("Procgen", "procgen", "envpool")
    qt_error = _load_qt()
    try:
        importlib.import_module("envpool.procgen").ProcgenEnvSpec  # noqa: B018 (raises without Qt)
    except ImportError as error:
        if qt_error:
            fix = f"On Debian or Ubuntu, run: {_SYSTEM_LIBRARIES}"
            raise UserError(f"Procgen's Qt cannot load: {qt_error}. {fix}") from error
        if "Qt" in str(error):
            raise MissingExtraError("Procgen has no Qt, so it", "procgen") from error
        raise UserError(f"Procgen cannot load: {error}") from error
    return importlib.import_module("envpool")


def _load_qt() -> OSError | None:
    """EnvPool before 1.2.7 links to Qt 5 without bundling it, so load the PyQt5-Qt5 wheel's."""
    wheel = importlib.util.find_spec("PyQt5")
    if sys.platform != "linux" or wheel is None:
        return None
    for folder in wheel.submodule_search_locations or ():
        libraries = Path(folder, "Qt5", "lib")
        if libraries.is_dir():
            try:
                for name in ("libQt5Core.so.5", "libQt5Gui.so.5"):
                    ctypes.CDLL(str(libraries / name))
            except OSError as error:
                return error
    return None
