"""Settings as users write them, in TOML or as KEY=VALUE, and as flat tables of dotted keys."""

import codecs
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from repscope.config import code
from repscope.dotted import Keys, check_depth, flatten, too_deep
from repscope.errors import UserError
from repscope.settings import listed

Override = str | Mapping[str, Any]
"""One KEY=VALUE, or a table whose keys may be dotted or nested."""


def read_overrides(overrides: Iterable[Override]) -> Keys:
    """Overrides as one table. Of two for the same key, the later holds."""
    keys: Keys = {}
    for override in overrides:
        if isinstance(override, Mapping):
            check_depth(override, "an override")
            keys |= plain(override)
            continue
        key, equals, text = (part.strip() for part in override.partition("="))
        if not (key and equals and text):
            raise UserError(f"expected KEY=VALUE, such as seed=1, but got '{override}'.")
        keys |= flatten({key: _read_value(text)})
    return code.pinned(keys, Path())


def plain(table: Mapping[str, Any]) -> Keys:
    """A table from Python as dotted keys, with NumPy's numbers and paths as TOML has them."""

    def convert(value: Any) -> Any:
        if isinstance(value, list | range):
            return [convert(each) for each in value]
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
        values = _read_value(text)
        sweeps[key] = (
            values if isinstance(values, list) else [*map(_read_value, listed(text.strip("[]")))]
        )
    return sweeps


def read_toml(path: Path) -> Keys:
    """A TOML file, as any editor saves it."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from error
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}, is not UTF-8. Save the file as UTF-8.") from error
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        return _parsed(text, path)
    except tomllib.TOMLDecodeError as error:
        last_line = f"at its end, line {len(text.rstrip().splitlines())}"
        reason = str(error).replace("at end of document", last_line)
        if at := re.search(r"line (\d+), column (\d+)", reason):
            found = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]
            if not found.isascii():  # as pasted from a web page, and hard to see
                reason += f", where it has a {unicodedata.name(found, 'strange character').lower()}"
        raise UserError(f"{path} is not valid TOML: {reason}.") from error


def _parsed(text: str, where: object) -> Keys:
    try:
        check_depth(table := tomllib.loads(text), where)
    except RecursionError:
        raise too_deep(where) from None
    return table


def _read_value(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(tomllib.TOMLDecodeError):
        return _parsed(f"value = {text}", f"the value {text[:20]}…")["value"]
    with suppress(ValueError):
        return float(text)
    return text
