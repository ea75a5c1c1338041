"""The arguments of a user's environment, to and from the plain values that TOML holds.

TOML has no None and no tuple. So None is saved as the text `<None>`, and a tuple as a list that
begins with the text `<tuple>`.
"""

from typing import Any

_NONE, _TUPLE = "<None>", "<tuple>"


def is_argument(key: str) -> bool:
    """Whether a dotted key is an argument of the environment, or lies inside one."""
    return key.startswith(("env.kwargs.", "env.test_kwargs."))


def to_saved(value: Any) -> Any:
    """A value as `config.toml` holds it."""
    if isinstance(value, dict):
        return {name: to_saved(each) for name, each in value.items()}
    if isinstance(value, list):
        return [to_saved(each) for each in value]
    if isinstance(value, tuple):
        return [_TUPLE, *map(to_saved, value)]
    return _NONE if value is None else value


def from_saved(value: Any) -> Any:
    """A value as the environment gets it."""
    if isinstance(value, dict):
        return {name: from_saved(each) for name, each in value.items()}
    if isinstance(value, list):
        entries = [from_saved(each) for each in value]
        return tuple(entries[1:]) if entries[:1] == [_TUPLE] else entries
    return None if value == _NONE else value


def with_changes(table: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A table with some entries replaced. A table inside it keeps those that are not named."""
    changed = table | changes
    for name, change in changes.items():
        if isinstance(change, dict) and isinstance(table.get(name), dict):
            changed[name] = with_changes(table[name], change)
    return changed
