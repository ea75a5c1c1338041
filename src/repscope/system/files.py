"""Writing a file so that a reader, or a crash, sees all of it or none."""

import glob
import json
import math
import os
import platform
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psutil
from boltons.fileutils import atomic_save

from repscope.errors import DamagedError, UserError

PARTIAL = ".partial"
_LONGEST_WRITE_SECONDS = 3600
_NODE = f"node-{zlib.crc32(platform.node().encode()):x}"  # another may be writing here too

Json = dict[str, Any]
"""An object that has been read, and not yet given its type."""


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose bytes replace `path` only once the block has ended and they are on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_leftovers(path.parent, glob.escape(path.name))
    partial = f".{path.name}.{_NODE}.{os.getpid()}{PARTIAL}"
    try:
        with atomic_save(str(path), part_file=partial, overwrite_part=True) as stream:
            yield stream
    except Exception as error:
        cause = system_error(error)
        if cause is None or cause.filename:
            raise
        raise OSError(cause.errno, cause.strerror, str(path)) from error
    finally:
        path.with_name(partial).unlink(missing_ok=True)  # which a failed flush leaves behind


def system_error(error: BaseException | None) -> OSError | None:
    """The system's error behind a library's. PyTorch's writer raises one of its own over it."""
    if error is None or (isinstance(error, OSError) and error.errno):
        return error
    return system_error(error.__context__)


def remove_leftovers(folder: Path, name: str | None = None) -> None:
    """Remove what killed processes were writing: for one name, or anywhere under the folder."""
    for file in folder.glob(f".{name}.*{PARTIAL}" if name else f"**/.*{PARTIAL}"):
        *_, node, writer = file.stem.split(".")
        with suppress(OSError):
            old = time.time() - file.stat().st_mtime > _LONGEST_WRITE_SECONDS
            alive = writer.isdecimal() and psutil.pid_exists(int(writer))
            if old or not (alive or (node.startswith("node-") and node != _NODE)):
                file.unlink()


def nearest_existing(path: Path) -> Path:
    """The path itself, or the closest of its parents that exists."""
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def check_is_folder(path: Path) -> None:
    """Refuse a path that is a file, or lies under one."""
    nearest = nearest_existing(path)
    if not nearest.is_dir():
        raise UserError(f"{nearest} is a file, where a folder is needed. Choose another --out.")


def check_writable(folder: Path) -> None:
    """Refuse a folder in which no file can be made, or which cannot itself be made."""
    check_is_folder(folder)
    nearest = nearest_existing(folder)
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise UserError(
            f"cannot write in the folder {nearest}: {error.strerror}. Choose another --out."
        ) from error


def check_image_path(path: Path) -> None:
    """Refuse a path that a PNG file cannot be written to."""
    if path.suffix.lower() != ".png" or path.is_dir():
        raise UserError(f"--out must name a .png file, not {path}.")
    check_writable(path.parent)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8, atomically."""
    with atomic(path) as stream:
        stream.write(text.encode())


def to_json(value: Any) -> str:
    """Strict JSON, which has no NaN."""
    return json.dumps(value, indent=2, allow_nan=False)


def write_json(path: Path, value: Any) -> None:
    """Write strict JSON, atomically."""
    write_text(path, to_json(value) + "\n")


def parse_json(data: bytes) -> Any:
    """Strict JSON, in which every number is finite."""
    return json.loads(data, parse_float=_finite, parse_constant=_finite)


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"it holds {text}.")
    return number


def read_json(path: Path) -> Json:
    """The object in a JSON file."""
    try:
        value = parse_json(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged: {error}") from error
    if not isinstance(value, dict):
        raise DamagedError(f"{path} is damaged: it holds no JSON object.")
    return value
