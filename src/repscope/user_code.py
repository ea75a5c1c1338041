"""Classes from users' own files, named as `losses.py:Mine` or `package.module:Mine`.

A reference is pinned when the user names it: `losses.py:Mine@1f3a…` ends in the start of the
file's SHA-256. The pin is part of the experiment, so an edited file is another experiment. Only
what was pinned in this process, or trusted from a run's copy, can be loaded.
"""

import hashlib
import importlib
import importlib.util
import re
import sys
import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from repscope.errors import UserError, unknown

_PIN_DIGITS = 12
_PINNED = re.compile(rf"([^/\\]+):([^:]+)@([0-9a-f]{{{_PIN_DIGITS}}})")


@dataclass(frozen=True)
class Source:
    """A file, as it was when it was named."""

    path: Path
    data: bytes

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


_sources: dict[str, Source] = {}


def is_reference(value: object) -> bool:
    """Whether a setting's value names code."""
    return isinstance(value, str) and ":" in value


def pin(reference: str, home: Path) -> str:
    """Read and trust the code that a user names. A relative path is sought from `home` first."""
    if _PINNED.fullmatch(reference):
        return reference
    where, _, name = reference.rpartition(":")
    if where.endswith(".py"):
        given = Path(where).expanduser()
        path = home / given if (home / given).exists() else given
        where = path.name
    else:
        path = _module_file(where, home)
    try:
        source = Source(path.resolve(), path.read_bytes())
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from error
    pinned = f"{where}:{name}@{source.sha256[:_PIN_DIGITS]}"
    if not is_trusted(pinned):
        _warn_of_local_imports(source)
    trust(pinned, source)
    return pinned


def trust(pinned: str, source: Source) -> None:
    """Let a pinned reference be loaded from this source."""
    if source.sha256[:_PIN_DIGITS] != _parts(pinned)[2]:
        raise UserError(f"{source.path} is no longer the code that was run as {pinned}.")
    _sources[pinned] = source


def source_of(pinned: str) -> Source:
    """The trusted source of a reference."""
    if pinned not in _sources:
        raise UserError(
            f"this run names the code {pinned}, and keeps a copy in its folder code. "
            "To run it, read it and add --trust-code (in Python, trust_code=True)."
        )
    return _sources[pinned]


def is_trusted(pinned: str) -> bool:
    return pinned in _sources


def copy_name(pinned: str) -> str:
    """The name of a run's copy of the file."""
    where, _, digest = _parts(pinned)
    return f"{where.removesuffix('.py')}-{digest}.py"


def load_module(pinned: str) -> tuple[ModuleType, str]:
    """The module of a trusted reference, and the name that follows its colon."""
    source, (where, name, _) = source_of(pinned), _parts(pinned)
    try:
        return _execute(source) if where.endswith(".py") else _import(where, source.sha256), name
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(source.path)]
        place = f", line {lines[-1]}," if lines else ""
        raise UserError(
            f"{where}{place} failed to load: {type(error).__name__}: {error}"
        ) from error


def load(pinned: str) -> Any:
    """The class or function that a trusted reference names."""
    module, name = load_module(pinned)
    if not hasattr(module, name):
        known = [each for each, value in vars(module).items() if callable(value)]
        raise UserError(f"{_parts(pinned)[0]}: {unknown('class', name, known)}")
    return getattr(module, name)


def _parts(pinned: str) -> tuple[str, str, str]:
    if not (match := _PINNED.fullmatch(pinned)):
        raise UserError(
            f"{pinned} does not name code as FILE.py:NAME or MODULE:NAME, with its pin."
        )
    return match[1], match[2], match[3]


def _warn_of_local_imports(source: Source) -> None:
    imports = re.findall(rb"^\s*(?:from|import)\s+\.?(\w+)", source.data, re.MULTILINE)
    for name in sorted({each.decode() for each in imports}):
        beside = source.path.with_name(name)
        if beside.with_suffix(".py").is_file() or (beside / "__init__.py").is_file():
            print(
                f"warning: {source.path.name} imports {name}, which is neither hashed nor copied. "
                "An edit there will go unnoticed.",
                file=sys.stderr,
            )


def _module_file(module: str, home: Path) -> Path:
    for folder in (home, Path()):
        _search(folder)
    importlib.invalidate_caches()
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        spec = None
    if spec is None or not spec.has_location or spec.origin is None:
        raise UserError(f"there is no module {module}. For a file, write {module}.py:NAME.")
    return Path(spec.origin)


def _search(folder: Path) -> None:
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.append(entry)


@cache
def _execute(source: Source) -> ModuleType:
    """Run the very bytes that were hashed, so that neither an edit nor a cache can come between."""
    module = ModuleType(f"{source.path.stem}_{source.sha256[:_PIN_DIGITS]}")
    module.__file__ = str(source.path)
    sys.modules[module.__name__] = module
    _search(source.path.parent)
    exec(compile(source.data, source.path, "exec"), vars(module))
    return module


_imported: dict[str, str] = {}


def _import(name: str, sha256: str) -> ModuleType:
    path = _module_file(name, Path())
    if Source(path, path.read_bytes()).sha256 != sha256:
        raise UserError(f"{path} has changed since it was named. The run's folder code has a copy.")
    if _imported.setdefault(name, sha256) != sha256:
        raise UserError(f"{path} has changed since this process imported it. Restart Python.")
    return importlib.import_module(name)
