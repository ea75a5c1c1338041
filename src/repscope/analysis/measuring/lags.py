"""What a latent remembers: probes for each target as it was some steps earlier."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from repscope.analysis.data.rows import draw_rows, start_times
from repscope.analysis.data.transitions import Transitions
from repscope.analysis.encoding.latents import latents_at
from repscope.analysis.encoding.layers import narrowed
from repscope.analysis.measuring.by_probes import Prober
from repscope.analysis.results import Lags, Measurement
from repscope.errors import UserError
from repscope.system.files import check_image_path
from repscope.system.pictures import drawing, figure_image, save_png
from repscope.system.progress import tracked


def check_lags(lags: Any, transitions: Transitions) -> list[int]:
    """The lags in rising order, if these steps can have them."""
    listed = list(lags) if np.iterable(lags) else [lags]
    if not all(isinstance(each, Integral) and int(each) >= 0 for each in listed):
        raise UserError(f"lags must be whole numbers from 0, such as [0, 1, 2]; not {lags}.")
    if listed and not transitions.targets:
        raise UserError(
            "lags ask what the latent remembers of a target, and these steps have none. Record "
            "the variables that you want to probe for as targets."
        )
    if listed and not transitions._in_order:
        raise UserError("lags need the steps in time order.")
    return sorted(set(map(int, listed)))


def measure_lags(
    transitions: Transitions,
    encoders: Mapping[str, Any],
    lags: Sequence[int],
    count: int,
    prober: Prober,
) -> Lags:
    """Z at t against each target at t − lag, on the rows that are that far into an episode."""
    rows = draw_rows(transitions, count, 1.0, prober.seed, pairs=False)
    at = times, env_ids = rows.times, rows.env_ids
    ages = times - start_times(transitions.ended)[at]
    latents = {name: narrowed(each) for name, each in latents_at(encoders, transitions, at).items()}
    result: Lags = {target: {name: {} for name in latents} for target in transitions.targets}
    for lag in tracked(lags, "probing at each lag", "lags"):
        kept = ages >= lag
        if not kept.any():
            prober.note(f"The lag {lag} is left out, as no episode is that long.")
            continue
        for target, values in transitions.targets.items():
            earlier, label = values[times[kept] - lag, env_ids[kept]], f"{target} at lag {lag}"
            for name, each in latents.items():
                probe = prober.probe(label, each[kept], earlier, rows.episode_ids[kept])
                if probe:
                    result[target][name][str(lag)] = probe
    return result


def plot_lags(result: Measurement, out: str | Path) -> Path:
    """Draw information against lag as a PNG file, with a panel for each target.

    Args:
        result: From `measure(..., lags=...)`, or from a run that was measured with lags.
        out: The file.

    Examples:
        >>> coin = np.random.default_rng(0).integers(2, size=400)
        >>> steps = repscope.Transitions(ended=np.arange(400) % 10 == 9, targets={"coin": coin})
        >>> result = repscope.measure(steps, {"z": coin[:, None]}, lags=[0, 1], shuffles=0)
        >>> repscope.plot_lags(result, "lags.png").name
        'lags.png'
    """
    if not result.get("lags"):
        raise UserError("this result has no lags. Measure with them, as in lags=[0, 1, 2].")
    check_image_path(Path(out))
    return save_png(Path(out), lag_image(result["lags"]))


def lag_image(lags: Lags) -> Any:
    """The picture that `plot_lags` saves."""
    columns = min(len(lags), 3)
    rows = -(-len(lags) // columns)
    with drawing(1 + 3.4 * columns, 0.5 + 2.7 * rows) as figure:
        for number, (target, by_encoder) in enumerate(lags.items(), 1):
            axes = figure.add_subplot(rows, columns, number)
            for name, by_lag in by_encoder.items():
                x = list(map(int, by_lag))
                nats, low, high = (
                    [p[key] for p in by_lag.values()] for key in ("nats", "low", "high")
                )
                (line,) = axes.plot(x, nats, "o--" if name == "untrained" else "o-", label=name)
                axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
            axes.axhline(0, color="grey", linewidth=0.6)
            axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
            axes.set(title=target, xlabel="lag, in steps", ylabel="nats, with 95% interval")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
        return figure_image(figure)
