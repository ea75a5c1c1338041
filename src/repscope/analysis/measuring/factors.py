"""What a latent holds about factors such as colour: as a whole, and feature by feature.

A factor that is constant within an episode cannot be measured on ordinary rows. Rows of one
episode are each other's neighbours, so even an encoder that is blind to it would score highly.
The same goes for a level, whose episodes all start alike.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from repscope.analysis.arrays import varying_units
from repscope.analysis.data.records import as_records
from repscope.analysis.data.rows import Rows, groups_of, start_times
from repscope.analysis.data.transitions import Scenes, Transitions
from repscope.analysis.encoding.latents import encode_all, latents_at
from repscope.analysis.encoding.layers import narrowed
from repscope.analysis.encoding.models import Model
from repscope.analysis.estimators.ksg import estimate, usable_rows
from repscope.analysis.estimators.mutual_information import (
    TooFewRowsError,
    as_fields,
    information,
    variable,
)
from repscope.analysis.estimators.variables import Points
from repscope.analysis.geometry.disentanglement import (
    dependence,
    disentanglement,
    effective_rows,
    raked_weights,
)
from repscope.analysis.measuring.by_probes import Prober
from repscope.analysis.results import Disentanglement, FactorEntry
from repscope.envs.contract import Images
from repscope.system.progress import progress

_FEATURE_ROWS = 1024  # plenty for one dimension
_BEST = 3
_FEWEST_EPISODES = 4
_BARELY = 0.01
_MOST_FACTORS, _MOST_FEATURES, _FEWEST_ROWS, _MOST_DEPENDENCE = 32, 1024, 100, 0.1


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
    """What each encoder holds about each factor, by factor and encoder."""
    generator = np.random.default_rng(settings["seed"])
    samples = list(_recorded(transitions, rows, encoders, generator))
    if transitions._scenes and rows.saved:
        note("Colour and variant are left out: saved or recurrent latents cannot see new frames.")
    elif transitions._scenes:
        samples += _repainted(transitions, transitions._scenes, rows, encoders, generator)
    result: dict[str, dict[str, FactorEntry]] = {}
    with progress("measuring factors", len(samples) * len(encoders), "estimates") as task:
        for sample in samples:
            try:
                for name in encoders:
                    entry = _entry(sample, name, device, settings)
                    if prober:
                        data = narrowed(sample.latents[name]), sample.values, sample.episode_ids
                        probe = entry["probe"] = prober.probe(sample.factor, *data)
                        entry["nats"] = probe["nats"] if probe else None
                    result.setdefault(sample.factor, {})[name] = entry
                    task.advance()
            except TooFewRowsError as error:
                note(f"the factor {sample.factor} was not measured: {error}")
    return result


def measure_disentanglement(
    transitions: Transitions,
    rows: Rows,
    encoders: Mapping[str, Model],
    note: Callable[[str], None],
    seed: int,
) -> Disentanglement | None:
    """On rows that are drawn again with every factor independent, or else weighted to that end."""
    generator = np.random.default_rng(seed)
    scenes = None if rows.saved else transitions._scenes
    if scenes:
        images, factors = _independent(transitions, scenes, rows, generator)
        episodes = np.arange(len(images))  # no row keeps anything of its episode
        encode = partial(encode_all, encoders, images)
    elif transitions.factors:
        at, factors, episodes = _columns(transitions, rows, generator)
        encode = partial(latents_at, encoders, transitions, at)
    else:
        return None
    factors = {name: each for name, each in factors.items() if len(np.unique(each)) > 1}
    if len(factors) < 2:
        return None
    if len(factors) > _MOST_FACTORS:
        note(f"disentanglement takes at most {_MOST_FACTORS} factors, not {len(factors)}.")
        return None
    weights = np.ones(len(episodes)) if scenes else raked_weights(factors)
    count = round(effective_rows(weights))
    if count < _FEWEST_ROWS:
        note(
            f"disentanglement was not measured: it needs {_FEWEST_ROWS} rows in which the factors "
            f"are independent, and these amount to {count}."
        )
        return None
    if len(np.unique(episodes)) < _FEWEST_EPISODES:
        note(f"disentanglement was not measured: it needs {_FEWEST_EPISODES} episodes.")
        return None
    shared = dependence(factors, weights)
    if shared > _MOST_DEPENDENCE:
        note(
            f"The factors could not be made independent: one explains {shared:.0%} of another. "
            "So MIG and DCI read low."
        )
    scores = {
        name: disentanglement(each.reshape(len(each), -1), factors, weights, episodes, seed)
        for name, each in encode().items()
        if each[0].size <= _MOST_FEATURES
    }
    for name in (name for name in encoders if name not in scores):
        note(f"{name} has over {_MOST_FEATURES:,} features, so has no MIG or DCI.")
    return {"factors": list(factors), "rows": count, "dependence": shared, "encoders": scores}


def _independent(
    transitions: Transitions, scenes: Scenes, rows: Rows, generator: np.random.Generator
) -> tuple[Images, dict[str, NDArray[Any]]]:
    """Each joint's motion over the stack comes from a row of its own."""
    joints = _stacked_poses(transitions, scenes, rows).transpose(2, 0, 1)
    poses = np.stack([generator.permutation(each) for each in joints], axis=2)
    variants, colours = generator.integers(2, size=(2, len(rows)))
    factors = scenes.named(poses[:, -1]) | {"colour": colours, "variant": variants}
    return repaint(transitions, scenes, rows, variants, colours, poses), factors


def _columns(
    transitions: Transitions, rows: Rows, generator: np.random.Generator
) -> tuple[Any, dict[str, NDArray[Any]], NDArray[np.int64]]:
    """The places, the environment's own factors entry by entry, and the episodes, of as many rows
    as the scarcest factor allows.
    """
    order, factors = generator.permutation(transitions.ended.size), dict[str, NDArray[Any]]()
    places = (_places(transitions, rows, each, order) for each in transitions.factors.values())
    at = min(places, key=lambda each: (len(each[0]), each[0] is rows.times))
    for name, values in transitions.factors.items():
        columns = values[at].reshape(len(at[0]), -1).T
        factors |= {f"{name} {i}" if len(columns) > 1 else name: c for i, c in enumerate(columns)}
    return at, factors, groups_of(transitions)[0][at]


def _recorded(
    transitions: Transitions,
    rows: Rows,
    encoders: Mapping[str, Model],
    generator: np.random.Generator,
) -> Iterator[_Sample]:
    """The environment's own. One that lasts for a level, or an episode, is taken once in each."""
    episodes, _ = groups_of(transitions)
    order = generator.permutation(episodes.size)
    for factor, values in transitions.factors.items():
        at = _places(transitions, rows, values, order)
        latents = latents_at(encoders, transitions, at)
        yield _Sample(factor, values[at], latents, episodes[at])


def _places(
    transitions: Transitions, rows: Rows, values: NDArray[Any], order: NDArray[np.int64]
) -> Any:
    """The times and envs at which to take a factor. `order` shuffles all steps."""
    at: Any = rows.times, rows.env_ids
    order = order[~transitions._fillers.ravel()[order]]
    episodes, _ = groups_of(transitions)
    shuffled = values.reshape(episodes.size, -1)[order]
    for groups in (each for each in (episodes, transitions.levels) if each is not None):
        _, firsts, own = np.unique(groups.ravel()[order], return_index=True, return_inverse=True)
        if _lasts(shuffled, shuffled[firsts][own]):
            at = np.unravel_index(order[np.sort(firsts)][: len(rows)], episodes.shape)
    return at


def _lasts(values: NDArray[Any], of_group: NDArray[Any]) -> bool:
    """Whether shuffled rows differ from one of their group barely at all, next to any other row."""

    def distance(others: NDArray[Any]) -> NDArray[Any]:
        if values.dtype.kind == "f":
            return np.asarray(np.square(values - others, dtype=np.float64).mean(axis=0))
        return np.asarray((values != others).mean(axis=0))

    return bool((distance(of_group) <= _BARELY * distance(np.roll(values, 1, axis=0))).all())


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
    poses: NDArray[np.float64] | None = None,
) -> Images:
    """The rows' observations, each in its own variant and colour, and in any other poses."""
    poses = _stacked_poses(transitions, scenes, rows) if poses is None else poses
    stack = poses.shape[1]
    frames = scenes.repaint(np.concatenate(poses), variants.repeat(stack), colours.repeat(stack))
    if not rows.observations.dtype.names:
        return frames.reshape(rows.observations.shape)
    images = frames.reshape(rows.observations["image"].shape)
    return as_records({"image": images, "state": poses[:, -1].astype(np.float32)})


def _stacked_poses(transitions: Transitions, scenes: Scenes, rows: Rows) -> NDArray[np.float64]:
    """[rows, frames, joints]"""
    images = rows.observations["image"] if rows.observations.dtype.names else rows.observations
    stack = images.shape[1] // scenes.frame_channels
    starts = start_times(transitions.ended)[rows.times, rows.env_ids, None]
    times = (rows.times[:, None] + np.arange(1 - stack, 1)).clip(starts)
    return np.asarray(scenes.poses[times, rows.env_ids[:, None]])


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
    entry: FactorEntry = {
        "nats": None,
        "probe": None,
        "neighbours": whole,
        "features": features.tolist(),
        "gathered": gathered,
    }
    if sample.changed:
        entry["moves"] = np.abs(sample.changed[name].reshape(z.shape) - z).mean(axis=0).tolist()
    return entry
