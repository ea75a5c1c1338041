"""Results by their settings. The latest has the plain name, and earlier ones are kept."""

from contextlib import suppress
from pathlib import Path

from repscope.config.schema import EXTRAS
from repscope.errors import UserError
from repscope.files import Json, read_json, write_json
from repscope.seeding import derive_seed

_FOLDER = "results"


def settings_id(result: Json) -> str:
    """The same for two results just if their settings give the same numbers."""
    settings = sorted((k, v) for k, v in result.get("settings", {}).items() if k not in EXTRAS)
    return f"{derive_seed(0, str(settings)):016x}"[-8:]


def save_latest(path: Path, result: Json) -> None:
    """Write a result, and keep the one before it if that has other settings."""
    with suppress(FileNotFoundError, UserError):
        if settings_id(earlier := read_json(path)) != settings_id(result):
            write_json(_kept_file(path, earlier), earlier)
    write_json(path, result)
    _kept_file(path, result).unlink(missing_ok=True)


def displaced(path: Path) -> list[Json]:
    """The results that were once at a path, newest first."""
    files, results = path.parent.glob(f"{_FOLDER}/{path.stem}-*.json"), []
    for file in sorted(files, key=lambda each: -each.stat().st_mtime_ns):
        with suppress(UserError):  # a damaged one is computed again, when it is asked for
            results.append(read_json(file))
    return results


def _kept_file(path: Path, result: Json) -> Path:
    return path.parent / _FOLDER / f"{path.stem}-{settings_id(result)}.json"
