"""The report's figures of returns, at the end and over training."""

import numpy as np

from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import Measure
from repscope.report.data.samples import Curve
from repscope.report.sections.chart import STEPS, Chart
from repscope.report.sections.colours import method_line
from repscope.report.sections.drawing import Drawing
from repscope.report.sections.measure_tables import Row, scenario_returns

_GROUPS = {"train": "splits", "test": "splits", "gap": ""}
"""The two splits are drawn on one scale."""


def returns(comparison: Comparison) -> Chart:
    drawing, rows = Drawing(comparison), [Row(method) for method in comparison.methods]
    for split, group in _GROUPS.items() if len(rows) > 1 else ():
        score = comparison.score(split)
        drawing.dots(score.title, rows, dict.fromkeys(rows, score), group=group)
    return drawing.finish("Each split at the end, and the generalisation gap between them.")


def evaluation(comparison: Comparison) -> Chart:
    drawing = Drawing(comparison)
    for task in [None] if _can_pool(comparison) else comparison.tasks:
        for split, group in _GROUPS.items():
            score = comparison.score(split)
            title = f"{score.title} on {task}" if task else score.title
            drawing.curves(title, score, task, group and f"{group} {task}")
    caption = "Both splits over training, and the gap between them."
    return drawing.finish(caption, x_label=STEPS, most_columns=3)


def learning(comparison: Comparison) -> Chart:
    drawing, score = Drawing(comparison), comparison.score("mean")
    if _can_pool(comparison):
        drawing.curves(score.title, score)
    return drawing.finish(
        "This is the mean over each run's latest training episodes.", x_label=STEPS
    )


def learning_by_task(comparison: Comparison) -> Chart:
    drawing = Drawing(comparison)
    for task in comparison.tasks if len(comparison.tasks) > 1 else ():
        drawing.curves(task, Measure("mean_return"), task)
    caption = "For each task, the raw return of each run's latest training episodes."
    return drawing.finish(caption, x_label=STEPS)


def _can_pool(comparison: Comparison) -> bool:
    """A mean over tasks needs one scale, and must not mix the two sides of a shift."""
    return comparison.tasks_of(comparison.score("test")) == [None] and all(
        len({comparison.correlation_shift(method, task) for task in comparison.tasks}) == 1
        for method in comparison.methods
    )


def shift(comparison: Comparison) -> Chart:
    """A panel for each task; and for each pair of correlations, if the methods have several."""
    drawing, groups = Drawing(comparison), dict[str, list[str]]()
    for method in comparison.methods if comparison.shifted else ():
        groups.setdefault(comparison.baselines.get(method, method), []).append(method)
    for task in comparison.tasks:
        for base, methods in groups.items():
            title, keys = task, comparison.keys[base]
            if len(groups) > 1 and "env.correlation" in keys:
                title += f", ρ from {keys['env.correlation']} to {keys['env.test_correlation']}"
            panel = drawing.panel(title, y_label="evaluation return")
            for method in methods:
                line, about = method_line(comparison, method), {"method": method, "task": task}
                drawing.curve(panel, _across_shift(comparison, method, task), line, about)
            drawing.mark_shift(panel, task)
    caption = (
        "The return on the split that is being trained on: the training split, and from the shift "
        "on, the test split. The drop at the shift is what a method had not learned."
    )
    return drawing.finish(caption, x_label=STEPS, most_columns=2)


def _across_shift(comparison: Comparison, method: str, task: str) -> Curve | None:
    """The training split's curve up to the shift, then the test split's. Both have that step."""
    train, test = (
        comparison.curve(method, Measure(f"{s}_return"), task) for s in ("train", "test")
    )
    step = comparison.correlation_shift(method, task)
    if not (train and test and step):
        return train
    before, after = train.steps <= step, test.steps >= step
    return Curve(
        np.r_[train.steps[before], test.steps[after]],
        np.r_[train.values[before], test.values[after]],
    )


def scenarios(comparison: Comparison) -> Chart:
    drawing = Drawing(comparison)
    for task in comparison.tasks:
        for scenario, name in list(scenario_returns(comparison))[:4]:
            drawing.curves(f"{scenario} on {task}", Measure(name), task, group=task)
    caption = (
        "The return of each variant of the body in each colour, evaluated by itself. Where the "
        "correlation is above 0.5, A green and B blue are the rare ones."
    )
    return drawing.finish(caption, x_label=STEPS)
