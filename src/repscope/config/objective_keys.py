"""The keys `actor.objectives` and `critic.objectives`: their short form, and their defaults."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from repscope import user_code
from repscope.components.dotted import Keys, flatten
from repscope.errors import UserError
from repscope.user_code.saved_settings import to_plain

if TYPE_CHECKING:
    from repscope.objectives.interface import Objective

_LISTS = ("actor.objectives", "critic.objectives")
_KEY = re.compile(r"((?:actor|critic)\.objectives\.[^.]*)(?:\.(.+))?")


def merge(*layers: Keys) -> Keys:
    """Later layers over earlier ones. A list of objectives replaces those named below it."""
    keys: Keys = {}
    for layer in map(flatten, layers):
        for section in _LISTS:
            if layer.get(section, {}) != {}:
                listed = {f"{section}.{name}": {} for name in _names(section, layer[section])}  # type: ignore[var-annotated]
                keys = listed | {
                    key: value
                    for key, value in keys.items()
                    if not key.startswith(f"{section}.") or _owner(key) in listed
                }
        keys |= {key: value for key, value in layer.items() if key not in _LISTS}
    return keys


def tables(keys: Keys) -> dict[str, Keys]:
    """Each objective's own keys, under its key, such as `critic.objectives.mico`."""
    found: dict[str, Keys] = {}
    for key, value in keys.items():
        match = _KEY.fullmatch(key)
        if match:
            table = found.setdefault(match[1], {})
            if not re.fullmatch(r"[\w-]+", match[1].rpartition(".")[2]):
                raise UserError(f"{match[1]}: name an objective with letters, digits, - and _.")
            if match[2]:
                table[match[2]] = value
            elif value != {}:
                raise UserError(f"{key} is a table. Did you mean {key}.weight?")
    return dict(sorted(found.items()))


def loadable(keys: Keys) -> Iterator[tuple[str, type["Objective"], "Objective.Settings"]]:
    """Each objective's key, class and settings, but for code that is not trusted to run."""
    for key, table in tables(keys).items():
        from repscope.objectives.catalogue import find_objective

        reference = table.get("class")
        if not user_code.is_reference(reference) or user_code.is_trusted(str(reference)):
            yield key, *find_objective(key, table)


def with_defaults(keys: Keys) -> Keys:
    """The keys, with every setting of each objective checked and filled in."""
    for key, _, settings in loadable(keys):
        keys = keys | flatten(to_plain(settings), f"{key}.")
    return keys


def _owner(key: str) -> str:
    return ".".join(key.split(".")[:3])


def _names(section: str, listed: object) -> list[str]:
    names = listed.split(",") if isinstance(listed, str) else listed
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise UserError(f"{section} must be names, such as mico,dynamics, or none; not {listed}.")
    stripped = [name.strip(" []") for name in names]
    return [name for name in stripped if name not in ("", "none")]
