"""Writing a file so that a reader, or a crash, sees all of it or none."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from repscope.errors import UserError

PARTIAL = ".partial"


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose bytes replace `path` only once the block has ended and they are on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def nearest_existing(path: Path) -> Path:
    """The path itself, or the closest of its parents that exists."""
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def check_is_folder(path: Path) -> None:
    """Refuse a path that is a file, or lies under one."""
    if not (nearest := nearest_existing(path)).is_dir():
        raise UserError(f"{nearest} is a file, where a folder is needed. Choose another --out.")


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


def read_json(path: Path) -> dict[str, Any]:
    """The object in a JSON file."""
    try:
        value = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}") from error
    if not isinstance(value, dict):
        raise UserError(f"{path} is damaged: it holds no JSON object.")
    return value
