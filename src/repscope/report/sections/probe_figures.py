"""The report's figures of layers and geometry."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from repscope.analysis.geometry.similarity import Matrix, draw_similarity
from repscope.analysis.measuring.measurer import METRICS
from repscope.analysis.results import LatentMap
from repscope.analysis.statistics.intervals import mean
from repscope.report.data.comparison import Comparison
from repscope.report.sections.colours import Style, encoder_style
from repscope.report.sections.drawing import Chart, Drawing, folded, short
from repscope.report.sections.metric_figures import metric_title
from repscope.report.sections.tables import series
from repscope.store.results import InformationFile

_MOST_MAPS, _MOST_MATRICES, _COLOURED = 6, 12, 8


def _depth(comparison: Comparison) -> Chart | None:
    """A row of panels for each list of layers, as depth means something only within one."""
    firsts, alike = _first_results(comparison), dict[tuple[str, ...], list[tuple[str, str]]]()
    for method, encoder in series(comparison, ()):
        if layers := tuple(firsts[method].get("layers", {}).get(encoder, ())):
            alike.setdefault(layers, []).append((method, encoder))
    if not alike:
        return None
    panels = (chart := Chart(comparison)).panels(len(alike) * len(METRICS), 1.9)
    for axes, (layers, metric) in zip(panels, product(alike, METRICS), strict=True):
        for method, encoder in alike[layers]:
            found = [comparison.sample(method, f"layers/{encoder}/{n}/{metric}") for n in layers]
            nats = [np.nan if each is None else mean(each) for each in found]
            style: Style = encoder_style(comparison, method, encoder) | {"marker": "."}
            axes.plot(nats, **style)
            chart.key[f"{method}: {encoder}"] = style
            about = {"method": method, "encoder": encoder, "metric": metric}
            chart.record(about, layer=layers, mean=nats)
        axes.set_xticks(range(len(layers)), [short(name, 14) for name in layers], rotation=90)
        axes.update_datalim([(0, 0)])
        axes.autoscale(axis="y")
        axes.grid(True)
        axes.set(title=metric_title(metric), ylabel="nats" * (metric == METRICS[0]))
    return chart.finish(
        "What a linear probe reads from each layer, as a mean over seeds. It can rise with depth, "
        "where a layer makes linear what was already there. Wide layers are pooled to at most "
        "1,024 numbers."
    )


def _similarity(comparison: Comparison) -> Chart | None:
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
    chart, size = Chart(comparison), max(len(each[0]) for _, each in shown)
    side = min(0.9 + 0.3 * size + 0.7 * bool(comparison.same_data), width := chart.get_figwidth())
    panels = chart.panels(len(shown), side, most=int(width / side))
    for axes, (title, each) in zip(panels, shown, strict=True):
        means = {a: {b: _mean([m[a][b] for m in each]) for b in each[0]} for a in each[0]}
        draw_similarity(axes, means, most_labelled=int((width - 1.2) / 0.27), font_size=7)
        axes.set(title=folded(title, 26))
        for a, b in product(means, means):
            chart.rows.append({"of": title, "first": a, "second": b, "CKA": means[a][b]})
    return chart.finish(
        "Linear CKA, as a mean over runs: 1 for latents that are the same but for rotation and "
        "scale, and near 0 for unrelated ones."
    )


def _maps(comparison: Comparison) -> Chart | None:
    maps = {m: each["map"] for m, each in _first_results(comparison).items() if "map" in each}
    if not (pairs := [(m, e) for m in maps for e in comparison.encoders(m)][:_MOST_MAPS]):
        return None
    chart = Chart(comparison)
    panels = chart.panels(3 * len(pairs), 1.35, most=3, margin=-0.5)
    for index, (method, encoder) in enumerate(pairs):
        row, found = panels[3 * index : 3 * index + 3], maps[method]
        row[0].set(ylabel=f"{folded(method)}\n{encoder}: {found['variance'][encoder]:.0%}")
        _draw_map(row, found, encoder)
        x, y = found["points"][encoder]
        colourings = {name: values for name, values in _colourings(found).items() if values}
        chart.record({"method": method, "encoder": encoder}, x=x, y=y, **colourings)
    return chart.finish(
        "Latents of each method's first run on their first two principal components, which hold "
        f"the share of the variance shown. Only the {_COLOURED} commonest labels have a colour. "
        "What the map does not show may lie in other directions."
    )


def _colourings(found: LatentMap) -> dict[str, Any]:
    return {"level": found["level"], "value": found["value"], "action": found["action"]}


def _draw_map(panels: list[Axes], found: LatentMap, encoder: str) -> None:
    x, y = np.array(found["points"][encoder])
    for axes, (name, values) in zip(panels, _colourings(found).items(), strict=True):
        axes.set(xticks=[], yticks=[], title=f"by {name}" if values else "no levels are known")
        if name == "value" or (name == "action" and not found["discrete_action"]):
            dots = axes.scatter(x, y, c=values, s=3, linewidths=0)
            axes.figure.colorbar(dots, ax=axes, shrink=0.85)
        elif values:
            labels, counts = np.unique(values, return_counts=True)
            commonest = sorted(labels[np.argsort(-counts, kind="stable")[:_COLOURED]])
            rest = ~np.isin(values, commonest)
            axes.scatter(x[rest], y[rest], c="#dddddd", s=3, linewidths=0)
            for index, label in enumerate(commonest):
                own, text = np.array(values) == label, str(label).removesuffix(".0")
                axes.scatter(
                    x[own], y[own], color=colormaps["tab10"](index), s=5, linewidths=0, label=text
                )
            tight = dict.fromkeys(
                ("handletextpad", "labelspacing", "borderpad", "borderaxespad"), 0
            )
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.2, **tight)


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
    "depth": _depth,
    "similarity": _similarity,
    "latent-map": _maps,
}
