"""The report's tables of probes and geometry."""

from repscope.analysis.measuring.measurer import METRICS
from repscope.analysis.statistics.intervals import mean
from repscope.envs.contract import SPLITS
from repscope.report.data.comparison import NEIGHBOURS, PROBE, Comparison
from repscope.report.sections.cells import Cell, Table, count, mean_and_error
from repscope.report.sections.tables import ERRORS, encoder_rows, series


def probes_table(comparison: Comparison) -> Table:
    """The four metrics by probes, each with the paper's estimate beside it."""

    def cell(method: str, encoder: str, metric: str) -> Cell:
        probe = mean_and_error(comparison.sample(method, f"{encoder}_{metric}{PROBE}"))
        if (paper := comparison.sample(method, f"{encoder}_{metric}{NEIGHBOURS}")) is None:
            return probe
        numbers = (probe.numbers or {}) | {"neighbours": float(mean(paper))}
        return Cell(f"{probe.text} ({mean(paper):z.2f})", numbers)

    rows = encoder_rows(comparison, METRICS, cell)
    note = (
        f"Each is a lower bound, from a model that is scored on episodes it never saw. {ERRORS} "
        "In parentheses is the mean of the paper's estimate, from nearest neighbours."
    )
    title = "Information in nats, by probes (and by neighbours)"
    return Table("information", title, ["method", "encoder", *METRICS], rows, note)


def same_data_table(comparison: Comparison) -> Table:
    """The probes again, where every method was measured on the same rows."""

    def cell(method: str, encoder: str, metric: str) -> Cell:
        return mean_and_error(comparison.sample(method, f"{encoder}_{metric}_same_data"))

    rows = encoder_rows(comparison, METRICS, cell, ()) if comparison.same_data else []
    note = (
        f"By probes, in nats. {ERRORS} For each task and seed, the rows are an equal share of "
        f"every method's play, so only the encoders differ. Compared: {len(comparison.same_data)}."
    )
    return Table(
        "same-data", "On the same observations", ["method", "encoder", *METRICS], rows, note
    )


def targets_table(comparison: Comparison) -> Table:
    """What probes read of the true state, and of the user's own targets."""
    results = (run.information for run in comparison.scored.values() if run.information)
    rows = [
        [Cell(target), Cell(comparison.label(method, encoder)), Cell(encoder)]
        + [
            mean_and_error(comparison.sample(method, f"{encoder}_target_{target}{part}"))
            for part in ("", "/accuracy", "/chance", "/r2")
        ]
        for target in dict.fromkeys(name for each in results for name in each.get("targets", ()))
        for method, encoder in series(comparison, ("untrained",))
    ]
    header = ["target", "method", "encoder", "nats", "accuracy", "chance", "R²"]
    note = (
        f"{ERRORS} Labels have an accuracy, and continuous targets the R² of their normal scores."
    )
    return Table("targets", "The true state and other targets, by probes", header, rows, note)


def geometry_table(comparison: Comparison) -> Table:
    """How many directions and units each latent uses."""

    def cell(method: str, encoder: str, name: str) -> Cell:
        return mean_and_error(comparison.sample(method, f"{encoder}_{name}"))

    columns = ("effective_rank", "dormant_share")
    rows = encoder_rows(comparison, columns, cell, ("untrained",))
    note = (
        f"{ERRORS} The effective rank counts the directions in which the latent varies. A dormant "
        "unit is all but silent, at 2.5% of the mean activation or less."
    )
    header = ["method", "encoder", "effective rank", "dormant share"]
    return Table("geometry", "Geometry", header, rows, note)


def erasures_table(comparison: Comparison) -> Table:
    """The returns with a variable erased, beside the intact agent's and a random erasure's."""
    results = (run.interventions for run in comparison.scored.values() if run.interventions)
    columns = {"rank": "/rank", "nats left": "/left"}
    for split in SPLITS:
        columns |= {f"{split}: intact": f"/intact/{split}", f"{split}: erased": f"_{split}_return"}
        columns[f"{split}: random"] = f"/random/{split}"
    rows = [
        [Cell(name), Cell(task), Cell(method), count(len(ranks))]
        + [
            mean_and_error(comparison.sample(method, f"erased_{name}{column}", task))
            for column in columns.values()
        ]
        for name in dict.fromkeys(name for each in results for name in each["erased"])
        for task in comparison.tasks
        for method in comparison.methods
        if (ranks := comparison.sample(method, f"erased_{name}/rank", task)) is not None
    ]
    note = (
        f"Mean returns. {ERRORS} LEACE erases what is linear of the variable from the latent that "
        "the policy acts on, and a probe then reads the nats left. Random erases other subspaces "
        "of the same rank."
    )
    header = ["variable", "task", "method", "seeds", *columns]
    return Table("erasures", "What the policy uses", header, rows, note)
