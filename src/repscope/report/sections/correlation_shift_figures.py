"""The report's figures of the correlation shift, and of factors in single features."""

from itertools import product

import numpy as np
from matplotlib.ticker import MaxNLocator

from repscope.analysis.statistics.intervals import Sample
from repscope.envs.scenarios import SCENARIOS
from repscope.report.data.comparison import Comparison, Curve
from repscope.report.sections.colours import method_styles
from repscope.report.sections.correlation_shift_tables import factors, scenarios
from repscope.report.sections.drawing import STEPS, Chart, Drawing, folded, short
from repscope.store.manifest import RunName

_FEATURES_SHOWN = 12


def _shift(comparison: Comparison) -> Chart | None:
    """A panel for each task; and for each pair of correlations, if the methods have several."""
    if not comparison.shifted:
        return None
    chart, styles, groups = Chart(comparison), method_styles(comparison), dict[str, list[str]]()
    for method in comparison.methods:
        groups.setdefault(comparison.baselines.get(method, method), []).append(method)
    cases = list(product(comparison.tasks, groups))
    panels = chart.panels(len(cases), 1.8, most=2 if len(cases) <= 8 else 4)
    for axes, (task, base) in zip(panels, cases, strict=True):
        title, keys = folded(task), comparison.keys(base)
        if len(groups) > 1 and "env.correlation" in keys:
            title += f"\nρ from {keys['env.correlation']} to {keys['env.test_correlation']}"
        axes.set(title=title)
        for method in groups[base]:
            curve = _across_shift(comparison, method, task)
            chart.curve(axes, curve, styles[method], method=method, task=task)
        chart.mark_shift(axes, task)
    chart.supxlabel(STEPS)
    chart.supylabel("evaluation return")
    return chart.finish(
        "The return on the split that is being trained on: the training split, and from the shift "
        "on, the test split. The drop at the shift is what a method had not learned."
    )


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


def _scenarios(comparison: Comparison) -> Chart | None:
    if not scenarios(comparison) >= set(shown := SCENARIOS[:4]):
        return None
    chart, styles = Chart(comparison), method_styles(comparison)
    panels = chart.panels(len(comparison.tasks) * len(shown), 1.4)
    for index, (task, scenario) in enumerate(product(comparison.tasks, shown)):
        (axes := panels[index]).set(title=scenario)
        if place := index % len(shown):
            axes.sharey(panels[index - place])
        else:
            axes.set(ylabel=f"{folded(task)}\nreturn")
        for method, style in styles.items():
            curve = comparison.curve(
                method, f"evaluation/{scenario.replace(' ', '_')}_return", task
            )
            chart.curve(axes, curve, style, method=method, task=task, scenario=scenario)
        chart.mark_shift(axes, task)
    chart.supxlabel(STEPS)
    return chart.finish(
        "Each variant of the body in each colour, evaluated by itself. Where the correlation is "
        "above 0.5, A green and B blue are the rare ones."
    )


def _features(comparison: Comparison) -> Chart | None:
    if not (names := factors(comparison)[:4]):
        return None
    chart = Chart(comparison)
    for axes, factor in zip(chart.panels(len(names), 1.7), names, strict=True):
        for method, style in method_styles(comparison).items():
            ranked = [
                sorted(entries[comparison.encoder(method, "critic")]["features"], reverse=True)
                for name, run in comparison.scored.items()
                if name.method == method and (entries := run.factor(factor))
            ]
            if ranked:
                ranks, nats = np.arange(len(ranked[0])) + 1, np.mean(ranked, axis=0)
                axes.plot(ranks, nats, **style)
                chart.record({"method": method, "factor": factor}, rank=ranks, mean=nats)
                chart.key[method] = style
        axes.set(title=folded(factor), xlabel="rank of the feature", ylabel="nats")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.grid(True)
    return chart.finish(
        "The critic's features, from the most informative down, by nearest neighbours and as a "
        "mean over runs. A steep fall means that few features hold the factor."
    )


def _factor_matrix(comparison: Comparison) -> Chart | None:
    """Of each method's first run, with the features in the order of the factor that they hold."""
    shown: dict[str, tuple[RunName, list[str], Sample]] = {}
    for name, run in comparison.scored.items():
        found = run.information.get("disentanglement") if run.information else None
        if found and (own := found["encoders"].get(comparison.encoder(name.method, "critic"))):
            shown.setdefault(name.method, (name, found["factors"], np.array(own["information"])))
    if not shown:
        return None
    chart, height = Chart(comparison), 0.7 + 0.15 * max(len(each[1]) for each in shown.values())
    panels = chart.panels(len(shown), height, most=max(1, int(chart.get_figwidth() / 2.4)))
    top = max(0.1, *(matrix.max() for *_, matrix in shown.values()))
    for axes, (name, names, matrix) in zip(panels, shown.values(), strict=True):
        best = np.argsort(-matrix.max(axis=0), kind="stable")[:_FEATURES_SHOWN]
        order = best[np.argsort(matrix.argmax(axis=0)[best], kind="stable")]
        image = axes.pcolormesh(matrix[:, order], cmap="Blues", vmin=0, vmax=top)
        title = folded(f"{name.method}, seed {name.seed}", 32)
        axes.set(title=title, xlabel="feature", ylim=(len(names), 0))
        axes.set_xticks(np.arange(len(order)) + 0.5, map(str, order))
        axes.set_yticks(np.arange(len(names)) + 0.5, [short(each, 14) for each in names])
        for factor, nats in zip(names, matrix, strict=True):
            chart.record({"method": name.method, "factor": factor}, feature=order, nats=nats[order])
    chart.colorbar(image, ax=panels, label="nats", aspect=8 * chart.get_figheight())
    return chart.finish(
        f"Up to {_FEATURES_SHOWN} of the critic's features in each method's first run, on rows "
        "where the factors are independent. A disentangled latent has one dark cell in each row "
        "and column."
    )


CORRELATION_SHIFT_FIGURES: dict[str, Drawing] = {
    "shift": _shift,
    "scenarios": _scenarios,
    "features": _features,
    "factor-matrix": _factor_matrix,
}
