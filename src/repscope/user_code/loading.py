"""Importing trusted code, checking that it is what a key asks for, and reporting its errors."""

import importlib
import inspect
import traceback
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from repscope.errors import UserError, unknown
from repscope.user_code.imports import Module, forget_other_versions, importable, is_installed
from repscope.user_code.pins import (
    Source,
    copy_name,
    is_reference,
    is_trusted,
    module_file,
    source_of,
    split_pinned,
)

T = TypeVar("T")


def load_subclass(key: str, reference: str, base: type[T]) -> type[T]:
    """The class that a key names, after checking that it implements `base`."""
    if not is_reference(reference):
        raise UserError(f"{key} must be FILE.py:NAME or MODULE:NAME, not {reference}.")
    kind: Any = load(reference)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise UserError(f"{reference} must be a subclass of repscope.{base.__name__}.")
    if not issubclass(kind.Settings, base.Settings):  # type: ignore[attr-defined]
        raise UserError(f"{reference}'s Settings must extend repscope.{base.__name__}.Settings.")
    if inspect.isabstract(kind):
        missing = min(kind.__abstractmethods__)  # type: ignore[attr-defined]
        raise UserError(f"{reference} needs a method {missing}.")
    return kind


def load(pinned: str) -> Any:
    """The class or function that a trusted reference names."""
    module, name = load_module(pinned)
    if not hasattr(module, name):
        known = [each for each, value in vars(module).items() if callable(value)]
        raise UserError(f"{split_pinned(pinned)[0]}: {unknown('class', name, known)}")
    return getattr(module, name)


def load_module(pinned: str) -> tuple[ModuleType, str]:
    """The module of a trusted reference, and the name that follows its colon."""
    source, (where, name, _) = source_of(pinned), split_pinned(pinned)
    if where.endswith(".py"):  # its pin is in its name, so two versions of a file can be loaded
        where = copy_name(pinned).removesuffix(".py").replace("-", "_").replace(".", "_")
    with blamed(pinned, "loading"):
        return _import(where, source), name


def imports_of(references: Iterable[str]) -> AbstractContextManager[None]:
    """A block in which trusted code can import what it was pinned with."""
    modules: list[Module] = []
    folders = []
    for reference in filter(is_trusted, references):
        source, is_file = source_of(reference), split_pinned(reference)[0].endswith(".py")
        modules += source.imports
        folders.append(source.path.parent if is_file else Path.cwd())
    return importable(modules, folders)


@contextmanager
def blamed(reference: str, part: str) -> Iterator[None]:
    """Run a user's code. What it raises is shown as its own, with the line that raised it."""
    try:
        with imports_of([reference]):
            yield
    except UserError:
        raise
    except Exception as error:
        package = Path(__file__).resolve().parents[1]
        frames = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if frame.line]
        outside = [f for f in frames if not Path(f.filename).resolve().is_relative_to(package)]
        theirs = [f for f in outside if not is_installed(Path(f.filename).resolve())]
        message = f"{reference} raised {type(error).__name__} in {part}: {error}"
        for frame in (theirs or outside)[-1:]:
            message += f"\n  {frame.filename}, line {frame.lineno}: {frame.line}"
        raise UserError(message) from error


@cache
def _import(name: str, source: Source) -> ModuleType:
    """Run the very bytes that were hashed, so that neither an edit nor a cache can come between.

    An installed module is imported as any other is.
    """
    try:
        path = module_file(name, Path()).resolve()
    except UserError:  # it is a file, was found from a TOML file's folder, or is a run's copy
        is_package = any(each.name.startswith(f"{name}.") for each in source.imports)
        path = source.path.with_name("__init__.py") if is_package else source.path
    else:
        if is_installed(path) or name.startswith("repscope."):
            if path.read_bytes() != source.data:
                raise UserError(f"{path} has changed since it was named. The run has a copy.")
            return importlib.import_module(name)
    own = [Module(name, path, source.data)]
    forget_other_versions([*own, *source.imports])
    with importable(own, []):
        return importlib.import_module(name)
