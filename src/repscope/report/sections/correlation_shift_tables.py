"""The report's tables of the correlation shift, of factors and of saliency."""

from repscope.envs.scenarios import SCENARIOS
from repscope.report.data.comparison import NEIGHBOURS, PROBE, Comparison
from repscope.report.sections.cells import Cell, Table, mean_and_error
from repscope.report.sections.tables import ERRORS, series


def zero_shot_table(comparison: Comparison) -> Table:
    """The return at three correlations, and after training on."""
    columns = {"training": "train", "reversed": "reversed", "uncorrelated": "uncorrelated"}
    columns["after training on"] = "final_test"
    note = (
        f"Raw returns. {ERRORS} Each scenario is played by itself, and weighted by how often it "
        "comes when colour and body are correlated as in training, the other way round, or not at "
        "all. The last column is the test split's at the end, after training on it."
    )
    header = ["task", "method", *columns]
    return Table(
        "zero-shot",
        "Zero-shot returns at each correlation",
        header,
        _by_task(comparison, columns),
        note,
    )


def scenarios_table(comparison: Comparison) -> Table:
    """The return in each scenario."""
    played = scenarios(comparison)
    columns = {name: name.replace(" ", "_") for name in SCENARIOS if name in played}
    rows, header = _by_task(comparison, columns), ["task", "method", *columns]
    return Table("scenarios", "Zero-shot returns by scenario", header, rows, f"Raw. {ERRORS}")


def scenarios(comparison: Comparison) -> set[str]:
    """Those that any run was evaluated in."""
    results = (run.evaluation for run in comparison.scored.values() if run.evaluation)
    return {name for each in results for name in each.get("scenarios", ())}


def factors(comparison: Comparison) -> list[str]:
    """The factors that any run measured."""
    results = (run.information for run in comparison.scored.values() if run.information)
    return list(dict.fromkeys(name for each in results for name in each.get("factors", ())))


def factors_table(comparison: Comparison) -> Table:
    """What each encoder holds about each factor."""
    rows = [
        [Cell(factor), Cell(comparison.label(method, encoder)), Cell(encoder)]
        + [
            mean_and_error(comparison.sample(method, f"{encoder}_factor_{factor}{part}"))
            for part in (PROBE, NEIGHBOURS, "/best", "/gathered")
        ]
        for factor in factors(comparison)
        for method, encoder in series(comparison, ("untrained",))
    ]
    note = (
        f"In nats, where 0.69 settles a choice of two. {ERRORS} All but the probe are "
        "from neighbours. Gathered is the share of all "
        "single features' information that the best three hold: disentangling should raise it, and "
        "need not lower the whole. It is n/a where the latent shows no information."
    )
    header = ["factor", "method", "encoder", "probe", "neighbours", "best feature", "gathered"]
    return Table("factors", "Information about the environment's factors", header, rows, note)


def disentanglement_table(comparison: Comparison) -> Table:
    """MIG and DCI of each encoder."""
    columns = ("MIG", "disentanglement", "completeness", "informativeness")
    rows = [
        [Cell(comparison.label(method, encoder)), Cell(encoder)]
        + [mean_and_error(comparison.sample(method, f"{encoder}_{c.lower()}")) for c in columns]
        for method, encoder in series(comparison, ("untrained",))
        if comparison.sample(method, f"{encoder}_mig") is not None
    ]
    note = (
        f"Each runs from 0 to 1. {ERRORS} MIG is high if one feature holds much more of a factor "
        "than any other does. DCI's disentanglement is high if each feature serves one factor, and "
        "its completeness if each factor needs one feature. Informativeness is the held-out R² of "
        "the forests behind those two: where it is low, they mean little."
    )
    return Table("disentanglement", "Disentanglement", ["method", "encoder", *columns], rows, note)


def saliency_table(comparison: Comparison) -> Table:
    """How much of each encoder's attribution lies on the body."""
    rows = [
        [Cell(method), Cell(encoder)]
        + [
            mean_and_error(comparison.sample(method, name), 3)
            for name in (
                *(f"{encoder}_on_body", "on_body_by_chance", f"{encoder}_saliency/error"),
                *(f"{each}_gradient_on_body" for each in (encoder, "untrained")),
            )
        ]
        for method in comparison.methods
        for encoder in comparison.encoders(method)
        if comparison.sample(method, f"{encoder}_saliency/error") is not None
    ]
    note = (
        f"Integrated gradients of each feature. {ERRORS} The completeness error is the share by "
        "which the attributions fail to add up to the features' change from the baseline. "
        "Chance is an encoder that weighs all pixels alike. The share by gradient has no baseline."
    )
    header = [
        "method",
        "encoder",
        "share on the body",
        "the same, by chance",
        "completeness error",
        "share by gradient",
        "the same, untrained",
    ]
    return Table("saliency", "Saliency", header, rows, note)


def _by_task(comparison: Comparison, columns: dict[str, str]) -> list[list[Cell]]:
    return [
        [Cell(task), Cell(method)]
        + [
            mean_and_error(comparison.sample(method, f"{name}_return", task), 1)
            for name in columns.values()
        ]
        for task in comparison.tasks
        for method in comparison.methods
        if comparison.sample(method, "reversed_return", task) is not None
    ]
