"""Results that come as one CSV file of the tidy table, in the place of their run folders."""

from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import BaseModel, FiniteFloat, NonNegativeInt, TypeAdapter, ValidationError

from repscope.errors import UserError
from repscope.store.manifest import RunName

COLUMNS = ["method", "task", "seed", "step", "network", "layer", "measure", "value", "source"]


class TableRow(BaseModel):
    """One number of one run."""

    method: str
    task: str
    seed: NonNegativeInt
    step: NonNegativeInt
    network: str
    layer: str
    measure: str
    value: FiniteFloat
    source: Literal["result", "snapshot", "log"]
    scale: str = ""
    """The scale of all the table's runs, which any row may state."""


def read_table(file: Path) -> dict[RunName, list[TableRow]]:
    """Each run's rows. Any other columns are ignored."""
    try:
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
    except (OSError, ValueError) as error:
        raise UserError(f"{file} cannot be read as a CSV file in UTF-8: {error}") from None
    missing = [column for column in COLUMNS if column not in table]
    if missing:
        raise UserError(
            f"{file} is not a tidy table, as it has no column {missing[0]}. Its first line must "
            f"name these, with commas between: {','.join(COLUMNS)}"
        )
    table = table.loc[(table[COLUMNS] != "").any(axis=1)]  # spreadsheets add empty rows
    try:
        rows = TypeAdapter(list[TableRow]).validate_python(table.to_dict("records"))
    except ValidationError as invalid:
        first = invalid.errors()[0]
        position, column = first["loc"]
        raise UserError(
            f"{file} has {first['input']!r} as the {column} of row "
            f"{table.index[int(position)] + 1}. {first['msg']}."
        ) from None
    _check_once_each(file, rows)
    by_run: dict[RunName, list[TableRow]] = {}
    for row in rows:
        by_run.setdefault(RunName(row.method, row.task, row.seed), []).append(row)
    return by_run


def _check_once_each(file: Path, rows: list[TableRow]) -> None:
    """A run has one result of each measure, and one point of each curve at each step."""
    if not rows:
        raise UserError(f"{file} has no rows.")
    seen = set()
    for row in rows:
        step = None if row.source == "result" else row.step
        key = row.method, row.task, row.seed, row.network, row.layer, row.measure, row.source, step
        if key in seen:
            raise UserError(
                f"{file} has the {row.measure} of {row.method} on {row.task}, seed {row.seed}, "
                "twice. Keep one of the two rows."
            )
        seen.add(key)
