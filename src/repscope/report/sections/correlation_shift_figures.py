"""The report's figures of evaluations during training, and of factors in single features."""

import math
from itertools import product

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from repscope.envs.scenarios import SCENARIOS
from repscope.report.data.comparison import Comparison, Curve
from repscope.report.sections.correlation_shift_tables import factors, scenarios
from repscope.report.sections.drawing import (
    Drawing,
    Style,
    mark_correlation_shift,
    method_styles,
    new_figure,
    plot,
    short,
    with_legend,
)

_FEATURES_SHOWN = 12


def _evaluation(comparison: Comparison) -> Figure | None:
    """A panel for each task; and for each pair of correlations, if the methods have several."""
    styles, drawn = method_styles(comparison), {}
    groups: dict[str, list[str]] = {}
    for method in comparison.methods:
        groups.setdefault(comparison.baselines.get(method, method), []).append(method)
    key: dict[str, Style] = {}
    count = len(comparison.tasks) * len(groups)
    columns = min(count, 2 if count <= 8 else 4)
    rows = math.ceil(count / max(columns, 1))
    figure = new_figure(2.4 * rows + 0.6, len(styles))
    for index, (task, base) in enumerate(product(comparison.tasks, groups)):
        title, keys = short(task), comparison.keys(base)
        if len(groups) > 1 and "env.correlation" in keys:
            title += f": ρ from {keys['env.correlation']} to {keys['env.test_correlation']}"
        axes = figure.add_subplot(rows, columns, index + 1, title=title)
        axes.set(ylabel="" if index % columns else "evaluation return")
        axes.set(xlabel="environment steps" if index >= count - columns else "")
        for method in groups[base]:
            if plot(axes, _across_shift(comparison, method, task), styles[method]):
                drawn[method] = styles[method]
        key |= mark_correlation_shift(axes, comparison, task)
    return with_legend(figure, drawn and drawn | key)


def _across_shift(comparison: Comparison, method: str, task: str) -> Curve | None:
    """The training split's curve up to the shift, then the test split's. Both have that step."""
    train, test = (
        comparison.curve(method, f"evaluation/{s}_return", task) for s in ("train", "test")
    )
    if not (train and test and (shift := comparison.correlation_shift(method, task))):
        return train
    before, after = train.steps <= shift, test.steps >= shift
    return Curve(
        np.r_[train.steps[before], test.steps[after]],
        np.r_[train.values[before], test.values[after]],
    )


def _scenarios(comparison: Comparison) -> Figure | None:
    styles, drawn, tasks = method_styles(comparison), {}, comparison.tasks
    if not scenarios(comparison) >= set(SCENARIOS[:4]):
        return None
    key: dict[str, Style] = {}
    figure = new_figure(1.9 * len(tasks) + 0.8, len(styles))
    panels = figure.subplots(len(tasks), 4, sharex="row", sharey="row", squeeze=False)
    for row, task in zip(panels, tasks, strict=True):
        row[0].set(ylabel=f"{short(task)}\nreturn")
        for axes, scenario in zip(row, SCENARIOS, strict=False):
            axes.set(title=scenario, xlabel="environment steps" if task == tasks[-1] else "")
            logged = f"evaluation/{scenario.replace(' ', '_')}_return"
            for method, style in styles.items():
                if plot(axes, comparison.curve(method, logged, task), style):
                    drawn[method] = style
            key |= mark_correlation_shift(axes, comparison, task)
    return with_legend(figure, drawn and drawn | key)


def _features(comparison: Comparison) -> Figure | None:
    if not (names := factors(comparison)[:4]):
        return None
    styles, drawn = method_styles(comparison), {}
    figure = new_figure(2.8, len(styles))
    for axes, factor in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for method, style in styles.items():
            ranked = [
                sorted(entries[comparison.encoder(method, "critic")]["features"], reverse=True)
                for name, run in comparison.scored.items()
                if name.method == method and (entries := run.factor(factor))
            ]
            if ranked:
                axes.plot(np.arange(len(ranked[0])) + 1, np.mean(ranked, axis=0), **style)
                drawn[method] = style
        axes.set(title=short(factor), xlabel="rank of the feature", ylabel="nats")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(True)
    return with_legend(figure, drawn)


def _factor_matrix(comparison: Comparison) -> Figure | None:
    """Of each method's first run, with the features in the order of the factor that they hold."""
    shown = {}
    for name, run in comparison.scored.items():
        found = run.information.get("disentanglement") if run.information else None
        if found and (own := found["encoders"].get(comparison.encoder(name.method, "critic"))):
            shown.setdefault(name.method, (name, found["factors"], np.array(own["information"])))
    if not shown:
        return None
    lines = math.ceil(len(shown) / (columns := min(len(shown), 3)))
    figure = new_figure(lines * (0.9 + 0.25 * max(len(each[1]) for each in shown.values())), 0)
    top = max(0.1, *(matrix.max() for *_, matrix in shown.values()))
    for index, (name, names, matrix) in enumerate(shown.values(), 1):
        best = np.argsort(-matrix.max(axis=0), kind="stable")[:_FEATURES_SHOWN]
        order = best[np.argsort(matrix.argmax(axis=0)[best], kind="stable")]
        axes = figure.add_subplot(lines, columns, index, xlabel="feature")
        image = axes.pcolormesh(matrix[:, order], cmap="Blues", vmin=0, vmax=top)
        axes.set(title=f"{short(name.method)}, seed {name.seed}", ylim=(len(names), 0))
        axes.set_xticks(np.arange(len(order)) + 0.5, map(str, order))
        axes.set_yticks(np.arange(len(names)) + 0.5, map(short, names))
    figure.colorbar(image, ax=figure.axes, label="nats", aspect=12 * lines)
    return figure


CORRELATION_SHIFT_FIGURES: dict[str, Drawing] = {
    "evaluation": _evaluation,
    "scenarios": _scenarios,
    "features": _features,
    "factor-matrix": _factor_matrix,
}
