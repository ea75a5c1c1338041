"""Checking that a stored file has the fields that it was written with, before any is used."""

from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from repscope.errors import DamagedError

T = TypeVar("T")


def validated(schema: type[T], contents: Any, file: Path) -> T:
    """The contents of a file as that type. A missing, unknown or mistyped field is damage."""
    try:
        (valid,) = _adapter(schema).validate_python([contents])  # type: ignore[arg-type]
    except ValidationError as invalid:
        first = invalid.errors()[0]
        field = ".".join(map(str, first["loc"][1:]))
        where, cause = f", at {field}" if field else "", first["msg"]
        raise DamagedError(f"{file} is damaged{where}: {cause[0].lower()}{cause[1:]}.") from None
    return valid  # type: ignore[no-any-return]


@cache
def _adapter(schema: Any) -> TypeAdapter[Any]:
    """Inside a list, since pydantic takes no configuration for a bare `TypedDict`."""
    return TypeAdapter(list[schema], config=ConfigDict(extra="forbid"))
