"""The report's figures of returns and of the four metrics."""

import math
import textwrap
from collections.abc import Callable, Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope.analysis.metrics import METRICS, QUANTITIES
from repscope.analysis.statistics import mean
from repscope.envs.contract import SPLITS
from repscope.report.data.comparison import ROLES, Comparison
from repscope.report.sections.drawing import (
    ENCODER_COLOURS,
    GREY,
    LINE_COLOURS,
    SEED_STYLE,
    Drawing,
    Style,
    bars,
    mark_correlation_shift,
    method_styles,
    new_figure,
    plot,
    short,
    with_legend,
)
from repscope.report.sections.glossary import MEANINGS, SCORE_NAMES
from repscope.report.sections.tables import series


def _learning(comparison: Comparison) -> Figure | None:
    """The mean over tasks. There is none where they shift at different steps."""
    if any(
        len({comparison.correlation_shift(m, t) for t in comparison.tasks}) > 1
        for m in comparison.methods
    ):
        return None
    if len(comparison.methods) > len(LINE_COLOURS):
        return _learning_by_method(comparison)
    styles = method_styles(comparison)
    figure = new_figure(3.0, len(styles))
    axes = figure.subplots()
    drawn = {m: s for m, s in styles.items() if plot(axes, comparison.learning_curve(m), s)}
    axes.set(xlabel="environment steps", ylabel=f"training {SCORE_NAMES[comparison.normalisation]}")
    return with_legend(
        figure, drawn and drawn | mark_correlation_shift(axes, comparison, comparison.tasks[0])
    )


def _learning_by_method(comparison: Comparison) -> Figure | None:
    """A panel for each method, beside the baseline. So many bands in one would hide each other."""
    curves = {m: curve for m in comparison.methods if (curve := comparison.learning_curve(m))}
    baseline = curves.pop(comparison.baseline, None)
    own: Style = {"color": LINE_COLOURS[2], "linewidth": 1.2}
    other: Style = {"color": GREY, "linewidth": 1.2}
    figure, first = new_figure(1.35 * (rows := math.ceil(len(curves) / 4)) + 0.5, 2), None
    for index, (method, curve) in enumerate(curves.items()):
        axes = figure.add_subplot(rows, 4, index + 1, sharex=first, sharey=first)
        first = first or axes
        plot(axes, baseline, other)
        plot(axes, curve, own)
        left, bottom = index % 4 == 0, index >= len(curves) - 4
        axes.set(
            title=textwrap.fill(short(method), 28),
            xlabel="environment steps" if bottom else "",
        )
        axes.tick_params(labelleft=left, labelbottom=bottom)
    figure.supylabel(f"training {SCORE_NAMES[comparison.normalisation]}", fontsize=9)
    key = {"the panel's method": own} | ({comparison.baseline: other} if baseline else {})
    return with_legend(figure, key if curves else {})


def _learning_by_task(comparison: Comparison) -> Figure | None:
    if (tasks := len(comparison.tasks)) < 2:
        return None
    styles, drawn = method_styles(comparison), {}
    key: dict[str, Style] = {}
    rows, columns = math.ceil(tasks / 4), min(tasks, 4)
    few = len(styles) <= len(LINE_COLOURS)  # more bands would hide each other
    figure = new_figure(2.0 * rows + 0.4, len(styles))
    for index, task in enumerate(comparison.tasks):
        axes = figure.add_subplot(rows, columns, index + 1, title=short(task))
        axes.set(ylabel="" if index % columns else "training return")
        axes.set(xlabel="environment steps" if index >= tasks - columns else "")
        for method, style in styles.items():
            if plot(axes, comparison.curve(method, "mean_return", task), style, band=few):
                drawn[method] = style
        key |= mark_correlation_shift(axes, comparison, task)
    return with_legend(figure, drawn and drawn | key)


def _returns(comparison: Comparison) -> Figure | None:
    if len(methods := comparison.methods) < 3:  # the table says as much
        return None
    rows = [(short(method), "") for method in methods]
    figure, panels = bars(rows, 2, lambda row, i: comparison.scores(methods[row], SPLITS[i]))
    panels[1].sharex(panels[0])
    panels[0].autoscale(axis="x")
    for axes, split in zip(panels, SPLITS, strict=True):
        axes.set(title=f"{split} split", xlabel=SCORE_NAMES[comparison.normalisation])
    return with_legend(figure, {"one seed": SEED_STYLE})


def _information(comparison: Comparison) -> Figure | None:
    if not (pairs := list(series(comparison, ("untrained", "observation")))):
        return None
    figure, panels = encoder_bars(comparison, pairs, METRICS)
    key = {"one seed": SEED_STYLE}
    for axes, metric in zip(panels, METRICS, strict=True):
        key |= optimal_lines(comparison, metric, axes.axvline)
        title_metric(axes, metric)
    return with_legend(figure, key)


def _observation(comparison: Comparison) -> Figure | None:
    """What the raw images hold, under each method's policy."""
    measured = [m for m in comparison.methods if comparison.sample(m, "rows/drawn") is not None]
    if len(measured) < 2:
        return None
    pairs = [(method, "observation") for method in measured]
    figure, panels = encoder_bars(comparison, pairs, METRICS, list(map(short, measured)))
    for axes, metric in zip(panels, METRICS, strict=True):
        title_metric(axes, metric, QUANTITIES[metric].replace("Z", "O"))
    return with_legend(figure, {"one seed": SEED_STYLE})


def _markov(comparison: Comparison) -> Figure | None:
    if not (pairs := list(series(comparison, ()))):
        return None
    figure, (axes,) = encoder_bars(comparison, pairs, ["markov"])
    axes.set_title(f"Markov score: {QUANTITIES['inverse']} + {QUANTITIES['forward']}")
    return with_legend(figure, {"one seed": SEED_STYLE})


def encoder_bars(
    comparison: Comparison,
    pairs: list[tuple[str, str]],
    metrics: Sequence[str],
    labels: list[str] | None = None,
) -> tuple[Figure, list[Axes]]:
    labels = labels or [
        f"{short(comparison.label(m, e))}: {e}".removeprefix("(reference): ") for m, e in pairs
    ]
    figure, panels = bars(
        [(label, encoder) for label, (_, encoder) in zip(labels, pairs, strict=True)],
        len(metrics),
        lambda row, i: comparison.sample(pairs[row][0], f"{pairs[row][1]}_{metrics[i]}"),
    )
    for axes in panels:
        axes.set(xlabel="nats")
    return figure, panels


def _information_in_training(comparison: Comparison) -> Figure | None:
    """One row of panels; or, where encoders would share a colour, a row for each role."""
    pairs, styles = list(series(comparison, ())), method_styles(comparison)
    if len({encoder for _, encoder in pairs}) == len(pairs):
        lines = {
            "nats": [(m, e, f"{short(m)}: {e}", {"color": ENCODER_COLOURS[e]}) for m, e in pairs]
        }
    else:
        lines = {
            f"{role}'s nats": [(m, comparison.encoder(m, role), m, s) for m, s in styles.items()]
            for role in ROLES
        }
    figure = new_figure(0.7 + 2.1 * len(lines), len(styles))
    panels = figure.subplots(len(lines), len(METRICS), sharex=True, sharey="col", squeeze=False)
    drawn: dict[str, Style] = {}
    key: dict[str, Style] = {}
    for row, (label, own) in zip(panels, lines.items(), strict=True):
        row[0].set(ylabel=label)
        for axes, metric in zip(row, METRICS, strict=True):
            for method, encoder, name, style in own:
                if plot(axes, comparison.curve(method, f"information/{encoder}/{metric}"), style):
                    drawn[name] = style
            key |= optimal_lines(comparison, metric, axes.axhline)
    for top, bottom, metric in zip(panels[0], panels[-1], METRICS, strict=True):
        title_metric(top, metric)
        bottom.set(xlabel="environment steps")
    return with_legend(figure, drawn | key if drawn else {})


def optimal_lines(
    comparison: Comparison, metric: str, line: Callable[..., Artist]
) -> dict[str, Style]:
    """Draw the optimal representations' values, where known, and give their legend entries."""
    key = {}
    for role, dashes in zip(ROLES, ((0, (4, 2)), (0, (1.5, 1.5))), strict=True):
        sample = comparison.sample(comparison.reference_method or "", f"optimal_{role}_{metric}")
        if sample is not None:
            style = {"color": ENCODER_COLOURS[role], "linestyle": dashes, "linewidth": 1.3}
            line(mean(sample), **style)
            key[f"optimal {role}"] = style
    return key


def title_metric(axes: Axes, metric: str, quantity: str = "") -> None:
    axes.set_title(f"{metric}: {quantity or QUANTITIES[metric]}\n{MEANINGS[metric].subject}")


FIGURES: dict[str, Drawing] = {
    "returns": _returns,
    "learning": _learning,
    "learning-by-task": _learning_by_task,
    "information": _information,
    "information-in-training": _information_in_training,
    "observation": _observation,
    "markov": _markov,
}
