"""The user's own modules that a file imports, so that they can be hashed, copied and run as read.

A module is the user's own if it lies outside Python's library and the installed packages.
"""

import ast
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from typing import NamedTuple

import psutil

_ENTRY_POINT = re.compile(r"([\w.]+):\w+")  # as `gymnasium.register` takes one


class Module(NamedTuple):
    name: str
    path: Path
    data: bytes

    @property
    def file(self) -> Path:
        """Its path from the folder that it is imported from."""
        stem = Path(*self.name.split("."))
        return stem / "__init__.py" if self.path.name == "__init__.py" else stem.with_suffix(".py")


def is_installed(path: Path) -> bool:
    library = Path(sysconfig.get_path("stdlib")).resolve()
    return path.is_relative_to(library) or bool({"site-packages", "dist-packages"} & {*path.parts})


def local_imports(first: Module) -> tuple[Module, ...]:
    """All that a module imports of the user's own, directly or not, at its top or in a function."""
    search, waiting = [*sys.path, str(first.path.parent)], [first]
    found: dict[str, Module | None] = {"repscope": None}
    while waiting:
        for name in _named_in(waiting.pop()):
            where: Sequence[str] = search
            for depth in range(1, name.count(".") + 2):
                part = ".".join(name.split(".")[:depth])
                spec = None if part == "repscope" else _find(part, where, top=depth == 1)
                if spec is None:
                    break
                if part not in found and (spec.origin or "").endswith(".py"):
                    path = Path(str(spec.origin)).resolve()
                    found[part] = module = Module(part, path, path.read_bytes())
                    waiting.append(module)
                where = list(spec.submodule_search_locations or ())
    return tuple(sorted(each for each in found.values() if each and each.path != first.path))


def read_copies(folder: Path) -> tuple[Module, ...]:
    """The modules in a folder, as `Module.file` lays them out."""
    modules = []
    for path in folder.rglob("*.py"):
        name = ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
        modules.append(Module(name, path.resolve(), path.read_bytes()))
    return tuple(sorted(modules))


def forget_other_versions(modules: Sequence[Module]) -> None:
    """Unless all that are imported already came from these very bytes, have all imported anew."""
    imported = [each for each in modules if each.name in sys.modules]
    if not all(map(_is_current, imported)):
        for each in imported:
            del sys.modules[each.name]


@contextmanager
def importable(modules: Sequence[Module], folders: Sequence[Path]) -> Iterator[None]:
    """Inside the block, these modules come from their bytes, and the folders are searched last."""
    finder = _Finder({each.name: each for each in modules})
    added = [entry for entry in dict.fromkeys(map(str, folders)) if entry not in sys.path]
    sys.meta_path.insert(0, finder)
    sys.path += added
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.path[:] = [entry for entry in sys.path if entry not in added]


class _Loader(SourceLoader):
    def __init__(self, module: Module) -> None:
        self.module = module

    def get_filename(self, name: str | None = None) -> str:
        return str(self.module.path)

    def get_data(self, path: str) -> bytes:
        return self.module.data if path == self.get_filename() else Path(path).read_bytes()


class _Finder(MetaPathFinder):
    def __init__(self, modules: Mapping[str, Module]) -> None:
        self._modules = modules

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        module = self._modules.get(name)
        if module:
            return spec_from_file_location(name, module.path, loader=_Loader(module))
        if any(each.startswith(f"{name}.") for each in self._modules):  # no __init__.py
            return PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        return None


def _is_current(module: Module) -> bool:
    imported = sys.modules[module.name]
    loader = getattr(imported, "__loader__", None)
    if isinstance(loader, _Loader):
        return loader.module == module
    file = Path(getattr(imported, "__file__", None) or "")
    untouched = file.is_file() and file.stat().st_mtime < psutil.Process().create_time()
    return untouched and file.read_bytes() == module.data


def _find(name: str, where: Sequence[str], *, top: bool) -> ModuleSpec | None:
    if top and name in sys.stdlib_module_names:
        return None
    spec = PathFinder.find_spec(name.rpartition(".")[2], where)
    places = [] if spec is None else spec.submodule_search_locations or [spec.origin or ""]
    if spec is None or any(is_installed(Path(place).resolve()) for place in places):
        return None
    if spec.origin is None:  # a folder without __init__.py, whose own list follows sys.path
        folders = (Path(each, spec.name) for each in where)
        spec.submodule_search_locations = [str(each) for each in folders if each.is_dir()]
    return spec


def _named_in(module: Module) -> Iterator[str]:
    """The dotted names that may be modules. A file that does not parse says so when it is run."""
    package = module.name if module.path.name == "__init__.py" else module.name.rpartition(".")[0]
    yield from filter(None, [package])
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(module.data)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Constant):
                entry_point = _ENTRY_POINT.fullmatch(str(node.value))
                if entry_point:
                    yield entry_point[1]
