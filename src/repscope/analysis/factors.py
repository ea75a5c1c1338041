"""What a latent holds about factors such as colour: as a whole, and feature by feature.

A factor that is constant within an episode cannot be measured on ordinary rows. Rows of one
episode are each other's neighbours, so even an encoder that is blind to it would score highly.
The same goes for a level, whose episodes all start alike.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray

from repscope.analysis.estimators.ksg import estimate, usable_rows
from repscope.analysis.estimators.mutual_information import (
    TooFewRowsError,
    as_fields,
    information,
    variable,
)
from repscope.analysis.estimators.variables import Points
from repscope.analysis.latents import encode_all, varying_units
from repscope.analysis.layers import narrowed
from repscope.analysis.models import Model
from repscope.analysis.probing import Prober
from repscope.analysis.results import FactorEntry
from repscope.analysis.rows import Rows, episode_ids, start_times
from repscope.analysis.transitions import Scenes, Transitions
from repscope.envs.contract import Images
from repscope.progress import progress

_FEATURE_ROWS = 1024  # plenty for one dimension
_BEST = 3


class _Sample(NamedTuple):
    """A factor's values, and each encoder's latents for the same rows."""

    factor: str
    values: NDArray[Any]
    latents: dict[str, NDArray[Any]]
    episode_ids: NDArray[np.int64]
    changed: dict[str, NDArray[Any]] | None = None
    """The latents of the same rows with only this factor changed."""


def measure_factors(
    transitions: Transitions,
    rows: Rows,
    encoders: Mapping[str, Model],
    device: torch.device,
    note: Callable[[str], None],
    prober: Prober | None,
    **settings: int,
) -> dict[str, dict[str, FactorEntry]]:
    """By factor and encoder: an `Estimate`'s fields, `features`, `gathered`, `moves`, `probe`."""
    generator = np.random.default_rng(settings["seed"])
    samples = list(_recorded(transitions, rows, encoders, generator))
    if transitions._scenes:
        samples += _repainted(transitions, transitions._scenes, rows, encoders, generator)
    result: dict[str, dict[str, FactorEntry]] = {}
    with progress("measuring factors", len(samples) * len(encoders), "estimates") as task:
        for sample in samples:
            try:
                for name in encoders:
                    entry = _entry(sample, name, device, settings)
                    if prober:
                        data = narrowed(sample.latents[name]), sample.values, sample.episode_ids
                        entry["probe"] = prober.probe(sample.factor, *data)
                    result.setdefault(sample.factor, {})[name] = entry
                    task.advance()
            except TooFewRowsError as error:
                note(f"the factor {sample.factor} was not measured: {error}")
    return result


def _recorded(
    transitions: Transitions,
    rows: Rows,
    encoders: Mapping[str, Model],
    generator: np.random.Generator,
) -> Iterator[_Sample]:
    """The environment's own. One that no level, or no episode, changes is taken once in each."""
    episodes = episode_ids(transitions.ended)
    order = generator.permutation(episodes.size)
    for factor, values in transitions.factors.items():
        at: Any = rows.times, rows.env_ids
        shuffled = values.reshape(episodes.size, -1)[order]
        for groups in (each for each in (episodes, transitions.levels) if each is not None):
            _, firsts, own = np.unique(
                groups.ravel()[order], return_index=True, return_inverse=True
            )
            if (shuffled == shuffled[firsts][own]).all():
                at = np.unravel_index(order[np.sort(firsts)][: len(rows)], episodes.shape)
        latents = encode_all(encoders, transitions.observations[at])
        yield _Sample(factor, values[at], latents, episodes[at])


def _repainted(
    transitions: Transitions,
    scenes: Scenes,
    rows: Rows,
    encoders: Mapping[str, Model],
    generator: np.random.Generator,
) -> list[_Sample]:
    """Each row's frames are drawn again, with a variant and a colour drawn for that row alone."""
    variants, colours = generator.integers(2, size=(2, len(rows)))
    drawn, recoloured = (
        encode_all(encoders, repaint(transitions, scenes, rows, variants, each))
        for each in (colours, 1 - colours)
    )
    return [
        _Sample("colour", colours, drawn, rows.episode_ids, recoloured),
        _Sample("variant", variants, drawn, rows.episode_ids),
    ]


def repaint(
    transitions: Transitions,
    scenes: Scenes,
    rows: Rows,
    variants: NDArray[np.int64],
    colours: NDArray[np.int64],
) -> Images:
    """The rows' observations, each in its own variant and colour."""
    shape = rows.observations.shape
    stack, starts = shape[1] // scenes.frame_channels, start_times(transitions.ended)
    times = (rows.times[:, None] + np.arange(1 - stack, 1)).clip(
        starts[rows.times, rows.env_ids, None]
    )
    poses = scenes.poses[times, rows.env_ids[:, None]].reshape(len(rows) * stack, -1)
    return scenes.repaint(poses, variants.repeat(stack), colours.repeat(stack)).reshape(shape)


def _entry(
    sample: _Sample, name: str, device: torch.device, settings: dict[str, int]
) -> FactorEntry:
    z = sample.latents[name].reshape(len(sample.values), -1).astype(np.float64)
    varying = varying_units(z, np.abs(z).max())
    factor = variable(sample.values, sample.factor, sample.values.dtype.kind != "f", device)
    null: dict[str, Any] = {"groups": sample.episode_ids, "exclude_groups": False, **settings}
    whole = as_fields(information(Points(z[:, varying], device), factor, **null))

    few, features = factor.take(torch.arange(min(len(z), _FEATURE_ROWS))), np.zeros(z.shape[1])
    for unit in np.flatnonzero(varying):
        feature = Points(z[: len(few), unit], device)
        kept, ranks = usable_rows([feature, few], settings["k"])
        features[unit] = estimate(feature, few, None, kept, ranks).nats if len(kept) else 0
    positive = np.sort(features.clip(0))
    informative = positive.any() and not whole["no_information"]
    gathered = float(positive[-_BEST:].sum() / positive.sum()) if informative else None
    entry = cast(FactorEntry, {**whole, "features": features.tolist(), "gathered": gathered})
    if sample.changed:
        entry["moves"] = np.abs(sample.changed[name].reshape(z.shape) - z).mean(axis=0).tolist()
    return entry
