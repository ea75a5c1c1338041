"""The report's figures of the four metrics."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from repscope.analysis.measuring.measurer import METRICS, QUANTITIES
from repscope.analysis.statistics.intervals import mean
from repscope.report.data.comparison import NEIGHBOURS, PROBE, ROLES, Comparison
from repscope.report.sections.colours import GREY, Style, bar_style, encoder_style, method_styles
from repscope.report.sections.drawing import STEPS, Chart, Drawing
from repscope.report.sections.tables import series

_PAPER: Style = {
    "color": "black",
    "marker": "D",
    "markersize": 3.5,
    "markerfacecolor": "white",
    "markeredgewidth": 0.7,
    "linestyle": "",
}
_REFERENCES = "Untrained is the encoder before any learning, and observation the raw image."
_MOST_IN_A_PANEL = 4


def _probes(comparison: Comparison) -> Chart | None:
    if not (pairs := list(series(comparison, ("untrained", "observation")))):
        return None
    chart = Chart(comparison)
    for axes, metric in zip(_bars(chart, comparison, pairs, PROBE), METRICS, strict=True):
        for row, (method, encoder) in enumerate(pairs):
            quantity = metric + NEIGHBOURS
            if (paper := comparison.sample(method, f"{encoder}_{quantity}")) is not None:
                axes.plot(mean(paper), row, **_PAPER, zorder=1.9)
                chart.estimate(paper, row=_label(comparison, method, encoder), quantity=quantity)
    chart.key["by neighbours"] = _PAPER
    return chart.finish(
        "What each encoder holds. Bars are by probes, which are scored on episodes that they never "
        "saw. Diamonds are the estimate of Garcin et al., from nearest neighbours.",
        _REFERENCES,
        _optimal_in_words(chart),
    )


def _neighbours(comparison: Comparison) -> Chart | None:
    if not (pairs := list(series(comparison, ("untrained", "observation")))):
        return None
    _bars(chart := Chart(comparison), comparison, pairs, NEIGHBOURS)
    return chart.finish(
        "What each encoder holds, by nearest neighbours.",
        _REFERENCES,
        _optimal_in_words(chart),
        f"A reference is measured on the steps that {comparison.reference_method} played"
        + (", unless it names another method." if len(comparison.methods) > 1 else "."),
    )


def _observation(comparison: Comparison) -> Chart | None:
    measured = [m for m in comparison.methods if comparison.sample(m, "rows/drawn") is not None]
    if len(measured) < 2:
        return None
    panels = (chart := Chart(comparison)).bars(
        [(method, bar_style(comparison, method)) for method in measured],
        METRICS,
        lambda row, metric: comparison.sample(measured[row], f"observation_{metric}"),
    )
    for axes, metric in zip(panels, METRICS, strict=True):
        axes.set(title=metric_title(metric).replace("Z", "O"), xlabel="nats")
    return chart.finish(
        "What the raw image O holds on each method's own steps, by probes. These "
        "differ only by where each policy goes."
    )


def _markov(comparison: Comparison) -> Chart | None:
    if not (pairs := list(series(comparison, ()))):
        return None
    (axes,) = _encoder_bars(chart := Chart(comparison), comparison, pairs, ["markov"])
    axes.set(title=f"{QUANTITIES['inverse']} + {QUANTITIES['forward']}", xlabel="nats")
    return chart.finish("The Markov score: inverse plus forward, by probes.")


def _over_training(comparison: Comparison, *, snapshots: bool) -> Chart | None:
    """One row of panels; or, where that would be crowded, a row for each role."""
    pairs = list(series(comparison, ()))
    logged = "snapshots/{}_{}" if snapshots else "information/{}/{}"
    if not any(comparison.curve(m, logged.format(encoder, "value")) for m, encoder in pairs):
        return None
    lines = {"nats": [(m, e, f"{m}: {e}", encoder_style(comparison, m, e)) for m, e in pairs]}
    if len(pairs) > _MOST_IN_A_PANEL:
        styles = method_styles(comparison).items()
        lines = {
            f"{role}'s nats": [(m, comparison.encoder(m, role), m, style) for m, style in styles]
            for role in ROLES
        }
    chart = Chart(comparison)
    panels = chart.panels(len(lines) * len(METRICS), 1.55, sharex=True)
    for axes, (label, metric) in zip(panels, product(lines, METRICS), strict=True):
        axes.set(title=metric_title(metric), ylabel=label * (metric == METRICS[0]))
        for method, encoder, name, style in lines[label]:
            curve = comparison.curve(method, logged.format(encoder, metric))
            chart.curve(axes, curve, style, line=name, encoder=encoder, metric=metric)
        for method in comparison.reference_methods("untrained") * snapshots:
            if (found := comparison.sample(method, f"untrained_{metric}")) is not None:
                chart.key["untrained"] = {"color": GREY, "linestyle": "-."}
                axes.axhline(mean(found), **chart.key["untrained"])
                chart.record({"line": "untrained", "metric": metric}, mean=mean(found))
        _optimal_lines(chart, comparison, metric, axes.axhline)
    chart.supxlabel(STEPS)
    if snapshots:
        return chart.finish(
            "What the encoders held over training, by probes. All "
            "of a run's weights are measured on the same observations, from its trained policy."
        )
    return chart.finish(
        "What the encoders held over training, by probes. Each point is measured on "
        "steps played by the policy of that moment, so it reflects that policy too."
    )


def metric_title(metric: str) -> str:
    return f"{metric}\n{QUANTITIES[metric]}"


def _bars(
    chart: Chart, comparison: Comparison, pairs: list[tuple[str, str]], kind: str
) -> list[Axes]:
    panels = _encoder_bars(chart, comparison, pairs, [metric + kind for metric in METRICS])
    for axes, metric in zip(panels, METRICS, strict=True):
        _optimal_lines(chart, comparison, metric + kind, axes.axvline)
        axes.set(title=metric_title(metric), xlabel="nats")
    return panels


def _encoder_bars(
    chart: Chart, comparison: Comparison, pairs: list[tuple[str, str]], quantities: Sequence[str]
) -> list[Axes]:
    return chart.bars(
        [(_label(comparison, *pair), bar_style(comparison, *pair)) for pair in pairs],
        quantities,
        lambda row, quantity: comparison.sample(pairs[row][0], f"{pairs[row][1]}_{quantity}"),
    )


def _label(comparison: Comparison, method: str, encoder: str) -> str:
    return f"{comparison.label(method, encoder)}: {encoder}".removeprefix("(reference): ")


def _optimal_lines(
    chart: Chart, comparison: Comparison, quantity: str, line: Callable[..., Artist]
) -> None:
    for role, dashes in zip(ROLES, ((0, (4, 2)), (0, (1, 1.5))), strict=True):
        sample = comparison.sample(comparison.reference_method or "", f"optimal_{role}_{quantity}")
        if sample is not None:
            name, style = (
                f"optimal {role}",
                {"color": "black", "linestyle": dashes, "linewidth": 0.8},
            )
            line(mean(sample), **style)
            chart.key[name] = style
            chart.record({"reference": name, "quantity": quantity}, mean=mean(sample))


def _optimal_in_words(chart: Chart) -> str:
    return ("optimal actor" in chart.key) * (
        "The optimal actor keeps only the right action, and the optimal critic only the best "
        "return still possible."
    )


METRIC_FIGURES: dict[str, Drawing] = {
    "information": _probes,
    "snapshots": partial(_over_training, snapshots=True),
    "neighbours": _neighbours,
    "information-in-training": partial(_over_training, snapshots=False),
    "observation": _observation,
    "markov": _markov,
}
