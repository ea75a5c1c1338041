"""The files beside the page: PDF, CSV and LaTeX. Whatever a user named a method, it stays text."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import pandas as pd

from repscope.report.data.labels import as_text
from repscope.report.render.latex import figure_latex, table_latex
from repscope.report.render.pdf import to_pdf
from repscope.report.sections.cells import Table
from repscope.report.sections.outline import Part
from repscope.system.files import atomic

_FORMULA_STARTS = ("=", "+", "-", "@")
_NEGATIVE_NUMBER = re.compile(r"-[\d.]+(e[-+]?\d+)?( -?[\d.]+(e[-+]?\d+)?)*")


def write_exports(folder: Path, parts: list[Part], scale: str, width: float) -> None:
    """Each file states the scale, as it will be seen apart from the page.

    What an earlier report left under the name of a part that is now empty is removed.
    """
    stamp = "smoke scale" if "smoke" in scale.partition(" scale")[0] else ""
    for name, part in parts:
        files: dict[str, bytes | str | None]
        if isinstance(part, Table):
            files = {".csv": None, ".tex": None}
            if part:
                files = {".csv": to_csv(part, scale), ".tex": table_latex(name, part, scale, width)}
        elif part and part.is_exported:
            files = {
                ".pdf": to_pdf(part, width, stamp),
                "-figure.csv": records_to_csv(part.records, scale),
                "-figure.tex": figure_latex(name, f"{part.caption} ({scale})"),
            }
        else:
            files = dict.fromkeys([".pdf", "-figure.csv", "-figure.tex"])
        for suffix, data in files.items():
            _replace(folder / f"{name}{suffix}", data)


def write_tidy_table(folder: Path, table: pd.DataFrame, scale: str) -> None:
    """The file that `repscope report` takes in the place of the runs.

    Only its first row states the scale, which would otherwise be most of the file.
    """
    table = table.assign(scale=["" if row else scale for row in range(len(table))])
    names = table.select_dtypes(exclude="number").astype(str).map(_plain)
    text = table.assign(**names).to_csv(index=False, float_format="%.6g", lineterminator="\n")
    _replace(folder / "tidy.csv", text)


def _replace(path: Path, data: bytes | str | None) -> None:
    if data is None:
        path.unlink(missing_ok=True)
        return
    with atomic(path) as stream:
        stream.write(data.encode() if isinstance(data, str) else data)


def to_csv(table: Table, scale: str) -> str:
    """Unrounded numbers, each in a column of its own. A missing one is an empty field."""
    records = []
    for row in table.rows:
        record: dict[str, Any] = {}
        for heading, cell in zip(table.header, row, strict=True):
            fields = {"": cell.text} if cell.numbers is None else {"": None} | cell.numbers
            record |= {f"{heading} {suffix}".strip(): value for suffix, value in fields.items()}
            if cell.caveats:
                record[f"{heading} caveats"] = " ".join(cell.caveats)
        records.append(record)
    return records_to_csv(records, scale)


def records_to_csv(records: list[dict[str, Any]], scale: str) -> str:
    """With a column for each name that any record has."""
    stream, names = io.StringIO(), list(dict.fromkeys(name for each in records for name in each))
    writer = csv.writer(stream, lineterminator="\n")
    rows: list[list[Any]] = [[*map(each.get, names), scale] for each in records]
    for values in ([*names, "scale"], *rows):
        writer.writerow([_plain(value) if isinstance(value, str) else value for value in values])
    return stream.getvalue()


def _plain(text: str) -> str:
    """Text that a spreadsheet would run as a formula, behind the apostrophe that stops it."""
    formula = text.lstrip().startswith(_FORMULA_STARTS) and not _NEGATIVE_NUMBER.fullmatch(text)
    return f"'{as_text(text)}" if formula else as_text(text)
