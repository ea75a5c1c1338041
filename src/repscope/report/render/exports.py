"""A table or a figure's data as CSV. Whatever a user named a method, it stays plain text."""

import csv
import io
import re
from typing import Any

from repscope.report.data.labels import as_text
from repscope.report.sections.cells import Cell, Table

_FORMULA_STARTS = ("=", "+", "-", "@")
_NEGATIVE_NUMBER = re.compile(r"-[\d.]+(e[-+]?\d+)?( -?[\d.]+(e[-+]?\d+)?)*")


def to_csv(table: Table, scale: str) -> str:
    """Unrounded numbers, each in a column of its own. A missing one is an empty field."""
    suffixes = [
        list(dict.fromkeys(["", *(suffix for cell in column for suffix in cell.numbers or ())]))
        for column in zip(*table.rows, strict=True)
    ]
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    names = zip(table.header, suffixes, strict=True)
    writer.writerow([*(f"{name} {each}".strip() for name, own in names for each in own), "scale"])
    for row in table.rows:
        cells = zip(row, suffixes, strict=True)
        writer.writerow([*(_field(cell, each) for cell, own in cells for each in own), scale])
    return stream.getvalue()


def rows_to_csv(rows: list[dict[str, Any]], scale: str) -> str:
    """What a figure shows, each row once."""
    stream, names = io.StringIO(), list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow([*names, "scale"])
    for values in dict.fromkeys(tuple(map(row.get, names)) for row in rows):
        writer.writerow([*(_plain(v) if isinstance(v, str) else v for v in values), scale])
    return stream.getvalue()


def _plain(text: str) -> str:
    """Text that a spreadsheet would run as a formula, behind the apostrophe that stops it."""
    formula = text.lstrip().startswith(_FORMULA_STARTS) and not _NEGATIVE_NUMBER.fullmatch(text)
    return "'" * formula + as_text(text)


def _field(cell: Cell, suffix: str) -> object:
    return _plain(cell.text) if cell.numbers is None else cell.numbers.get(suffix)
