"""The report's tables."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

from repscope.analysis.measuring.measurer import METRICS
from repscope.analysis.statistics.intervals import (
    interquartile_mean,
    percent_change,
    probability_of_improvement,
)
from repscope.analysis.statistics.t_tests import POWER
from repscope.components.settings import show_value
from repscope.report.data.comparison import NEIGHBOURS, PROBE, ROLES, Comparison
from repscope.report.data.contrasts import Contrast
from repscope.report.sections.cells import (
    MISSING,
    Cell,
    Table,
    count,
    difference,
    mean_and_error,
    p_value,
    seeds_needed,
    with_interval,
)
from repscope.report.sections.glossary import FLAGS, SCORE_MEANINGS, SCORE_NAMES, describe_test

REFERENCES = ("untrained", "observation", "optimal_actor", "optimal_critic")
ERRORS = "Mean ± standard error over seeds."


def differences_table(comparison: Comparison) -> Table:
    """Each method against its baseline, in test score and in generalisation gap."""
    score, rows = SCORE_NAMES[comparison.normalisation], []
    for task, split in product(comparison.score_tasks, ("test", "gap")):
        quantity = f"test {score}" if split == "test" else "gap"
        if task:
            quantity += f" on {task}"
        contrasts = comparison.score_contrasts(split, task)
        rows += [
            [Cell(quantity), Cell(method)]
            + [mean_and_error(side, 3) for side in (each.sample, each.other)]
            + [difference(each), p_value(each), seeds_needed(each, len(contrasts))]
            for method, each in contrasts.items()
        ]
    note = (
        f"Each method against {comparison.against}. The gap is the training {score} less the test "
        f"{score}"
        + ", both over the baseline's training mean"
        * (comparison.normalisation == "baseline")
        + f". {ERRORS} Bold is significant by {describe_test(comparison)}. Brackets hold that "
        "test's 95% interval, uncorrected. The seeds needed, for each method, would find a "
        f"difference of this size at this spread {POWER:.0%} of the time."
    )
    header = ["quantity", "method", "mean", "baseline", "difference", "p", "seeds needed"]
    return Table("differences", "Differences from the baseline", header, rows, note)


def returns_table(comparison: Comparison) -> Table:
    """Both splits, and each method against the baseline on the test split."""
    contrasts, score = comparison.score_contrasts("test"), SCORE_NAMES[comparison.normalisation]
    rows = []
    for method in comparison.methods if comparison.pools_tasks else ():
        train, test = (comparison.scores(method, split) for split in ("train", "test"))
        contrast = contrasts.get(method)
        other = contrast.other if contrast else None
        rows.append(
            [
                Cell(method),
                count(0 if test is None else len(test)),
                mean_and_error(train, 3),
                mean_and_error(test, 3),
                with_interval(interquartile_mean, test, form="z.3f"),
                with_interval(probability_of_improvement, test, other, form=".2f"),
                p_value(contrast),
            ]
        )
    header = ["method", "seeds", f"train {score}", f"test {score}", "test IQM", "P(better)", "p"]
    unseen = f"The test split has {comparison.test_split}."
    if comparison.shifted:
        unseen = "These are zero-shot: taken at the shift, before any training on the test split."
    atari = any(run.config and run.config.preset == "atari" for run in comparison.runs)
    best = "a person's" if atari else "the best"
    note = (
        f"{SCORE_MEANINGS[comparison.normalisation].format(best=best)} {unseen} {ERRORS} "
        "IQM is the mean of the middle half of the runs, with its 95% t interval."
    )
    if contrasts:
        note += (
            f" P(better) is the chance that a run beats one of {comparison.against} on the test "
            f"split, with Newcombe's 95% interval. Bold is significant by "
            f"{describe_test(comparison)}."
        )
    return Table("returns", "Returns", header, rows, note, brief=4)


def changes_table(comparison: Comparison, kind: str = PROBE) -> Table:
    """Each metric's change against the baseline, in percent: by the `PROBE`, or `NEIGHBOURS`."""
    quantities = [metric + kind for metric in METRICS]
    contrasts = {(r, q): comparison.metric_contrasts(r, q) for r in ROLES for q in quantities}
    rows = [
        [Cell(method), Cell(label)]
        + [
            change_cell(comparison, contrasts[role, q].get(method), method, role, q)
            for q in quantities
        ]
        for method, role, label in compared_roles(comparison)
        if any(method in contrasts[role, each] for each in quantities)
    ]
    note = (
        "Level, value, inverse and forward are what an encoder holds about the level, the return "
        "to come, the action taken and the next step. Each is given as a change from "
        f"{comparison.against}, with its 95% t interval. Bold with * is significant by "
        f"{describe_test(comparison)}. It is n/a where the baseline shows no information."
    )
    name, source = ("changes", "probes") if kind == PROBE else ("changes-neighbours", "neighbours")
    header = ["method", "encoder", *METRICS]
    return Table(name, f"Change in information, by {source}", header, rows, note)


def compared_roles(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    """Each method, a role in which it meets the baseline, and that role's label."""
    if comparison.baseline not in comparison.methods:
        return
    for method in comparison.methods:
        if method not in comparison.baselines:
            continue
        if len(comparison.encoders(method)) == len(comparison.encoders(comparison.baseline)) == 1:
            yield method, "actor", "shared"
        else:
            yield from ((method, role, role) for role in ROLES)


def change_cell(
    comparison: Comparison, contrast: Contrast | None, method: str, role: str, metric: str
) -> Cell:
    """One change in percent."""
    if contrast is None:
        return Cell(MISSING, {})
    base = comparison.baselines[method]
    empty = comparison.flagged(base, f"{comparison.encoder(base, role)}_{metric}", "no_information")
    other = None if empty else contrast.other
    cell = with_interval(percent_change, contrast.sample, other, form="+z.0f", unit="%")
    star = " *" if contrast.significant else ""
    return Cell(cell.text + star, (cell.numbers or {}) | {"p": contrast.p}, contrast.significant)


def neighbours_table(comparison: Comparison) -> Table:
    """The papers' estimate of the four metrics, each with its flags."""
    seen = set()

    def cell(method: str, encoder: str, metric: str) -> Cell:
        quantity = f"{encoder}_{metric}{NEIGHBOURS}"
        plain = mean_and_error(comparison.sample(method, quantity))
        flags = [flag for flag in FLAGS if comparison.flagged(method, quantity, flag)]
        if not flags:
            return plain
        seen.update(flags)
        marks = "".join(FLAGS[flag][0] for flag in flags)
        return Cell(f"{plain.text} [{marks}]", (plain.numbers or {}) | {"flags": " ".join(flags)})

    rows = encoder_rows(comparison, METRICS, cell)
    key = [f"[{mark}] {meaning}." for flag, (mark, meaning) in FLAGS.items() if flag in seen]
    note = " ".join([ERRORS, "A mark holds for most runs." if key else "", *key])
    return Table(
        "neighbours",
        "Information in nats, by neighbours",
        ["method", "encoder", *METRICS],
        rows,
        note,
    )


def compression_table(comparison: Comparison) -> Table:
    """The share of the observation's information that each encoder keeps."""

    def cell(method: str, encoder: str, metric: str) -> Cell:
        kept = comparison.sample(method, f"{encoder}_{metric}/compression")
        measured = comparison.sample(method, f"{encoder}_{metric}")
        whole = kept is not None and measured is not None and len(kept) == len(measured)
        return mean_and_error(kept if whole else None)

    note = (
        f"By probes: I(Z; ·) / I(O; ·), held between 0 and 1. {ERRORS} It is n/a where the "
        "observation O shows no information in some run. A probe sees less in raw pixels "
        "than is there, so a compact latent can reach 1."
    )
    rows = encoder_rows(comparison, METRICS, cell, references=("untrained",))
    return Table(
        "compression", "Compression efficiency", ["method", "encoder", *METRICS], rows, note
    )


def derived_table(comparison: Comparison) -> Table:
    """The Markov score, and the parts of two metrics that do not depend on the level."""
    columns = {
        "markov": "Markov",
        f"value_given_level{NEIGHBOURS}": "value within a level",
        f"forward_given_level{NEIGHBOURS}": "forward within a level",
    }
    rows = encoder_rows(
        comparison,
        tuple(columns),
        lambda method, encoder, name: mean_and_error(
            comparison.sample(method, f"{encoder}_{name}")
        ),
        references=("untrained", "observation"),
    )
    note = (
        f"In nats. {ERRORS} The Markov score is inverse + forward, by probes. The other two are "
        "I(Z; V | L) and I(Z; Z′ | L), what remains once the level is known. They are from "
        "neighbours, and read low when a level has few rows."
    )
    return Table("derived", "Derived metrics", ["method", "encoder", *columns.values()], rows, note)


def tasks_table(comparison: Comparison) -> Table:
    """Raw returns and the generalisation gap, for each task by itself."""
    names = ("train_return", "test_return", "gap", "empirical_bound")
    rows = [
        [Cell(task), Cell(method), count(len(test))]
        + [mean_and_error(comparison.sample(method, name, task)) for name in names]
        for task in comparison.tasks
        for method in comparison.methods
        if (test := comparison.sample(method, "test_return", task)) is not None
    ]
    header = ["task", "method", "seeds", *(name.replace("_", " ") for name in names)]
    note = (
        f"Raw returns. {ERRORS} The gap is the training return less the test return, so it "
        "also reflects how rewarding the training levels happen to be. Its bound grows with the "
        "actor's level information, and rests on the largest return seen."
    )
    return Table("tasks", "Returns by task", header, rows, note)


def task_information_table(comparison: Comparison) -> Table:
    """The four metrics for each task by itself, where there are several."""
    rows = [
        [Cell(task), Cell(method), Cell(encoder)]
        + [mean_and_error(comparison.sample(method, f"{encoder}_{m}", task)) for m in METRICS]
        for task in (comparison.tasks if len(comparison.tasks) > 1 else [])
        for method in comparison.methods
        for encoder in comparison.encoders(method)
        if comparison.sample(method, "rows/drawn", task) is not None
    ]
    header = ["task", "method", "encoder", *METRICS]
    return Table(
        "task-information",
        "Information by task, from probes",
        header,
        rows,
        f"In nats. {ERRORS}",
    )


def unfinished_table(comparison: Comparison) -> Table:
    """Every run that is not finished, with its error."""
    rows = [
        [Cell(str(text)) for text in (*run.name, run.state, run.progress, run.error)]
        for run in comparison.runs
        if run.state != "finished"
    ]
    header = ["method", "task", "seed", "state", "steps", "error"]
    note = "No number on this page stands in for their missing results."
    return Table("unfinished", "Runs that are not finished", header, rows, note, keys=3)


def settings_table(comparison: Comparison) -> Table:
    """Every experiment key: those that all methods share, then each method's own."""
    keys = {method: comparison.keys(method) for method in comparison.methods}
    first = next(iter(keys.values()), {})
    common = {k: v for k, v in first.items() if all(own.get(k) == v for own in keys.values())}
    rows = [("(all)", key, value) for key, value in common.items()]
    rows += [(m, k, v) for m, own in keys.items() for k, v in own.items() if k not in common]
    cells = [[Cell(method), Cell(key), Cell(show_value(value))] for method, key, value in rows]
    return Table("settings", "Configuration", ["method", "key", "value"], cells, keys=2)


def with_collapses_marked(table: Table, comparison: Comparison) -> Table:
    """With a column that counts collapsed runs, if a row pools any."""
    if "method" not in table.header or "seed" in table.header or "key" in table.header:
        return table
    column = table.header.index("method")
    counts = [comparison.collapsed.get(row[column].text, "") for row in table.rows]
    if not any(counts):
        return table
    return replace(
        table,
        header=[*table.header, "collapsed runs"],
        rows=[[*row, Cell(count)] for row, count in zip(table.rows, counts, strict=True)],
    )


def series(comparison: Comparison, references: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each method's own encoders, then the references, each from the first method that it fits."""
    pairs = [(m, encoder) for m in comparison.methods for encoder in comparison.encoders(m)]
    references += tuple(comparison.pretrained) * ("untrained" in references)
    pairs += [(m, each) for each in references for m in comparison.reference_methods(each)]
    return (
        (method, encoder)
        for method, encoder in pairs
        if comparison.sample(method, f"{encoder}_value{NEIGHBOURS}") is not None
    )


def encoder_rows(
    comparison: Comparison,
    columns: tuple[str, ...],
    cell: Callable[[str, str, str], Cell],
    references: tuple[str, ...] = REFERENCES,
) -> list[list[Cell]]:
    return [
        [Cell(comparison.label(method, encoder)), Cell(encoder.replace("_", " "))]
        + [cell(method, encoder, column) for column in columns]
        for method, encoder in series(comparison, references)
    ]
