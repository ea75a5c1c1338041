"""The papers' tables, with the measured numbers beside the published ones.

Each file in `papers` holds the tables of the built-in study of its name.
"""

import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from repscope.components.settings import Settings
from repscope.report.data.comparison import Comparison
from repscope.report.data.contrasts import Case, against
from repscope.report.data.measures import Measure
from repscope.report.sections.caveats import method_cell
from repscope.report.sections.cells import ERRORS, MISSING, Cell, Table, difference, mean_and_error
from repscope.report.sections.measure_tables import Row, measure_cells
from repscope.report.sections.tables import describe_test

PUBLISHED = {path.stem: path for path in sorted(Path(__file__).parent.glob("papers/*.toml"))}


class Column(Settings):
    heading: str
    quantity: str
    """The name of a measure."""
    network: str = ""
    task: str | None = None
    """By default, the mean over all."""
    differs: str = ""
    """What always keeps it from being comparable."""


class PaperTable(Settings):
    name: str
    title: str
    tasks: int
    """How many its means are over."""
    change: bool = False
    """Whether it gives changes in percent, and not means."""
    times: float = 1.0
    needs: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Keys that the runs must have, to be comparable."""
    against: list[str]
    """Each row is tested against the last of these methods that stands above it."""
    columns: list[Column]
    rows: dict[str, list[str]]
    """By method: each number as printed, or nothing where none is known."""
    other_weights: dict[str, str] = {}  # noqa: RUF012
    """By method: how the weights of its objectives differ in the authors' code."""


def published_tables(comparison: Comparison) -> dict[str, Table]:
    """The tables of the paper that a study names, for the methods that have results."""
    path, labels = PUBLISHED.get(comparison.manifest.published or ""), comparison.manifest.labels
    entries = tomllib.loads(path.read_text("utf-8"))["tables"] if path else []
    for entry in entries:
        entry["against"] = [labels.get(method, method) for method in entry["against"]]
        for part in entry.keys() & {"rows", "other_weights"}:
            entry[part] = {labels.get(method, method): own for method, own in entry[part].items()}
    return {entry["name"]: _table(comparison, PaperTable(**entry)) for entry in entries}


def _table(comparison: Comparison, paper: PaperTable) -> Table:
    methods = [m for m in paper.rows if m in comparison.methods and paper.rows[m]]
    obstacles = list(_obstacles(comparison, paper, methods))
    rows, header = [[method_cell(comparison, method)] for method in methods], ["method"]
    shown = [(i, c) for i, c in enumerate(paper.columns) if c.task in (None, *comparison.tasks)]
    for index, column in shown:
        comparable = not (obstacles or column.differs)
        header += [column.heading, f"{column.heading}, published{'' if comparable else '†'}"]
        for row, method in zip(rows, methods, strict=True):
            printed = paper.rows[method][index]
            number = float(printed.split()[0].rstrip("%")) if printed else None
            measured = _measured(comparison, method, column, paper)
            value = (measured.numbers or {}).get("")
            published = Cell(printed or MISSING, {"": number})
            if printed and method in paper.other_weights:
                weights = f"The authors' code has other weights: {paper.other_weights[method]}."
                published = published.with_caveats([weights])
            elif comparable and number is not None and value is not None:
                published = Cell(f"{printed} (ours {value - number:+.1f})", {"": number})
            row += [measured, published]

    differing = [column for _, column in shown if column.differs]
    limits = obstacles + [
        f"{reason} in {', '.join(c.heading for c in differing if c.differs == reason)}"
        for reason in dict.fromkeys(column.differs for column in differing)
    ]
    notes = [
        "Each measured number is followed by the published one.",
        "Changes are in percent of a base that is well away from 0." if paper.change else ERRORS,
        f"Bold differs from its base ({', '.join(paper.against)}) by {describe_test(comparison)}.",
    ]
    if limits:
        notes.append(f"† Not comparable: {'; '.join(limits)}.")
    return Table(paper.title, header, rows if shown else [], " ".join(notes))


def _bases(paper: PaperTable) -> dict[str, str]:
    bases, base = {}, ""
    for method in paper.rows:
        if method in paper.against:
            base = method
        elif base:
            bases[method] = base
    return bases


def _measured(comparison: Comparison, method: str, column: Column, paper: PaperTable) -> Cell:
    measure, bases = Measure(column.quantity, column.network), _bases(paper)
    contrast = against(comparison, measure, bases, [column.task]).get(Case(method, column.task))
    if paper.change:
        empty = method in bases and comparison.flagged(bases[method], measure, "no_information")
        return difference(None if empty else contrast, percent=True)
    (cell,) = measure_cells(comparison, [(Row(method, task=column.task), measure)])
    sample = comparison.sample(method, measure, column.task)
    if not cell.numbers or sample is None:
        return cell
    scaled = mean_and_error(paper.times * sample, 1).with_caveats(cell.caveats)
    return replace(scaled, strong=bool(contrast and contrast.verdict))


def _obstacles(comparison: Comparison, paper: PaperTable, methods: list[str]) -> Iterator[str]:
    """What keeps these runs from being the paper's experiment."""
    runs = [run for name, run in comparison.scored.items() if name.method in methods]
    scales = {str(run.scale) for run in runs} - {"paper"}
    if scales:
        yield f"these runs are at {' and '.join(sorted(scales))} scale"
    modified = {key for run in runs for key in run.modified if not key.startswith("saliency.")}
    changed = sorted(modified - set(paper.needs))
    if changed:
        yield f"{', '.join(changed)} changed"
    if len(comparison.tasks) < paper.tasks:
        yield f"they have {len(comparison.tasks)} of the {paper.tasks} tasks"
    for key, value in paper.needs.items():
        if any(run.experiment_keys().get(key) != value for run in runs):
            yield f"the paper has {key}={value}"
