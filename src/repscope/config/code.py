"""The keys that can name a user's code, and a run's copies of that code."""

import re
from contextlib import AbstractContextManager
from pathlib import Path

from repscope import user_code
from repscope.components.dotted import Keys
from repscope.config.sources import anchored
from repscope.errors import UserError
from repscope.system.files import atomic
from repscope.user_code import pins
from repscope.user_code.imports import read_copies

FOLDER = "code"
_KEYS = re.compile(r"env\.task|agent\.(encoder|class)|(actor|critic)\.objectives\.[^.]+\.class")


def references(keys: Keys) -> dict[str, str]:
    """Those of the keys that name code."""
    return {k: v for k, v in keys.items() if _KEYS.fullmatch(k) and user_code.is_reference(v)}


def pinned(keys: Keys, home: Path) -> Keys:
    """A user's keys, with the code that they name read, pinned and trusted; and whole paths."""
    code = {key: pins.pin(value, home) for key, value in references(keys).items()}
    return anchored(keys, home) | code


def keep_copies(keys: Keys, run: Path) -> dict[str, dict[str, str]]:
    """Copy the code into a run's folder, and give the entry for `run.json`."""
    return {key: keep_copy(reference, run) for key, reference in references(keys).items()}


def keep_copy(reference: str, run: Path) -> dict[str, str]:
    source, copy = pins.source_of(reference), Path(FOLDER, pins.copy_name(reference))
    imports = {copy.with_suffix("") / each.file: each.data for each in source.imports}
    for file, data in (imports | {copy: source.data}).items():
        with atomic(run / file) as stream:
            stream.write(data)
    return {"copy": copy.as_posix(), "sha256": source.sha256}


def trust_copies(keys: Keys, run: Path) -> None:
    """Let the code that a run names be loaded from its copies."""
    for reference in references(keys).values():
        trust_copy(reference, run)


def trust_copy(reference: str, run: Path) -> None:
    if user_code.is_trusted(reference):
        return
    path = run / FOLDER / pins.copy_name(reference)
    if not path.is_file():
        raise UserError(f"{path}, the run's copy of {reference}, is missing.")
    imports = read_copies(path.with_suffix(""))
    pins.trust(reference, pins.Source(path.resolve(), path.read_bytes(), imports))


def importable(keys: Keys) -> AbstractContextManager[None]:
    """A block in which the code that the keys name can import the user's modules."""
    return user_code.imports_of(references(keys).values())
