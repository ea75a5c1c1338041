"""Classes from users' own files, named as `losses.py:Mine` or `package.module:Mine`.

A reference is pinned when the user names it: `losses.py:Mine@1f3a…` ends in the start of the
SHA-256 of the file and of the user's own modules that it imports. The pin is part of the
experiment, so an edit to any of them makes another. Only what was pinned in this process, or
trusted from a run's copy, can be loaded.
"""

import hashlib
import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from repscope.errors import UserError, unknown
from repscope.local_imports import (
    Module,
    forget_other_versions,
    importable,
    is_installed,
    local_imports,
)

_PIN_DIGITS = 12
_PINNED = re.compile(rf"([^/\\]+):([^:]+)@([0-9a-f]{{{_PIN_DIGITS}}})")


@dataclass(frozen=True)
class Source:
    """A file, as it was when it was named."""

    path: Path
    data: bytes
    imports: tuple[Module, ...] = ()

    @cached_property
    def sha256(self) -> str:
        """Without imports, that of the file itself."""
        rest = (f"\0{m.name}\0{hashlib.sha256(m.data).hexdigest()}" for m in self.imports)
        return hashlib.sha256(self.data + "".join(rest).encode()).hexdigest()

    def pack(self) -> list[tuple[str, str, str]]:
        """As plain data, for another process."""
        files = Module("", self.path, self.data), *self.imports
        return [(name, str(path), data.hex()) for name, path, data in files]

    @classmethod
    def unpack(cls, files: list[tuple[str, str, str]]) -> Self:
        own, *imports = (
            Module(name, Path(path), bytes.fromhex(data)) for name, path, data in files
        )
        return cls(own.path, own.data, tuple(imports))


@dataclass
class Pins:
    """What `pin` does inside `pinning`."""

    known: dict[str, str]
    """References that are not read, but take these pins. Others are added as they are read."""
    trusting: bool = True


_sources: dict[str, Source] = {}
_pins: ContextVar[Pins | None] = ContextVar("pins", default=None)


@contextmanager
def pinning(pins: Pins) -> Iterator[None]:
    token = _pins.set(pins)
    try:
        yield
    finally:
        _pins.reset(token)


def is_reference(value: object) -> bool:
    """Whether a setting's value names code."""
    return isinstance(value, str) and ":" in value and not is_pretrained(value)


def is_pretrained(value: object) -> bool:
    """Whether it names a Hugging Face model instead. No class of a module `hf` has a slash."""
    return isinstance(value, str) and value.startswith("hf:") and "/" in value


def pin(reference: str, home: Path) -> str:
    """Read and trust the code that a user names. A relative path is sought from `home` first."""
    if _PINNED.fullmatch(reference):
        return reference
    pins = _pins.get() or Pins({})
    if reference in pins.known:
        return pins.known[reference]
    where, _, name = reference.rpartition(":")
    if where.endswith(".py"):
        given = Path(where).expanduser()
        path = home / given if (home / given).exists() else given
        where = path.name
    else:
        path = _module_file(where, home)
    try:
        own = Module("" if where.endswith(".py") else where, path.resolve(), path.read_bytes())
        with importable((), [home.resolve(), Path.cwd()] if own.name else []):
            source = Source(
                own.path, own.data, () if is_installed(own.path) else local_imports(own)
            )
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}.") from error
    pinned = f"{where}:{name}@{source.sha256[:_PIN_DIGITS]}"
    if pins.trusting:
        trust(pinned, source)
    return pins.known.setdefault(reference, pinned)


def unpinned(pinned: str) -> str:
    """How a trusted reference can be named from any folder, to read its file anew."""
    where, name, _ = _parts(pinned)
    return f"{source_of(pinned).path if where.endswith('.py') else where}:{name}"


def trust(pinned: str, source: Source) -> None:
    """Let a pinned reference be loaded from this source."""
    if source.sha256[:_PIN_DIGITS] != _parts(pinned)[2] and pinned != _without_imports(
        pinned, source
    ):
        raise UserError(f"{source.path} is no longer the code that was run as {pinned}.")
    _sources[pinned] = source


def adopt(old: str, pinned: str) -> bool:
    """Trust `old`, if it is `pinned` as repscope 0.1.0 wrote it, which did not count imports."""
    if same := is_trusted(pinned) and old == _without_imports(pinned, _sources[pinned]):
        _sources[old] = _sources[pinned]
    return same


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
        with imports_of([pinned]):
            return _execute(source) if where.endswith(".py") else _import(where, source), name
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


def imports_of(references: Iterable[str]) -> AbstractContextManager[None]:
    """A block in which trusted code can import what it was pinned with."""
    sources = [(_parts(each)[0], _sources[each]) for each in references if each in _sources]
    folders = [source.path.parent for where, source in sources if where.endswith(".py")]
    folders += [Path.cwd() for where, _ in sources if not where.endswith(".py")]
    return importable([module for _, source in sources for module in source.imports], folders)


@contextmanager
def blamed(reference: str, part: str) -> Iterator[None]:
    """Run a user's code. What it raises is shown as its own, with the line that raised it."""
    try:
        with imports_of([reference]):
            yield
    except UserError:
        raise
    except Exception as error:
        package = Path(__file__).resolve().parent
        frames = [
            (frame, Path(frame.filename).resolve())
            for frame in traceback.extract_tb(error.__traceback__)[1:]
            if frame.line
        ]
        others = [(frame, path) for frame, path in frames if not path.is_relative_to(package)]
        theirs = [frame for frame, path in others if not is_installed(path)]
        message = f"{reference} raised {type(error).__name__} in {part}: {error}"
        for frame in (theirs or [frame for frame, _ in others])[-1:]:
            message += f"\n  {frame.filename}, line {frame.lineno}: {frame.line}"
        raise UserError(message) from error


def _parts(pinned: str) -> tuple[str, str, str]:
    if not (match := _PINNED.fullmatch(pinned)):
        raise UserError(
            f"{pinned} does not name code as FILE.py:NAME or MODULE:NAME, with its pin."
        )
    return match[1], match[2], match[3]


def _without_imports(pinned: str, source: Source) -> str:
    return f"{pinned.rpartition('@')[0]}@{Source(source.path, source.data).sha256[:_PIN_DIGITS]}"


def _module_file(module: str, home: Path) -> Path:
    """Found without importing its packages, which would run before they were hashed."""
    importlib.invalidate_caches()
    top, *inner = module.split(".")
    with importable((), [home.resolve(), Path.cwd()]), suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(top)
        for folder in list(spec.submodule_search_locations or ()) if spec and inner else []:
            stem = Path(folder, *inner)
            for path in filter(Path.is_file, [stem / "__init__.py", stem.with_suffix(".py")]):
                return path
        if spec and spec.has_location and spec.origin and not inner:
            return Path(spec.origin)
    raise UserError(f"there is no module {module}. For a file, write {module}.py:NAME.")


@cache
def _execute(source: Source) -> ModuleType:
    """Run the very bytes that were hashed, so that neither an edit nor a cache can come between."""
    module = ModuleType(f"{source.path.stem}_{source.sha256[:_PIN_DIGITS]}")
    module.__file__ = str(source.path)
    sys.modules[module.__name__] = module
    forget_other_versions(source.imports)
    exec(compile(source.data, source.path, "exec"), vars(module))
    return module


@cache
def _import(name: str, source: Source) -> ModuleType:
    """The user's own module likewise. An installed one is imported as any other is."""
    try:
        path = _module_file(name, Path()).resolve()
    except UserError:  # it was found from a TOML file's folder, or is only a run's copy
        is_package = any(each.name.startswith(f"{name}.") for each in source.imports)
        path = source.path.with_name("__init__.py") if is_package else source.path
    own = [Module(name, path, source.data)]
    if is_installed(path) or name.startswith("repscope."):
        if path.read_bytes() != source.data:
            raise UserError(f"{path} has changed since it was named. The run's folder has a copy.")
        return importlib.import_module(name)
    forget_other_versions([*own, *source.imports])
    with importable(own, []):
        return importlib.import_module(name)
