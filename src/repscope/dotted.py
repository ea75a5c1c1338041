"""Settings as flat tables of dotted keys, and as the nested tables of TOML."""

from collections.abc import Mapping, ValuesView
from typing import Any

from repscope.errors import UserError

Keys = dict[str, Any]
"""Values by dotted key, such as {"actor.learning_rate": 1e-3}."""
MOST_DEPTH = 32


def flatten(table: Mapping[str, Any], prefix: str = "") -> Keys:
    """Nested tables as dotted keys. An empty table stays, as it may name an objective."""
    keys: Keys = {}
    for name, value in table.items():
        if isinstance(value, Mapping) and value:
            keys |= flatten(value, f"{prefix}{name}.")
        else:
            keys[f"{prefix}{name}"] = value
    return keys


def nest(keys: Keys) -> dict[str, Any]:
    """Dotted keys as nested tables."""
    root: dict[str, Any] = {}
    for key, value in keys.items():
        table, path = root, key.split(".")
        if len(path) > MOST_DEPTH:
            raise too_deep(f"the key {key[:40]}…")
        for section in path if value == {} else path[:-1]:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise UserError(f"{key} treats {section} as a table, but it also has a value.")
        if value != {}:
            table[path[-1]] = value
    return root


def check_depth(value: object, where: object) -> None:
    """Refuse tables and lists nested so deep that reading them would overflow the stack."""
    level = [value]
    for _ in range(MOST_DEPTH + 1):
        inside = (each.values() if isinstance(each, Mapping) else each for each in level)
        level = [
            part for each in inside if isinstance(each, list | tuple | ValuesView) for part in each
        ]
    if level:
        raise too_deep(where)


def too_deep(where: object) -> UserError:
    return UserError(f"{where} nests tables or lists more than {MOST_DEPTH} deep.")
