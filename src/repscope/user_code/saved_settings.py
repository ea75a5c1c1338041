"""The settings of a user's class, to and from the plain values that TOML holds.

They pass through JSON, in which pydantic takes a list for a tuple and text for an enum or a path.
"""

import ast
import json
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from repscope.components.dotted import Keys
from repscope.components.settings import Settings, explain
from repscope.errors import UserError, unknown

S = TypeVar("S", bound=Settings)

_NONE = "null"
"""TOML has no None."""


def to_plain(settings: Settings) -> Keys:
    """Every field's value, as `config.toml` holds it."""
    return {name: _plain(name, getattr(settings, name)) for name in type(settings).model_fields}


def from_plain(kind: type[S], values: Keys, section: str) -> S:
    """The settings with these values, whose keys lie under `section`.

    Each value is taken in the first of its readings that is valid.
    """
    for name in values.keys() - kind.model_fields.keys():
        raise unknown("key", f"{section}.{name}", [f"{section}.{k}" for k in kind.model_fields])
    readings = {
        name: _readings(_plain(name, value))
        for name, value in values.items()
        if not _is_default(kind, name, _plain(name, value))
    }
    while True:
        try:
            return kind.model_validate_json(json.dumps({k: v[0] for k, v in readings.items()}))
        except ValidationError as invalid:
            wrong = {error["loc"][0] for error in invalid.errors() if error["loc"]}
            retried = [k for k, v in readings.items() if k in wrong and len(v) > 1]
            if not retried:
                raise UserError(explain(invalid, f"{section}.")) from None
            for name in retried:
                del readings[name][0]


def _is_default(kind: type[Settings], name: str, plain: object) -> bool:
    """A default is taken as its author wrote it, even if it is infinite or not of its type."""
    field = kind.model_fields[name]
    return not field.is_required() and repr(plain) == repr(
        _plain(name, field.get_default(call_default_factory=True))
    )


def _readings(value: Any) -> list[Any]:
    """On a command line, people also type `none`, `8,8` and `(8, 8)`."""
    typed = []
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            literal = None if value.lower() == "none" else ast.literal_eval(value)
            typed = [literal] if literal is None or isinstance(literal, tuple) else []
    return [_replaced(value, _NONE, None), *typed, value]


def _plain(name: str, value: Any) -> Any:
    try:
        ordered = sorted(value) if isinstance(value, set | frozenset) else value
        return _replaced(to_jsonable_python(ordered), None, _NONE)
    except ValueError as error:
        raise UserError(f"the setting {name} cannot be saved: {error}") from None


def _replaced(value: Any, old: object, new: object) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(each, old, new) for key, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, old, new) for each in value]
    return new if value == old else value
