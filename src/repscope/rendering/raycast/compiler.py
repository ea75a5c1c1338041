"""How the ray caster's functions are compiled and cached."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"arcp", "contract", "nsz"},  # infinities and NaN keep their meaning
    "_nrt": False,  # nothing here allocates, so counting references to arrays would only cost time
    "no_cfunc_wrapper": True,
}
_INTERNAL: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}


def compiled(function: Function) -> Function:
    """A function that only other compiled functions call."""
    return cast(Function, numba.njit(**_INTERNAL)(function))


def inlined(function: Function) -> Function:
    """The same, for one that is too small, or called too often, to be worth a call."""
    return cast(Function, numba.njit(forceinline=True, **_INTERNAL)(function))


def entry_point(function: Function) -> Function:
    """A function that Python calls. It lets other threads run, and is cached on disk."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # with no folder to write in, each process compiles for itself
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def source_checksum() -> int:
    """A number that changes with any file of the ray caster."""
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
