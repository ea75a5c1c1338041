"""The report's pictures of latents: their similarity, their map, and their single features."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from repscope.analysis.results import LatentMap
from repscope.analysis.statistics.intervals import mean
from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import Measure
from repscope.report.sections.chart import Chart, Line, Panel, Trace
from repscope.report.sections.colours import COLOURS, method_line
from repscope.report.sections.drawing import Drawing
from repscope.report.sections.measure_tables import variables

_MOST_MAPS, _MOST_MATRICES, _MOST_FEATURES, _SHADES = 6, 12, 12, 5


def similarity(comparison: Comparison) -> Chart:
    """Across methods where they were measured on the same rows; else within each."""
    matrices = {}
    if comparison.same_data:
        tables = [pd.DataFrame(each["cka"], dtype=float) for each in comparison.same_data.values()]
        matrices["on the same observations"] = pd.concat(tables).groupby(level=0, sort=False).mean()
    for method in () if matrices else comparison.methods[:_MOST_MATRICES]:
        results = comparison.samples.measures("result", method)
        pairs = [each for each in results if each.name.startswith("cka/")]
        matrix = matrices[method] = pd.DataFrame(dtype=float)
        for pair in pairs:
            sample = comparison.sample(method, pair)
            found = np.nan if sample is None else mean(sample)
            matrix.loc[pair.network, pair.name.removeprefix("cka/")] = found
    drawing = Drawing(comparison)
    for title, matrix in matrices.items():
        if matrix.size > 1:
            ticks, shades = dict(enumerate(matrix.columns)), matrix.to_numpy(float)
            drawing.panel(title, rows=list(matrix.index), x_ticks=ticks, shades=shades)
            for first, own in zip(matrix.index, shades, strict=True):
                drawing.record({"of": title, "first": first}, second=list(matrix.columns), CKA=own)
    caption = (
        "Linear CKA, as a mean over runs: 1 for latents that are the same but for rotation and "
        "scale, and near 0 for unrelated ones."
    )
    return drawing.finish(caption, most_columns=3)


def latent_maps(comparison: Comparison) -> Chart:
    drawing, maps = Drawing(comparison), dict[str, LatentMap]()
    for run in comparison.scored.values():
        if run.information and "map" in run.information:
            maps.setdefault(run.name.method, run.information["map"])
    pairs = [(method, encoder) for method in maps for encoder in comparison.encoders[method]]
    for method, encoder in pairs[:_MOST_MAPS]:
        found, (x, y) = maps[method], np.array(maps[method]["points"][encoder])
        every = {"level": found["level"], "value": found["value"], "action": found["action"]}
        colourings = {name: values for name, values in every.items() if values}
        for name, values in colourings.items():
            title = f"{method}: {encoder} ({found['variance'][encoder]:.0%}), by {name}"
            is_label = name == "level" or (name == "action" and found["discrete_action"])
            panel = drawing.panel(title, has_own_key=True)
            _colour(panel, x, y, np.array(values), method, is_label=is_label)
        drawing.record({"method": method, "encoder": encoder}, x=x, y=y, **colourings)
    caption = (
        "Latents of each method's first run on their first two principal components, which hold "
        f"the share of the variance shown. Only the {len(COLOURS)} commonest labels have a colour. "
        "What the map does not show may lie in other directions."
    )
    return drawing.finish(caption, most_columns=3)


def _colour(panel: Panel, x: Any, y: Any, values: Any, method: str, *, is_label: bool) -> None:
    """Labels have a colour each. Numbers are cut into a few ranges, from dark to light."""
    if is_label:
        labels = sorted(pd.Series(values).value_counts().index[: len(COLOURS)])
        groups = {Line("other", "#dddddd"): ~np.isin(values, labels)}
        groups |= {Line(f"{k:.0f}", c): values == k for k, c in zip(labels, COLOURS, strict=False)}
    else:
        tops = np.unique(np.quantile(values, np.arange(1, _SHADES + 1) / _SHADES))
        colours = map(to_hex, colormaps["viridis"](np.linspace(0, 0.95, len(tops))))
        lines = [Line(f"to {top:.3g}", each) for top, each in zip(tops, colours, strict=True)]
        groups = {line: tops.searchsorted(values) == place for place, line in enumerate(lines)}
    for line, own in groups.items():
        if own.any():
            panel.traces.append(Trace("dots", line._replace(method=method), x[own], y[own]))


def features(comparison: Comparison) -> Chart:
    drawing = Drawing(comparison)
    for factor in variables(comparison, "factor_", "/best")[:4]:
        panel = drawing.panel(Measure(f"factor_{factor}").title, "rank of the feature", "nats")
        for method in comparison.methods:
            entries = filter(None, (run.factor(factor) for run in comparison.runs_of(method)))
            critic = comparison.encoders[method][-1:]
            ranked = [
                np.sort(own[name]["features"])[::-1] for own, name in product(entries, critic)
            ]
            if ranked:
                ranks, nats = np.arange(len(ranked[0])) + 1, np.mean(ranked, axis=0)
                panel.traces.append(Trace("line", method_line(comparison, method), ranks, nats))
                drawing.record({"method": method, "factor": factor}, rank=ranks, mean=nats)
    return drawing.finish(
        "The critic's features, from the most informative down, by nearest neighbours and as a "
        "mean over runs. A steep fall means that few features hold the factor."
    )


def factor_matrix(comparison: Comparison) -> Chart:
    """Of each method's first run, with the features in the order of the factor that they hold."""
    drawing, panels = Drawing(comparison), []
    for method in comparison.methods:
        run = comparison.runs_of(method)[0]
        found = run.information.get("disentanglement") if run.information else None
        critic = found and found["encoders"].get(comparison.encoders[method][-1])
        if not (found and critic):
            continue
        matrix = np.array(critic["information"])
        best = np.argsort(-matrix.max(axis=0), kind="stable")[:_MOST_FEATURES]
        order = best[np.argsort(matrix.argmax(axis=0)[best], kind="stable")]
        panel = drawing.panel(f"{method}, seed {run.name.seed}", "feature", rows=found["factors"])
        panel.x_ticks, panel.shades = dict(enumerate(map(str, order))), matrix[:, order]
        panels.append((panel, matrix.max()))
        for factor, nats in zip(found["factors"], panel.shades, strict=True):
            drawing.record({"method": method, "factor": factor}, feature=order, nats=nats)
    darkest = max([0.1, *(top for _, top in panels)])
    for panel, _ in panels:
        panel.darkest = darkest
    caption = (
        f"Up to {_MOST_FEATURES} of the critic's features in each method's first run, on rows "
        f"where the factors are independent. The darkest blue is {darkest:.2f} nats. A "
        "disentangled latent has one dark cell in each row and column."
    )
    return drawing.finish(caption, most_columns=2)
