"""The report's figure of plasticity: returns, rank and dormancy on one time axis."""

from repscope.report.data.comparison import ROLES, Comparison
from repscope.report.sections.colours import method_styles
from repscope.report.sections.drawing import STEPS, Chart, Drawing

_TREATMENTS = {"redo", "reset", "shrink_perturb", "l2_init", "pfo"}
_MEASURES = {"effective_rank": "effective rank", "dormant_share": "dormant share"}


def _plasticity(comparison: Comparison) -> Chart | None:
    """Only for runs whose task changes, or that are treated."""
    configs = [run.config for run in comparison.scored.values() if run.config]
    named = {name for each in configs for own in each.networks.values() for name in own.objectives}
    if not (named & _TREATMENTS or any(each.shift.sequence for each in configs)):
        return None
    chart, task = Chart(comparison), comparison.tasks[0]
    quantities = [(role, key) for role in ROLES for key in _MEASURES]
    first, *others = panels = chart.panels(1 + len(quantities), 1.1, most=1, sharex=True)
    first.set(ylabel="training return")
    for method, style in method_styles(comparison).items():
        curve = comparison.curve(method, "mean_return", task)
        chart.curve(first, curve, style, band=False, method=method, quantity="mean_return")
        for axes, (role, key) in zip(others, quantities, strict=True):
            axes.set(ylabel=f"{role}'s\n{_MEASURES[key]}")
            curve = comparison.curve(method, f"{comparison.encoder(method, role)}/{key}", task)
            chart.curve(axes, curve, style, band=False, method=method, quantity=f"{role}/{key}")
    panels[-1].set(xlabel=STEPS)
    interval = configs[0].shift.interval
    changes = f"The task changes every {interval:,} steps." if interval else ""
    return chart.finish(
        f"Returns on {task}, with the rank and the dormant units of each latent. Lines are means "
        "over seeds.",
        changes,
    )


PLASTICITY_FIGURES: dict[str, Drawing] = {"plasticity": _plasticity}
