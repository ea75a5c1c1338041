"""The base of every component's settings, and the kinds of number that they hold."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from repscope.errors import UserError

_NUMBER = re.compile(r"([+-]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:e[+-]?\d{1,2})?)([kmg]?)")
_WORDING = {
    "Input should": "must",
    "a valid integer": "a whole number",
    "a valid boolean": "true or false",
    "a valid dictionary": "a table",
    "a valid array": "a list",
    "a valid ": "a ",
}
_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


class Settings(BaseModel):
    """Typed, frozen and validated. The docstring under a field is its help line.

    A field's default is the best value. A migration gives an older run the value that it ran with.
    """

    model_config = ConfigDict(
        frozen=True,
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


def explain(invalid: ValidationError, section: str = "") -> str:
    """The first thing wrong with some settings, as one sentence. `section` goes before the key."""
    detail = invalid.errors()[0]
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, UserError):
        return str(cause)
    key = section + ".".join(part for part in detail["loc"] if isinstance(part, str))
    if detail["type"] in ("missing", "too_short"):
        return f"{key} is missing or empty."
    rule = detail["msg"]
    for theirs, ours in _WORDING.items():
        rule = rule.replace(theirs, ours)
    given = detail["input"]
    quoted = isinstance(given, str) and (_NUMBER.fullmatch(given) or given in ("true", "false"))
    return f"{key} {rule}, not " + (f'the text "{given}".' if quoted else f"{show_value(given)}.")


def show_value(value: object) -> str:
    """A value as it would be typed after KEY=."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def whole_number(value: object) -> object:
    """Read `25e6`, `25_000_000` and `25M` as one integer. Leave the rest to be refused."""
    if isinstance(value, str | float):
        match = _NUMBER.fullmatch(str(value).strip().replace("_", "").lower())
        if match:
            number = Decimal(match[1]) * _SUFFIXES[match[2]]
            if number == int(number):
                return int(number)
    return value


def with_commas(names: object) -> object:
    """Read a list as its entries with commas between."""
    return ",".join(map(str, names)) if isinstance(names, list | tuple) else names


def listed(names: str) -> list[str]:
    """The names between the commas."""
    return [name.strip() for name in names.split(",") if name.strip()]


Listed = Annotated[str, BeforeValidator(with_commas)]
Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(whole_number)]
Count = Annotated[int, Field(gt=0, lt=2**63), BeforeValidator(whole_number)]
Width = Annotated[Count, Field(le=2**16)]
"""Of a layer."""
NumEnvs = Annotated[Count, Field(le=2**16)]
Few = Annotated[Count, Field(le=1024)]
"""Of frames in a stack, layers, clips or pixels of padding."""
Episodes = Annotated[Count, Field(le=1_000_000)]
Epochs = Annotated[Count, Field(le=10_000)]
TimeLimit = Annotated[Count, Field(le=100_000_000)]
"""Of an episode, in environment steps."""
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]

MOST_ROWS = 100_000
"""For the estimator, whose time grows with their square. Past this, an estimate takes hours."""
MOST_SHUFFLES = 10_000
"""Each shuffle repeats an estimate."""


def help_line(field: FieldInfo) -> str:
    """A key's docstring, on one line."""
    return " ".join((field.description or "").split())
