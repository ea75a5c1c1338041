"""Tables whose rows are methods, encoders or tasks, and whose columns are measures."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import (
    MEANINGS,
    NEIGHBOURS,
    REFERENCES,
    SAME_DATA,
    SUBJECTS,
    Measure,
)
from repscope.report.sections.caveats import method_cell, number_caveats
from repscope.report.sections.cells import ERRORS, Cell, Table, count, digits_for, mean_and_error

METRICS = {metric: metric for metric in SUBJECTS}

_UNNAMED = "(reference)"


class Row(NamedTuple):
    """What one row of a table or of a dot plot is about."""

    method: str
    network: str = ""
    task: str | None = None
    variable: str = ""
    """Such as a target. It takes the place of {} in a column's measure."""
    reference: str = ""
    """What stands in the place of the method, for a reference encoder."""

    @property
    def label(self) -> str:
        network = self.network.replace("_", " ")
        if self.reference:
            return f"{network} {self.reference}".removesuffix(f" {_UNNAMED}")
        return ": ".join(filter(None, (self.method, network)))


def encoder_rows(comparison: Comparison, references: Sequence[str] = ()) -> list[Row]:
    """Each method's own encoders, then the references. One names its method if it has a twin."""
    rows = [Row(m, encoder) for m in comparison.methods for encoder in comparison.encoders[m]]
    found = comparison.references(references)
    copies = Counter(name for _, name in found)
    for method, name in found:
        reference = f"(for {method})" if copies[name] > 1 else _UNNAMED
        rows.append(Row(method, name, reference=reference))
    return rows


def describe_references(comparison: Comparison, rows: Sequence[Row]) -> str:
    """Whose episodes the references were measured on, where their own names do not say so."""
    methods = dict.fromkeys(row.method for row in rows if row.reference == _UNNAMED)
    if not methods or len(comparison.methods) == 1:
        return ""
    return (
        f"A reference that names no method was measured on the episodes of {' or '.join(methods)}. "
        "Each method's own references are in tidy.csv."
    )


def task_rows(comparison: Comparison) -> list[Row]:
    return [Row(method, task=task) for task in comparison.tasks for method in comparison.methods]


def variables(comparison: Comparison, start: str, end: str = "") -> list[str]:
    """What lies between `start` and `end` in the names of the results, such as each target."""
    names = (each.name for each in comparison.samples.measures("result"))
    found = (name for name in names if name.startswith(start) and name.endswith(end))
    return list(dict.fromkeys(name.removeprefix(start).removesuffix(end) for name in found))


def column_cells(comparison: Comparison, rows: Sequence[Row], name: str) -> list[Cell]:
    """One measure for each row, with the same decimals. `NETWORK:NAME` is of that network."""
    network, fixed, name = name.rpartition(":")
    measures = [Measure(name.format(r.variable), network if fixed else r.network) for r in rows]
    return measure_cells(comparison, list(zip(rows, measures, strict=True)))


def measure_cells(comparison: Comparison, wanted: Sequence[tuple[Row, Measure]]) -> list[Cell]:
    samples = [comparison.sample(row.method, measure, row.task) for row, measure in wanted]
    digits, cells = digits_for(*samples), []
    for (row, measure), sample in zip(wanted, samples, strict=True):
        if sample is not None and measure.name.endswith("/compression"):
            whole = measure._replace(name=measure.name.removesuffix("/compression"))
            if len(comparison.by_seed(row.method, whole, row.task)) > len(sample):
                sample = None  # a mean over only the runs in which it is defined would mislead
        caveats = () if sample is None else number_caveats(comparison, row.method, measure)
        cells.append(mean_and_error(sample, digits).with_caveats(caveats))
    return cells


def row_names(comparison: Comparison, row: Row, variable: str = "") -> dict[str, Cell]:
    """The cells that name a row, by their headings."""
    names = {
        variable: Cell(row.variable),
        "task": Cell(row.task or ""),
        "method": Cell(row.reference) if row.reference else method_cell(comparison, row.method),
        "encoder": Cell(row.network.replace("_", " ")),
    }
    return {heading: cell for heading, cell in names.items() if cell.text}


def _table(
    comparison: Comparison,
    title: str,
    rows: Sequence[Row],
    columns: Mapping[str, str],
    note: str,
    variable: str = "",
) -> Table:
    """`columns` has each measure's name under its heading. Rows with no number are left out."""
    cells = zip(*(column_cells(comparison, rows, name) for name in columns.values()), strict=False)
    kept = [
        (row, own) for row, own in zip(rows, cells, strict=False) if any(c.numbers for c in own)
    ]
    names = [row_names(comparison, row, variable) for row, _ in kept]
    body = [[*named.values(), *own] for named, (_, own) in zip(names, kept, strict=True)]
    notes = note, ERRORS, describe_references(comparison, [row for row, _ in kept])
    header = [*(names[0] if names else ()), *columns]
    return Table(title, header, body, " ".join(filter(None, notes)))


def _for_each(names: Sequence[str], rows: Sequence[Row]) -> list[Row]:
    return [row._replace(variable=name) for name in names for row in rows]


def information(comparison: Comparison) -> Table:
    note = "Each is a lower bound, from a model that is scored on episodes that it never saw."
    rows = encoder_rows(comparison, REFERENCES)
    return _table(comparison, "Information in nats, by probes", rows, METRICS, note)


def neighbours(comparison: Comparison) -> Table:
    columns = {metric: metric + NEIGHBOURS for metric in METRICS}
    rows, note = encoder_rows(comparison, REFERENCES), "This is the estimate of Garcin et al."
    return _table(comparison, "Information in nats, by neighbours", rows, columns, note)


def both_estimates(comparison: Comparison) -> Table:
    columns: dict[str, str] = {}
    for metric in METRICS:
        columns |= {metric: metric, f"{metric} neighbours": metric + NEIGHBOURS}
    rows = encoder_rows(comparison, REFERENCES)
    return _table(comparison, "Information in nats, by probes and by neighbours", rows, columns, "")


def task_information(comparison: Comparison) -> Table:
    tasks = comparison.tasks if len(comparison.tasks) > 1 else []
    rows = [row._replace(task=task) for task in tasks for row in encoder_rows(comparison)]
    return _table(comparison, "Information in nats by task, from probes", rows, METRICS, "")


def same_data(comparison: Comparison) -> Table:
    note = (
        "These are nats, by probes. All the encoders of a task and seed are measured on the same "
        "steps, drawn equally from every method's episodes."
    )
    columns = {metric: metric + SAME_DATA for metric in METRICS}
    return _table(comparison, "On the same observations", encoder_rows(comparison), columns, note)


def compression(comparison: Comparison) -> Table:
    note = (
        "This is the share of the observation's information that an encoder keeps, by probes. It "
        "is n/a where the observation shows none in some run. It is capped at 1. A probe reads raw "
        "pixels poorly, so for images this share is too high, and 1 does not mean that nothing "
        "was lost."
    )
    columns = {metric: f"{metric}/compression" for metric in METRICS}
    rows = encoder_rows(comparison, ["untrained"])
    return _table(comparison, "Compression efficiency", rows, columns, note)


def derived(comparison: Comparison) -> Table:
    note = (
        "These are nats. The Markov score is inverse + forward, by probes. The other two are what "
        "remains once the level is known. They are from neighbours, and read low when a level has "
        "few rows."
    )
    columns = {"Markov": "markov"}
    columns |= {f"{m} within a level": f"{m}_given_level{NEIGHBOURS}" for m in ("value", "forward")}
    rows = encoder_rows(comparison, ["untrained", "observation"])
    return _table(comparison, "Derived metrics", rows, columns, note)


def geometry(comparison: Comparison) -> Table:
    note = f"{MEANINGS['effective_rank']} {MEANINGS['dormant_share']}"
    columns = {"effective rank": "effective_rank", "dormant share": "dormant_share"}
    return _table(comparison, "Geometry", encoder_rows(comparison, ["untrained"]), columns, note)


def targets(comparison: Comparison) -> Table:
    note = (
        "A label is scored by accuracy. A continuous target is scored by R², after its values are "
        "ranked and made normal."
    )
    columns = {"nats": "target_{}", "accuracy": "target_{}/accuracy"}
    columns |= {"chance": "target_{}/chance", "R²": "target_{}/r2"}
    names = variables(comparison, "target_", "/ceiling")
    rows = _for_each(names, encoder_rows(comparison, ["untrained"]))
    title = "The true state and other targets, by probes"
    return _table(comparison, title, rows, columns, note, "target")


def factors(comparison: Comparison) -> Table:
    note = (
        "These are nats, where 0.69 is the answer to one yes-or-no question. Every column but the "
        "probe is a nearest-neighbour estimate. Gathered is the share of the information that "
        "the best three features hold, which disentangling should raise."
    )
    columns = {"probe": "factor_{}", "neighbours": "factor_{}" + NEIGHBOURS}
    columns |= {"best feature": "factor_{}/best", "gathered": "factor_{}/gathered"}
    names = variables(comparison, "factor_", "/best")
    rows = _for_each(names, encoder_rows(comparison, ["untrained"]))
    title = "Information about the environment's factors"
    return _table(comparison, title, rows, columns, note, "factor")


def disentanglement(comparison: Comparison) -> Table:
    note = (
        "Each runs from 0 to 1. MIG is high if one feature holds much more of a factor than any "
        "other does. DCI's disentanglement is high if each feature serves one factor, and its "
        "completeness if each factor needs one feature. Informativeness is the held-out R² of the "
        "forests behind those two: where it is low, they mean little."
    )
    headings = "MIG", "disentanglement", "completeness", "informativeness"
    rows = encoder_rows(comparison, ["untrained"])
    return _table(comparison, "Disentanglement", rows, {h: h.lower() for h in headings}, note)


def saliency(comparison: Comparison) -> Table:
    note = (
        "These are integrated gradients of each feature. Chance is an encoder that weighs all "
        "pixels alike. The completeness error is the share by which the attributions fail to add "
        "up to the features' change from the baseline. The share by gradient has no baseline."
    )
    columns = {
        "share on the body": "on_body",
        "the same, by chance": ":on_body_by_chance",
        "completeness error": "saliency/error",
        "share by gradient": "gradient_on_body",
        "the same, untrained": "untrained:gradient_on_body",
    }
    return _table(comparison, "Saliency", encoder_rows(comparison), columns, note)


def erasures(comparison: Comparison) -> Table:
    note = (
        "LEACE erases the variable from the policy's latent, as far as a linear map can. A probe "
        "then reads how many nats are left. The other columns are returns. The random control "
        "erases as many directions, chosen at random."
    )
    columns = {"rank": "erased_{}/rank", "nats left": "erased_{}/left"}
    for split in ("train", "test"):
        for kind, joint in (("intact", "/intact_"), ("erased", "_"), ("random", "/random_")):
            columns[f"{split}: {kind}"] = f"erased_{{}}{joint}{split}_return"
    rows = _for_each(variables(comparison, "erased_", "/rank"), task_rows(comparison))
    return _table(comparison, "What the policy uses", rows, columns, note, "variable")


def tasks(comparison: Comparison) -> Table:
    note = (
        "These are raw returns. The gap is the training return less the test return, so it also "
        "reflects how rewarding the training levels happen to be. Garcin et al. prove that the "
        "gap is below a bound, which grows with the actor's information about the level. The "
        "empirical bound here can fall below the gap. It uses an estimate of that information, "
        "which may be too low, and the largest return that was seen. Also, a gap from few "
        "episodes is noisy."
    )
    columns = {"train return": "train_return", "test return": "test_return", "gap": "gap_return"}
    columns["empirical bound"] = "empirical_bound"
    table = _table(comparison, "Returns by task", task_rows(comparison), columns, note)
    for row in table.rows:
        seeds = comparison.by_seed(row[1].text, Measure("test_return"), row[0].text)
        row.insert(2, count(len(seeds)))
    table.header.insert(2, "seeds")
    return table


def zero_shot(comparison: Comparison) -> Table:
    note = (
        "These are raw returns. Each pairing of body and colour is played by itself. The columns "
        "weight those returns for a correlation that is as in training, reversed, or absent. The "
        "last column is the test return at the end, after training on the test split."
    )
    columns = {"training": "train_return", "reversed": "reversed_return"}
    columns |= {"uncorrelated": "uncorrelated_return", "after training on": "final_test_return"}
    rows = task_rows(comparison) if variables(comparison, "reversed_return") else []
    return _table(comparison, "Zero-shot returns at each correlation", rows, columns, note)


def scenarios(comparison: Comparison) -> Table:
    columns = dict(scenario_returns(comparison))
    return _table(comparison, "Zero-shot returns by scenario", task_rows(comparison), columns, "")


def scenario_returns(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Each scenario that some run was evaluated in, with the name of its return."""
    results = (run.evaluation for run in comparison.scored.values() if run.evaluation)
    for scenario in dict.fromkeys(name for each in results for name in each.get("scenarios", ())):
        yield scenario, f"{scenario.replace(' ', '_')}_return"
