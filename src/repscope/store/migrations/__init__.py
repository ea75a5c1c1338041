"""Reading what earlier releases stored. No code outside this package knows an older format.

Each file is upgraded in memory as it is read, so opening a folder changes nothing in it. A file
takes the current format on disk when it is next written.
"""

from pathlib import Path
from typing import Literal

from repscope.components.dotted import Keys
from repscope.errors import DamagedError, UserError
from repscope.store.migrations import to_format_2
from repscope.system.files import Json

FORMAT_VERSION = 2
FIRST_VERSION = 1
"""That of a file which names none."""

Kind = Literal[
    "record",
    "config",
    "checkpoint",
    "log row",
    "evaluation",
    "information",
    "saliency",
    "intervention",
    "comparison",
    "outside",
    "study",
]
_MIGRATIONS = {2: to_format_2}
"""By the format that they lead to."""


def upgraded(kind: Kind, contents: Json, file: Path, version: object = None) -> Json:
    """A file's contents in the current format. By default, they name their own `version`."""
    if version is None:
        version = contents.get("format_version", FIRST_VERSION)
    if not isinstance(version, int) or version < FIRST_VERSION:
        raise DamagedError(f"{file} is damaged: its format_version is {version}.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{file} has format version {version}, and this repscope reads up to "
            f"{FORMAT_VERSION}. Upgrade repscope."
        )
    try:
        for newer in range(version + 1, FORMAT_VERSION + 1):
            contents = _MIGRATIONS[newer].upgrade(kind, contents, file)
    except (KeyError, TypeError, AttributeError) as error:
        raise DamagedError(f"{file} is damaged: it is not as format {version} has it.") from error
    return contents


def corrections(keys: Keys, version: int) -> list[str]:
    """How a run with these keys trains otherwise now than it did when it had that format."""
    newer = range(version + 1, FORMAT_VERSION + 1)
    return [text for each in newer for text in _MIGRATIONS[each].corrections(keys)]


def keys_as_in(version: int, keys: Keys, config_file: Path) -> Keys:
    """A run's keys as an older format had them, for checking a hash that it stored."""
    for newer in range(FORMAT_VERSION, version, -1):
        keys = _MIGRATIONS[newer].earlier_keys(keys, config_file)
    return keys
