"""The table and the figures of the measures that a report was asked about."""

from dataclasses import replace

import numpy as np

from repscope.report.data.comparison import Comparison
from repscope.report.data.contrasts import Case, actor_against_critic, against_baseline
from repscope.report.data.measures import EACH, MEANINGS, NEIGHBOURS, ROLES, SUBJECTS, Measure
from repscope.report.data.question import by_role, networks_with
from repscope.report.sections.about import setting
from repscope.report.sections.caveats import method_cell
from repscope.report.sections.cells import ERRORS, Cell, Table
from repscope.report.sections.chart import STEPS, Chart, Trace
from repscope.report.sections.colours import method_line
from repscope.report.sections.drawing import Drawing
from repscope.report.sections.measure_tables import (
    Row,
    describe_references,
    encoder_rows,
    measure_cells,
    row_names,
)
from repscope.report.sections.tables import describe_score, describe_test

_ARROWS = {1: " ↑", -1: " ↓"}
_DISAGREES = (
    "With the nearest-neighbour estimate of Garcin et al. in place of the probe, the test against "
    "{} comes out otherwise."
)
_STAND_IN = "No test curve was recorded, so the {} is drawn in its place."
Column = tuple[Measure, str | None]
"""A measure, on one task or on all."""


def table(comparison: Comparison, measures: list[Measure]) -> Table:
    """Methods against the measures, with an arrow where one differs from the baseline."""
    rows, columns = _rows(comparison, measures), _columns(comparison, measures)
    cells = [_column(comparison, rows, *column) for column in columns]
    encoder = ["encoder"] if any(row.network for row in rows) else []
    body = []
    for row, *own in zip(rows, *cells, strict=True):
        names = row_names(comparison, row)
        body.append([names["method"], *(names.get(each, Cell("")) for each in encoder), *own])
    for method in dict.fromkeys(run.name.method for run in comparison.runs):
        if method not in comparison.methods:
            blanks = [Cell("") for _ in encoder] + [Cell("", {}) for _ in columns]
            body.append([method_cell(comparison, method), *blanks])
    header = ["method", *encoder, *map(_heading, columns)]
    notes = *_notes(comparison, measures), describe_references(comparison, rows)
    return Table(f"Results {setting(comparison)}", header, body, " ".join(filter(None, notes)))


def _rows(comparison: Comparison, measures: list[Measure]) -> list[Row]:
    """A row for each method; or for each network, with an untrained one to compare them with."""
    of_each, rows = [measure for measure in measures if measure.network == EACH], []
    for method in comparison.methods:
        networks = [name for each in of_each for name in networks_with(comparison, method, each)]
        rows += [Row(method, name) for name in dict.fromkeys(networks or [""])]
    for row in encoder_rows(comparison, ["untrained"]):
        has = (comparison.samples.has(row.method, each.of(row.network)) for each in of_each)
        if row.reference and any(has):
            rows.append(row)
    return rows


def _columns(comparison: Comparison, measures: list[Measure]) -> list[Column]:
    return [(measure, task) for measure in measures for task in comparison.tasks_of(measure)]


def _heading(column: Column) -> str:
    measure, task = column
    return f"{measure.heading} on {task}" if task else measure.heading


def _wanted(rows: list[Row], measure: Measure) -> dict[Row, Measure]:
    """A measure of the whole run stands only in its method's first row."""
    if measure.network == EACH:
        return {row: measure.of(row.network) for row in rows}
    firsts: dict[str, Row] = {}
    for row in (row for row in rows if not row.reference):
        firsts.setdefault(row.method, row)
    return dict.fromkeys(firsts.values(), measure)


def _column(
    comparison: Comparison, rows: list[Row], measure: Measure, task: str | None
) -> list[Cell]:
    wanted, cells = _wanted(rows, measure), dict.fromkeys(rows, Cell("", {}))
    found = measure_cells(comparison, [(r._replace(task=task), m) for r, m in wanted.items()])
    for (row, own), cell in zip(wanted.items(), found, strict=True):
        if not row.reference:
            case = Case(row.method, task)
            verdict = _verdict(comparison, case, own)
            if verdict:
                cell = replace(cell, text=cell.text + _ARROWS[verdict], strong=True)
            cell = cell.with_caveats(_disagreements(comparison, case, own))
        cells[row] = cell
    return list(cells.values())


def _verdict(comparison: Comparison, case: Case, measure: Measure) -> int:
    """A shared encoder differs from a decoupled baseline if it does from both of its encoders."""
    roles = [measure]
    if measure.network == "shared":
        roles = by_role(comparison, measure.of(EACH))
    contrasts = (against_baseline(comparison, each).get(case) for each in roles)
    verdicts = {contrast.verdict for contrast in contrasts if contrast}
    return verdicts.pop() if len(verdicts) == 1 else 0


def _disagreements(comparison: Comparison, case: Case, measure: Measure) -> list[str]:
    found, paper = [], measure.field(NEIGHBOURS)
    if measure.name not in SUBJECTS or not comparison.samples.has(case.method, paper):
        return []
    if _verdict(comparison, case, measure) != _verdict(comparison, case, paper):
        found.append(_DISAGREES.format("the baseline"))
    roles = [actor_against_critic(comparison, each).get(case) for each in (measure, paper)]
    if measure.network == ROLES[1] and len({each.verdict for each in roles if each}) > 1:
        found.append(_DISAGREES.format("the actor"))
    return found


def _notes(comparison: Comparison, measures: list[Measure]) -> list[str]:
    notes = [ERRORS] if len({name.seed for name in comparison.scored}) > 1 else []
    if notes and comparison.baselines:
        test = describe_test(comparison)
        notes.append(f"↑ and ↓ mark a difference from {comparison.against}, by {test}.")
    if any(measure.name in SUBJECTS for measure in measures):
        notes.append(
            "Information is in nats, as read from an encoder by a small model (a probe). 0 is "
            "nothing, and 0.69 is the answer to one yes-or-no question. More is not always "
            "better."
        )
    notes += [MEANINGS[name] for name in MEANINGS if any(each.name == name for each in measures)]
    if len(comparison.tasks) > 1 and not all(each.is_raw_return for each in measures):
        notes.append(f"Each seed counts by its mean over the {len(comparison.tasks)} tasks.")
    if len({each.network == EACH for each in measures}) > 1:
        notes.append(
            "A measure of the whole agent, such as its score, is in the method's first row."
        )
    if any(measure in map(comparison.score, ("train", "test", "gap")) for measure in measures):
        notes.append(describe_score(comparison))
    if comparison.score("gap") in measures:
        notes.append(
            "The generalisation gap is how much better an agent does on its training split than "
            "on its test split."
        )
    if comparison.shifted:
        notes.append("Every number is as of the correlation shift, and no later training counts.")
    if any(measure.from_log for measure in measures):
        notes.append(
            "A value from the training log is given as its mean over the last tenth of training."
        )
    return notes


def dots(comparison: Comparison, measures: list[Measure]) -> Chart:
    """The same numbers as the table."""
    drawing, rows = Drawing(comparison), _rows(comparison, measures)
    for measure, task in _columns(comparison, measures):
        wanted = _wanted(rows, measure)
        if len(wanted) > 1 or len(comparison.scored) > 1:  # one dot would be compared with nothing
            drawing.dots(_heading((measure, task)), rows, wanted, task=task)
    return drawing.finish(f"Results {setting(comparison)}.", most_columns=5)


def curves(comparison: Comparison, measures: list[Measure]) -> Chart:
    """If the test score was not taken during training, the score of training stands for it."""
    drawing, caption = Drawing(comparison), ""
    stand_in, panels = comparison.score("mean"), {}
    for measure, task in _columns(comparison, measures):
        for own in by_role(comparison, measure):
            has_curve = any(comparison.curve(method, own, task) for method in comparison.methods)
            if not has_curve and own == comparison.score("test"):
                own, caption = stand_in, _STAND_IN.format(stand_in.title)
            panels[str(own), task] = own, f"{measure} {task}"
    for (_, task), (own, group) in panels.items():
        drawing.curves(_heading((own, task)), own, task, group=group)
    columns = 1 if comparison.short_task_steps else 4
    caption = f"Curves of training {setting(comparison)}. {caption}"
    return drawing.finish(caption.strip(), x_label=STEPS, most_columns=columns)


def against_score(comparison: Comparison, measures: list[Measure]) -> Chart:
    """A dot for each run."""
    drawing, score = Drawing(comparison), comparison.score("test")
    others = [own for each in measures for own in by_role(comparison, each) if own != score]
    for measure in others if len(comparison.scored) > 1 else ():
        apart = comparison.tasks_of(score)[0] or comparison.tasks_of(measure)[0]
        for tasks in [[task] for task in comparison.tasks] if apart else [comparison.tasks]:
            panel = drawing.panel(tasks[0] if apart else "", measure.heading, score.title)
            for method in comparison.methods:
                points = []
                for task in tasks:
                    x, y = (comparison.by_seed(method, each, task) for each in (measure, score))
                    for seed in (seed for seed in x if seed in y):
                        points.append((x[seed].item(), y[seed].item()))
                        about = {"method": method, "task": task, "seed": seed}
                        drawing.record(about | {"measure": str(measure)}, x=x[seed], score=y[seed])
                if points:
                    line = method_line(comparison, method)
                    panel.traces.append(Trace("point", line, *np.transpose(points)))
    caption = "Each dot is one run. A trend across methods does not show a cause."
    return drawing.finish(caption)
