"""Reading and hashing the code that a user names, and remembering which code is trusted."""

import hashlib
import importlib
import importlib.util
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from repscope.errors import UserError
from repscope.user_code.imports import Module, importable, is_installed, local_imports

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
        path = module_file(where, home)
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
    where, name, _ = split_pinned(pinned)
    return f"{source_of(pinned).path if where.endswith('.py') else where}:{name}"


def trust(pinned: str, source: Source) -> None:
    """Let a pinned reference be loaded from this source."""
    if source.sha256[:_PIN_DIGITS] != split_pinned(pinned)[2]:
        raise UserError(f"{source.path} is no longer the code that was run as {pinned}.")
    _sources[pinned] = source


def source_of(pinned: str) -> Source:
    """The trusted source of a reference."""
    if pinned not in _sources:
        raise UserError(
            f'this run names the code {pinned}, and has a copy in the subfolder "code". repscope '
            "runs such a copy only if you allow it. If it is yours, or you have read it, add "
            "--trust-code (in Python, trust_code=True)."
        )
    return _sources[pinned]


def is_trusted(pinned: str) -> bool:
    """Whether a reference may be loaded."""
    return pinned in _sources


def copy_name(pinned: str) -> str:
    """The name of a run's copy of the file."""
    where, _, digest = split_pinned(pinned)
    return f"{where.removesuffix('.py')}-{digest}.py"


def split_pinned(pinned: str) -> tuple[str, str, str]:
    """The file or module, the name in it, and the hash."""
    match = _PINNED.fullmatch(pinned)
    if not match:
        raise UserError(
            f"{pinned} does not name code as FILE.py:NAME or MODULE:NAME, with its pin."
        )
    return match[1], match[2], match[3]


def module_file(module: str, home: Path) -> Path:
    """A module's file. Its packages are not imported, as they would run before being hashed."""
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
