"""The report's figures of probes, layers and geometry."""

import math
import textwrap

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope.analysis.metrics import METRICS
from repscope.analysis.results import LatentMap
from repscope.analysis.similarity import Matrix, draw_similarity
from repscope.analysis.statistics import mean
from repscope.report.data.comparison import PROBE, Comparison
from repscope.report.sections.drawing import (
    ENCODER_COLOURS,
    SEED_STYLE,
    Drawing,
    Style,
    method_styles,
    new_figure,
    short,
    with_legend,
)
from repscope.report.sections.figures import encoder_bars, optimal_lines, title_metric
from repscope.report.sections.tables import series
from repscope.store.results import InformationFile

_PAPER: Style = {
    "color": "black",
    "marker": "D",
    "markersize": 5,
    "markerfacecolor": "white",
    "linestyle": "",
}
_MOST_MAPS, _MOST_MATRICES, _COLOURED = 6, 12, 10


def _probes(comparison: Comparison) -> Figure | None:
    if not (comparison.lead and (pairs := list(series(comparison, ("untrained", "observation"))))):
        return None
    figure, panels = encoder_bars(comparison, pairs, [metric + PROBE for metric in METRICS])
    key = {"one seed": SEED_STYLE, "the paper's estimate": _PAPER}
    for axes, metric in zip(panels, METRICS, strict=True):
        for row, (method, encoder) in enumerate(pairs):
            if (paper := comparison.sample(method, f"{encoder}_{metric}")) is not None:
                axes.plot(mean(paper), row, **_PAPER, zorder=1.9)
        key |= optimal_lines(comparison, metric + PROBE, axes.axvline)
        title_metric(axes, metric)
    return with_legend(figure, key)


def _depth(comparison: Comparison) -> Figure | None:
    """A row of panels for each list of layers, as depth means something only within one."""
    pairs, firsts = list(series(comparison, ())), _first_results(comparison)
    alike: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for method, encoder in pairs:
        if layers := tuple(firsts[method].get("layers", {}).get(encoder, ())):
            alike.setdefault(layers, []).append((method, encoder))
    if not alike:
        return None
    styles, drawn = method_styles(comparison), {}
    by_encoder = len({encoder for _, encoder in pairs}) == len(pairs)
    figure = new_figure(0.7 + 2.2 * len(alike), len(pairs))
    panels = figure.subplots(len(alike), len(METRICS), squeeze=False)
    for row, (layers, own) in zip(panels, alike.items(), strict=True):
        row[0].set(ylabel="nats, by a linear probe")
        for axes, metric in zip(row, METRICS, strict=True):
            for method, encoder in own:
                found = [
                    comparison.sample(method, f"layers/{encoder}/{n}/{metric}") for n in layers
                ]
                colour = ENCODER_COLOURS[encoder] if by_encoder else styles[method]["color"]
                style = {"color": colour, "marker": "o", "markersize": 3}
                style["linestyle"] = "--" if encoder == "critic" else "-"
                axes.plot([np.nan if each is None else mean(each) for each in found], **style)
                drawn[f"{method}: {encoder}"] = style
            axes.set_xticks(range(len(layers)), layers, rotation=30 * (len(layers) > 4))
            axes.update_datalim([(0, 0)])
            axes.autoscale(axis="y")
            axes.grid(True)
            title_metric(axes, metric)
    return with_legend(figure, drawn)


def _similarity(comparison: Comparison) -> Figure | None:
    """Across methods where they were measured on the same rows; else within each."""
    matrices: dict[str, list[Matrix]] = {}
    if comparison.same_data:
        matrices["on the same observations"] = [e["cka"] for e in comparison.same_data.values()]
    else:
        for name, run in comparison.scored.items():
            if run.information and "cka" in run.information:
                matrices.setdefault(name.method, []).append(run.information["cka"])
    if not (shown := list(matrices.items())[:_MOST_MATRICES]):
        return None
    columns, size = min(len(shown), 4), max(len(each[0]) for _, each in shown)
    figure = new_figure((1.9 + 0.25 * size) * (rows := math.ceil(len(shown) / columns)), 0)
    for index, (title, each) in enumerate(shown, 1):
        means = {a: {b: _mean([m[a][b] for m in each]) for b in each[0]} for a in each[0]}
        draw_similarity(figure.add_subplot(rows, columns, index, title=short(title)), means)
    return figure


def _maps(comparison: Comparison) -> Figure | None:
    maps = {m: each["map"] for m, each in _first_results(comparison).items() if "map" in each}
    pairs = [(m, encoder) for m in maps for encoder in comparison.encoders(m)][:_MOST_MAPS]
    if not pairs:
        return None
    figure = new_figure(2.3 * len(pairs) + 0.3, 0)
    for row, (method, encoder) in zip(
        figure.subplots(len(pairs), 3, squeeze=False), pairs, strict=True
    ):
        label = textwrap.fill(f"{short(method)}: {encoder}", 30)
        row[0].set(ylabel=f"{label}\n{maps[method]['variance'][encoder]:.0%} of the variance")
        _draw_map(list(row), maps[method], encoder)
    return figure


def _draw_map(panels: list[Axes], found: LatentMap, encoder: str) -> None:
    x, y = np.array(found["points"][encoder])
    colourings = {"level": found["level"], "value": found["value"], "action": found["action"]}
    for axes, (name, values) in zip(panels, colourings.items(), strict=True):
        axes.set(xticks=[], yticks=[], title=f"by {name}" if values else "no levels are known")
        if name == "value" or (name == "action" and not found["discrete_action"]):
            dots = axes.scatter(x, y, c=values, s=7, linewidths=0)
            axes.figure.colorbar(dots, ax=axes, shrink=0.85)
        elif values:
            labels, counts = np.unique(values, return_counts=True)
            commonest = sorted(labels[np.argsort(-counts, kind="stable")[:_COLOURED]])
            rest = ~np.isin(values, commonest)
            axes.scatter(x[rest], y[rest], c="#dddddd", s=7, linewidths=0)
            for index, label in enumerate(commonest):
                own, text = np.array(values) == label, str(label).removesuffix(".0")
                axes.scatter(
                    x[own], y[own], color=colormaps["tab10"](index), s=10, linewidths=0, label=text
                )
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=7, handletextpad=0)


def _first_results(comparison: Comparison) -> dict[str, InformationFile]:
    """Of each method's first run that has been measured."""
    firsts: dict[str, InformationFile] = {}
    for name, run in comparison.scored.items():
        if run.information:
            firsts.setdefault(name.method, run.information)
    return firsts


def _mean(values: list[float | None]) -> float | None:
    return None if None in values else float(np.array(values).mean())


PROBE_FIGURES: dict[str, Drawing] = {
    "probes": _probes,
    "depth": _depth,
    "similarity": _similarity,
    "latent-map": _maps,
}
