"""The report's figures of returns, at the end and over training."""

from repscope.report.data.comparison import Comparison
from repscope.report.sections.colours import COLOURS, bar_style, method_styles
from repscope.report.sections.drawing import STEPS, Chart, Drawing, folded
from repscope.report.sections.glossary import SCORE_NAMES, describe_test

_PANELS = {"train": "training", "test": "test", "gap": "their gap"}


def _returns(comparison: Comparison) -> Chart | None:
    if (
        len(methods := comparison.methods) < 2 or not comparison.pools_tasks
    ):  # the table says as much
        return None
    chart, score = Chart(comparison), SCORE_NAMES[comparison.normalisation]
    rows = [(method, bar_style(comparison, method)) for method in methods]
    panels = chart.bars(rows, list(_PANELS), lambda row, s: comparison.scores(methods[row], s))
    panels[1].sharex(panels[0])
    panels[0].autoscale(axis="x")
    starred = False
    for axes, (split, title) in zip(panels, _PANELS.items(), strict=True):
        axes.set(title=title, xlabel=score)
        for method, contrast in comparison.score_contrasts(split).items():
            if contrast.significant and split != "train":
                place, starred = axes.get_yaxis_transform(), True
                axes.text(1, methods.index(method), "*", transform=place, va="center", size=9)
    stars = f"A star marks a difference from {comparison.against} by {describe_test(comparison)}."
    return chart.finish(f"The {score} on each split, and the generalisation gap.", stars * starred)


def _evaluation(comparison: Comparison) -> Chart | None:
    chart, score = Chart(comparison), SCORE_NAMES[comparison.normalisation]
    tasks = comparison.score_tasks if _shift_together(comparison) else comparison.tasks
    styles = method_styles(comparison)
    curves = {(m, task): comparison.evaluation_curves(m, task) for m in styles for task in tasks}
    if not any(curves.values()):
        return None
    panels = chart.panels(len(_PANELS) * len(tasks), 1.6, most=len(_PANELS))
    for index, task in enumerate(tasks):
        row = panels[len(_PANELS) * index :]
        row[1].sharey(row[0])
        row[0].set(ylabel=f"{folded(task)}\n{score}" if task else score)
        for axes, (split, title) in zip(row, _PANELS.items(), strict=False):
            axes.set(title=title)
            for method, style in styles.items():
                about = {"method": method, "task": task or "all", "split": split}
                curve = curves[method, task].get(split)
                chart.curve(axes, curve, style, band=len(styles) <= len(COLOURS), **about)
            chart.mark_shift(axes, task or comparison.tasks[0])
    chart.supxlabel(STEPS)
    return chart.finish(
        f"The {score} on both splits over training, and the gap between them.",
        "From the shift on, the agent trains on the test split." * comparison.shifted,
    )


def _learning(comparison: Comparison) -> Chart | None:
    """The mean over tasks. With many methods each has a panel, or the bands would hide them."""
    if not _shift_together(comparison):
        return None
    chart, styles = Chart(comparison), method_styles(comparison)
    score, base = SCORE_NAMES[comparison.normalisation], comparison.baseline
    groups = [list(styles)]
    if crowded := len(styles) > len(COLOURS):
        groups = [[base] * (base in styles) + [method] for method in styles if method != base]
    panels = chart.panels(len(groups), 1.05 if crowded else 2, sharex=True, sharey=True)
    for axes, group in zip(panels, groups, strict=True):
        axes.set(title=folded(group[-1]) * crowded)
        for method in group:
            chart.curve(axes, comparison.learning_curve(method), styles[method], method=method)
        chart.mark_shift(axes, comparison.tasks[0])
    if crowded:
        chart.key = {k: style for k, style in chart.key.items() if k == base or k not in styles}
    chart.supxlabel(STEPS)
    chart.supylabel(f"training {score}")
    return chart.finish(f"The {score} of each run's latest training episodes.")


def _learning_by_task(comparison: Comparison) -> Chart | None:
    if len(comparison.tasks) < 2:
        return None
    chart, styles = Chart(comparison), method_styles(comparison)
    for axes, task in zip(chart.panels(len(comparison.tasks), 1.4), comparison.tasks, strict=True):
        axes.set(title=folded(task))
        for method, style in styles.items():
            curve, few = comparison.curve(method, "mean_return", task), len(styles) <= len(COLOURS)
            chart.curve(axes, curve, style, band=few, method=method, task=task)
        chart.mark_shift(axes, task)
    chart.supxlabel(STEPS)
    chart.supylabel("training return")
    return chart.finish("For each task, the raw return of each run's latest training episodes.")


def _shift_together(comparison: Comparison) -> bool:
    """Otherwise a mean over tasks would mix the two sides of a shift."""
    return all(
        len({comparison.correlation_shift(method, task) for task in comparison.tasks}) == 1
        for method in comparison.methods
    )


RETURN_FIGURES: dict[str, Drawing] = {
    "returns": _returns,
    "evaluation": _evaluation,
    "learning": _learning,
    "learning-by-task": _learning_by_task,
}
