"""The papers' tables, with the measured numbers beside the published ones.

Each file in `papers` holds the tables of the built-in study of its name.
"""

import tomllib
from collections.abc import Iterator
from pathlib import Path

from repscope.analysis.statistics.intervals import Sample, percent_change
from repscope.components.settings import Settings
from repscope.report.data.comparison import ROLES, Comparison
from repscope.report.data.contrasts import Contrast, contrasts
from repscope.report.sections.cells import MISSING, Cell, Table, mean_and_error, with_interval
from repscope.report.sections.tables import ERRORS

PUBLISHED = {path.stem: path for path in sorted(Path(__file__).parent.glob("papers/*.toml"))}


class Column(Settings):
    heading: str
    quantity: str
    """As in `results.quantities`. ACTOR and CRITIC stand for the encoder that has that role."""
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


def published_tables(comparison: Comparison) -> list[Table]:
    """The tables of the paper that a study names, for the methods that have results."""
    if (path := PUBLISHED.get(comparison.manifest.published or "")) is None:
        return []
    entries = tomllib.loads(path.read_text("utf-8"))["tables"]
    labels = comparison.manifest.labels
    for entry in entries:
        entry["against"] = [labels.get(method, method) for method in entry["against"]]
        for part in entry.keys() & {"rows", "other_weights"}:
            entry[part] = {labels.get(method, method): own for method, own in entry[part].items()}
    return [_table(comparison, PaperTable(**entry)) for entry in entries]


def _table(comparison: Comparison, paper: PaperTable) -> Table:
    methods = [m for m in paper.rows if m in comparison.methods and paper.rows[m]]
    obstacles = list(_obstacles(comparison, paper, methods))
    rows, header = [[Cell(method)] for method in methods], ["method"]
    shown = [(i, c) for i, c in enumerate(paper.columns) if c.task in (None, *comparison.tasks)]
    for index, column in shown:
        comparable = not (obstacles or column.differs)
        header += [column.heading, f"{column.heading}, published{'' if comparable else '†'}"]
        samples = {method: _sample(comparison, method, column, paper) for method in paper.rows}
        tests = contrasts((m, samples[m], samples[base]) for m, base in _bases(paper).items())
        for row, method in zip(rows, methods, strict=True):
            printed = paper.rows[method][index]
            number = float(printed.split()[0].rstrip("%")) if printed else None
            measured = _measured(samples[method], tests.get(method), paper)
            value = (measured.numbers or {}).get("")
            if printed and method in paper.other_weights:
                printed += " ‡"
            elif comparable and number is not None and isinstance(value, float):
                printed += f" (ours {value - number:+.1f})"
            row += [measured, Cell(printed or MISSING, {"": number})]

    differing = [column for _, column in shown if column.differs]
    limits = obstacles + [
        f"{reason} in {', '.join(c.heading for c in differing if c.differs == reason)}"
        for reason in dict.fromkeys(column.differs for column in differing)
    ]
    note = (
        f"Each measured number is followed by the published one. {'' if paper.change else ERRORS} "
    )
    note += (
        f"Bold with * differs from its base ({', '.join(paper.against)}) by Welch's t-test at "
        "p < 0.05, after Holm's correction across methods. "
    )
    note += f"† Not comparable: {'; '.join(limits)}." if limits else ""
    weights = dict.fromkeys(paper.other_weights[m] for m in methods if m in paper.other_weights)
    if weights:
        note += f" ‡ The authors' code has other weights: {'; '.join(weights)}."
    return Table(paper.name, paper.title, header, rows if shown else [], " ".join(note.split()))


def _bases(paper: PaperTable) -> dict[str, str]:
    bases, base = {}, ""
    for method in paper.rows:
        if method in paper.against:
            base = method
        elif base:
            bases[method] = base
    return bases


def _sample(
    comparison: Comparison, method: str, column: Column, paper: PaperTable
) -> Sample | None:
    if method not in comparison.methods:
        return None
    quantity = column.quantity
    for role in ROLES:
        quantity = quantity.replace(role.upper(), comparison.encoder(method, role))
    sample = comparison.sample(method, quantity, column.task)
    measured = comparison.sample(method, quantity.partition("/")[0], column.task)
    if sample is None or measured is None or len(sample) < len(measured):
        return None  # a compression that some runs leave undefined
    return (
        None
        if paper.change
        and method in paper.against
        and comparison.flagged(method, quantity, "no_information")
        else paper.times * sample
    )


def _measured(sample: Sample | None, test: Contrast | None, paper: PaperTable) -> Cell:
    cell = mean_and_error(sample, 1)
    if paper.change:
        base = test.other if test else None
        cell = with_interval(percent_change, sample, base, form="+z.0f", unit="%")
    if test and test.significant:
        return Cell(f"{cell.text} *", cell.numbers, strong=True)
    return cell


def _obstacles(comparison: Comparison, paper: PaperTable, methods: list[str]) -> Iterator[str]:
    """What keeps these runs from being the paper's experiment."""
    runs = [run for name, run in comparison.scored.items() if name.method in methods]
    if scales := {str(run.scale) for run in runs} - {"paper"}:
        yield f"these runs are at {' and '.join(sorted(scales))} scale"
    modified = {key for run in runs for key in run.modified if not key.startswith("saliency.")}
    if changed := sorted(modified - set(paper.needs)):
        yield f"{', '.join(changed)} changed"
    if len(comparison.tasks) < paper.tasks:
        yield f"they have {len(comparison.tasks)} of the {paper.tasks} tasks"
    for key, value in paper.needs.items():
        if any(run.experiment_keys().get(key) != value for run in runs):
            yield f"the paper has {key}={value}"
