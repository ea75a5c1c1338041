"""Settings as users write them, in TOML or as KEY=VALUE, and as flat tables of dotted keys."""

import ast
import json
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, time
from pathlib import Path
from typing import Any

from repscope.components.dotted import (
    MOST_DEPTH,
    Keys,
    check_size,
    flatten,
    too_deep,
    too_many_digits,
)
from repscope.config import code
from repscope.envs.arguments import is_argument, to_saved
from repscope.errors import UserError

Override = str | Mapping[str, Any]
"""One KEY=VALUE, or a table whose keys may be dotted or nested."""

_LARGEST_FILE = 2**20
_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+(?:[\w-]++|{_QUOTED})[ \t]*+){{{2 * MOST_DEPTH}}}")
"""A key of very many parts. tomllib's time and memory grow with the square of their number."""
_PUNCTUATION = re.compile(rf"{_QUOTED}|[\[\](){{}},]")


def read_overrides(overrides: Iterable[Override]) -> Keys:
    """Overrides as one table. Of two for the same key, the later holds."""
    keys: Keys = {}
    for override in overrides:
        if isinstance(override, Mapping):
            keys |= plain(override)
            continue
        key, equals, text = (part.strip() for part in override.partition("="))
        if not (key and equals and text):
            raise UserError(f"expected KEY=VALUE, such as seed=1, but got '{override}'.")
        keys |= flatten({key: _read_value(key, text)})
    keys |= {key: to_saved(value) for key, value in keys.items() if is_argument(key)}
    return code.pinned(keys, Path())


def plain(table: Mapping[str, Any]) -> Keys:
    """A table from Python as dotted keys, with NumPy's numbers and paths as TOML has them."""
    check_size(table, "a setting")

    def convert(value: Any) -> Any:
        if isinstance(value, list | range):
            return [convert(each) for each in value]
        if isinstance(value, tuple):
            return tuple(convert(each) for each in value)
        return str(value) if isinstance(value, Path) else getattr(value, "tolist", lambda: value)()

    return {key: convert(value) for key, value in flatten(table).items()}


def read_sweeps(texts: Iterable[str]) -> Keys:
    """Each KEY=A,B,… as a key with its list of values."""
    sweeps = {}
    for each in texts:
        key, _, text = (part.strip() for part in each.partition("="))
        if not (key and text):
            raise UserError(
                f"expected --sweep KEY=A,B,…, such as agent.discount=0.9,0.99, not '{each}'."
            )
        values = _split_at_commas(text)
        if len(values) == 1 and text.startswith("[") and text.endswith("]"):
            values = _split_at_commas(text[1:-1])
        sweeps[key] = [_read_value(key.rpartition(":")[2], value) for value in values]
    return sweeps


def read_toml(path: Path) -> Keys:
    """A TOML file, as any editor saves it."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8. Save the file as UTF-8.") from error
    if len(text) > _LARGEST_FILE:
        raise UserError(f"{path} is larger than 1 MB, which is too much for a file of settings.")
    try:
        return _parsed(text, path)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.{_pasted(text)}") from error


def _pasted(text: str) -> str:
    """Name a character that a web page or a word processor put in the place of TOML's own."""
    found = re.search("[\u00a0\u2018\u2019\u201c\u201d]", text)
    return f" It holds a {unicodedata.name(found[0]).lower()}." if found else ""


def _parsed(text: str, where: object) -> Keys:
    if _DEEP_KEY.search(text):
        raise too_deep(where)
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep(where) from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:  # Python's own limit on the digits of an integer
        raise too_many_digits(where) from None
    check_size(table, where)
    return table


def _split_at_commas(text: str) -> list[str]:
    """The parts between the commas that are outside all brackets and quotes."""
    parts, start, depth = [], 0, 0
    for mark in _PUNCTUATION.finditer(text):
        if mark[0] in ("[", "(", "{"):
            depth += 1
        elif mark[0] in ("]", ")", "}"):
            depth -= 1
        elif mark[0] == "," and depth == 0:
            parts.append(text[start : mark.start()])
            start = mark.end()
    parts.append(text[start:])
    return [part.strip() for part in parts if part.strip()]


def _read_value(key: str, text: str) -> Any:
    """What follows KEY=: a value of TOML, a number, or else the text itself."""
    where = f"the value of {key[:60]}"
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(tomllib.TOMLDecodeError):
        # Inside brackets, a # cannot drop the rest of the text as a comment.
        values = _parsed(f"values = [{text}]", where)["values"]
        if len(values) == 1 and not isinstance(values[0], date | time):
            return values[0]
    if is_argument(key) or key in ("env.kwargs", "env.test_kwargs"):
        if text in ("None", "null"):
            return None
        if text.startswith(("[", "(", "{")):
            return _read_python_or_json(text, where)
        if text.isdecimal():  # such as 007, which is a name
            return text
    with suppress(ValueError):
        return float(text)
    return text


def _read_python_or_json(text: str, where: str) -> Any:
    for read in (ast.literal_eval, json.loads):
        try:
            value = read(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        check_size(value, where)
        return value
    raise UserError(
        f"cannot read {where} as a list or a table. Put each word in it in quotes. "
        "If it is meant as text, put all of it in quotes."
    )
