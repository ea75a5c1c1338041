"""Settings as flat tables of dotted keys, and as the nested tables of TOML."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, cast

from repscope.errors import UserError

Keys = dict[str, Any]
"""Values by dotted key, such as {"actor.learning_rate": 1e-3}."""
MOST_DEPTH = 32
_LONGEST_KEY = 1000
_MOST_DIGITS = 300
_TOO_LARGE = 10**_MOST_DIGITS
_MOST_VALUES = 1_000_000
_INSIDE_AN_ARGUMENT = re.compile(r"\benv\.(test_)?kwargs\.[^.]+\.")


def flatten(table: Mapping[str, Any], prefix: str = "") -> Keys:
    """Nested tables as dotted keys. An empty table stays, as it may name an objective."""
    keys: Keys = {}
    for name, value in table.items():
        key = f"{prefix}{name}"
        _check_key(key)
        if _INSIDE_AN_ARGUMENT.search(prefix) and (not isinstance(name, str) or "." in name):
            raise UserError(
                f"{prefix[:-1]} has the entry {name!r}, which the environment would not get as it "
                "is. Name each entry with text that has no dot, or build the table in a factory."
            )
        if isinstance(value, Mapping) and value:
            keys |= flatten(value, f"{key}.")
        else:
            keys[key] = value
    return keys


def nest(keys: Keys) -> dict[str, Any]:
    """Dotted keys as nested tables."""
    root: dict[str, Any] = {}
    for key, value in keys.items():
        _check_key(key)
        table, path = root, key.split(".")
        for section in path if value == {} else path[:-1]:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise UserError(f"{key} treats {section} as a table, but it also has a value.")
        if value != {}:
            table[path[-1]] = value
    return root


def check_size(value: object, where: object) -> None:
    """Refuse a value that is too deep, too long or too large a number to be read or printed."""
    level, count = [value], 0
    for _ in range(MOST_DEPTH + 1):
        inside: list[object] = []
        for each in level:
            if isinstance(each, int) and abs(each) >= _TOO_LARGE:
                raise too_many_digits(where)
            parts = each.values() if isinstance(each, Mapping) else each
            if isinstance(each, Mapping | list | tuple | range):
                inside += islice(cast(Iterable[object], parts), _MOST_VALUES + 1)
            if count + len(inside) > _MOST_VALUES:
                raise UserError(f"{where} holds more than {_MOST_VALUES:,} values.")
        level, count = inside, count + len(inside)
    if level:
        raise too_deep(where)


def _check_key(key: str) -> None:
    if key.count(".") >= MOST_DEPTH:
        raise too_deep(f"the key {key[:40]}…")
    if len(key) > _LONGEST_KEY:
        raise UserError(f"the key {key[:40]}… is longer than {_LONGEST_KEY:,} characters.")


def too_many_digits(where: object) -> UserError:
    return UserError(f"{where} has a number of more than {_MOST_DIGITS} digits.")


def too_deep(where: object) -> UserError:
    return UserError(f"{where} nests tables or lists more than {MOST_DEPTH} deep.")
