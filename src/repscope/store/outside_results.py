"""Results without a run folder: those in DIR/METHOD/TASK/seed-N/outside.json, or in a CSV file."""

import operator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from filelock import FileLock
from typing_extensions import TypedDict  # pydantic cannot read typing's own on Python 3.11

from repscope.errors import DamagedError, UserError
from repscope.store.folder import LOCK, RunFolder
from repscope.store.manifest import RunName, name_from_path
from repscope.store.migrations import FORMAT_VERSION, upgraded
from repscope.store.result_tables import TableRow, read_table
from repscope.store.status import RunStatus, find_runs
from repscope.store.validation import validated
from repscope.system.files import check_writable, read_json, write_json

_FILE = "outside.json"
_KEY = operator.itemgetter("step", "network", "layer", "measure")


class OutsideRow(TypedDict):
    step: int
    network: str
    layer: str
    measure: str
    value: float


class OutsideFile(TypedDict):
    format_version: int
    rows: list[OutsideRow]


@dataclass(frozen=True)
class OutsideRun(RunStatus):
    """It has no configuration and no log, but only its rows of the tidy table."""

    rows: list[TableRow] = field(default_factory=list)
    is_from_table: bool = False
    """Whether it was read from a CSV file, and not from a folder."""

    @property
    def has_results(self) -> bool:
        return any(row.source == "result" for row in self.rows)


def add_rows(folder: Path, name: RunName, rows: list[OutsideRow]) -> None:
    """Add to what a run has, replacing any row of the same step and measure."""
    try:
        seed = operator.index(name.seed)
        rows = [{**row, "step": operator.index(row["step"])} for row in rows]
    except TypeError:
        raise UserError("seed and step must be whole numbers.") from None
    if seed < 0:
        raise UserError(f"seed must be 0 or more, not {seed}.")
    path = name.path(folder)
    if RunFolder(path).holds_run():
        raise UserError(f"{path} is a run of repscope's own. Give this method another name.")
    check_writable(path)
    path.mkdir(parents=True, exist_ok=True)
    with FileLock(path / LOCK):
        earlier = _read(path / _FILE) if (path / _FILE).exists() else []
        merged = {_KEY(row): row for row in (*earlier, *rows)}
        write_json(path / _FILE, {"format_version": FORMAT_VERSION, "rows": [*merged.values()]})


def own_and_outside_runs(folder: Path) -> list[RunStatus]:
    """Every run under a folder, whoever trained it; or every run in a CSV file."""
    if folder.suffix.lower() == ".csv" and not folder.is_dir():
        return [_tabled_run(name, folder, rows) for name, rows in read_table(folder).items()]
    named = {file: name_from_path(file.parent) for file in folder.rglob(_FILE)}
    outside = [_outside_run(name, file) for file, name in named.items() if name]
    own = find_runs(folder, allow_none=bool(outside))
    return own + sorted(outside, key=lambda run: run.name)


def _tabled_run(name: RunName, file: Path, rows: list[TableRow]) -> RunStatus:
    """A run that has only a log did not finish. One with a shift has its results at the shift."""
    steps = [row.step for row in rows if row.source == "result"]
    run = partial(OutsideRun, name, RunFolder(file), rows=rows, is_from_table=True)
    return run("finished", min(steps)) if steps else run("stopped", rows[-1].step)


def _outside_run(name: RunName, file: Path) -> RunStatus:
    try:
        rows = _read(file)
    except DamagedError as error:
        return OutsideRun(name, RunFolder(file.parent), "damaged", error=str(error))
    step = max((row["step"] for row in rows), default=0)
    return OutsideRun(name, RunFolder(file.parent), "finished", step, rows=_tidy(name, rows))


def _tidy(name: RunName, rows: list[OutsideRow]) -> list[TableRow]:
    """A measure's last step is its result, and all its steps together are its curve."""
    curves: dict[tuple[str, ...], list[OutsideRow]] = {}
    for row in sorted(rows, key=lambda row: row["step"]):
        curves.setdefault((row["network"], row["layer"], row["measure"]), []).append(row)
    tidy, table_row = [], partial(TableRow.model_construct, **name._asdict())
    for curve in curves.values():
        tidy.append(table_row(**curve[-1], source="result"))
        if len(curve) > 1:
            tidy += [table_row(**row, source="snapshot") for row in curve]
    return tidy


def _read(file: Path) -> list[OutsideRow]:
    return validated(OutsideFile, upgraded("outside", read_json(file), file), file)["rows"]
