"""From drawn rows to a result: the four metrics, targets, layers and geometry of each encoder."""

import math
from collections.abc import Mapping
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from repscope.analysis.data.rows import Rows
from repscope.analysis.encoding.latents import encode_rows
from repscope.analysis.encoding.layers import activations
from repscope.analysis.geometry.shape import (
    cka,
    dormant_share,
    principal_components,
    principal_plane,
    rank_of_components,
)
from repscope.analysis.measuring.by_neighbours import Neighbours
from repscope.analysis.measuring.by_probes import Prober
from repscope.analysis.measuring.reference import observation_parts
from repscope.analysis.results import (
    Derived,
    EstimateFields,
    Measurement,
    NeighbourSums,
    ProbeFields,
    Sums,
)
from repscope.system.messages import logger
from repscope.system.progress import progress

QUANTITIES = {"level": "I(Z;L)", "value": "I(Z;V)", "inverse": "I((Z,Z′);A)", "forward": "I(Z;Z′)"}
METRICS = tuple(QUANTITIES)
OBSERVATION = "observation"
_FEW_EPISODES = 20
_MAP_ROWS = 512


class Settings(NamedTuple):
    k: int
    shuffles: int
    seed: int


class Measurer:
    """Measures encoders on some rows, and keeps the notes that a reader of the result needs."""

    def __init__(
        self, rows: Rows, asked: int, settings: Settings, device: torch.device, *, probes: bool
    ) -> None:
        self._rows, self.device, self._notes = rows, device, list[str]()
        self._neighbours = Neighbours(rows, device, self.note, **settings._asdict())
        if len(rows) < asked:
            self.note(
                f"There are only {len(rows):,} rows to measure, and not {asked:,}. A row is every "
                "second step of a finished episode, so collect more steps to get more."
                if rows.held_out_by == "episodes"
                else f"The data holds only {len(rows):,} of the {asked:,} rows asked for."
            )
        for text in _limits(rows):
            self.note(text)
        if rows.episodes < _FEW_EPISODES:
            self.note(f"The rows come from few episodes ({rows.episodes}). Collect more steps.")
        self.prober = Prober(rows, settings.seed, self.note) if probes else None

    def note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)
            logger.info(f"note: {text}")

    def measure(
        self,
        encoders: Mapping[str, Any],
        num_levels: int | None,
        *,
        observation: bool,
        layers: Mapping[str, Mapping[str, nn.Module]],
    ) -> Measurement:
        rows, prober = self._rows, self.prober
        parts = encode_rows(encoders, rows)
        latents = {name: each[0] for name, each in parts.items()}
        if observation and rows.observations is not None:
            parts[OBSERVATION] = observation_parts(rows)
        result: Measurement = {
            "rows": len(rows),
            "rows_per_episode": len(rows) / rows.episodes,
            "largest_return": rows.largest_return,
            "encoders": {},
            "derived": {},
            "notes": self._notes,
        }
        with progress("measuring", len(parts) + len(layers), "encoders") as task:
            for name, own in parts.items():
                self._add_metrics(result, name, own, num_levels)
                task.advance()
            for name, modules in layers.items():
                assert prober
                by_layer = _layer_parts(name, encoders[name], modules, rows)
                result.setdefault("layers", {})[name] = {
                    layer: prober.metrics(each, mlp=False)
                    for layer, each in (by_layer | {"latent": parts[name]}).items()
                }
                task.advance()
        for metric, raw in result["encoders"].get(OBSERVATION, {}).items():
            for entry in (each[metric] for each in result["encoders"].values() if metric in each):
                entry["compression"] = compression(entry["probe"], raw["probe"])
                neighbours = entry["neighbours"]
                neighbours["compression"] = compression(neighbours, raw["neighbours"])
        if prober:
            if rows.targets:
                result["targets"] = prober.targets(latents)
            _add_geometry(result, latents, rows)
        return result

    def _add_metrics(
        self, result: Measurement, name: str, parts: list[NDArray[Any]], num_levels: int | None
    ) -> None:
        estimates, across = self._neighbours.measure(*parts[:2], across_episodes=bool(self.prober))
        probes = self.prober.metrics(parts) if self.prober else {}
        result["encoders"][name] = {
            metric: {
                "nats": probes[metric]["nats"] if metric in probes else None,
                "compression": None,
                "probe": probes.get(metric),
                "neighbours": {
                    **estimates[metric],
                    "compression": None,
                    "across_episodes": across.get(metric),
                },
            }
            for metric in METRICS
            if metric in estimates
        }
        largest = self._rows.largest_return
        given_level = {key: each for key, each in estimates.items() if key not in METRICS}
        by_neighbours = cast(
            NeighbourSums, {**_sums(estimates, largest, num_levels), **given_level}
        )
        derived = {**_sums(probes, largest, num_levels), "neighbours": by_neighbours}
        result["derived"][name] = cast(Derived, derived)


def _limits(rows: Rows) -> list[str]:
    """What the data cannot support, and why."""
    limits = []
    if rows.values is None:
        limits.append(
            "value is left out: it needs the rewards of whole episodes in time order, or returns."
        )
    if rows.actions is None:
        limits.append("inverse is left out: it needs actions.")
    if rows.saved and not rows.saved_next:
        limits.append(
            "inverse and forward are left out for saved latents: the rows have no order, so a "
            "row's next latent is not known."
        )
    if rows.held_out_by != "episodes":
        limits.append(
            f"The data marks no episodes, so probes hold out {rows.held_out_by} instead. Steps of "
            "one episode resemble each other, so the figures may read high."
        )
    return limits


def _layer_parts(
    name: str, encoder: Any, modules: Mapping[str, nn.Module], rows: Rows
) -> dict[str, list[Any]]:
    """Each layer's activations, in the parts that `encode_rows` gives."""
    if name in rows.saved:
        return {k: [rows.saved[name, k], rows.saved_next.get((name, k))] for k in modules}
    parts = [rows.observations, rows.next_observations]
    if rows.level_rows:
        parts.append(rows.level_rows.observations)
    bounds = np.cumsum([len(each) for each in parts])[:-1]
    found = activations(encoder, modules, np.concatenate(parts))
    return {layer: np.split(each, bounds) for layer, each in found.items()}


def _add_geometry(result: Measurement, latents: dict[str, NDArray[Any]], rows: Rows) -> None:
    components = {name: principal_components(each) for name, each in latents.items()}
    result["geometry"] = {
        name: {
            "effective_rank": rank_of_components(components[name]),
            "dormant_share": dormant_share(each if each.ndim > 1 else each[:, None]),
        }
        for name, each in latents.items()
    }
    result["cka"] = {name: {} for name in latents}
    for first, second in combinations_with_replacement(latents, 2):
        similarity = cka(components[first], components[second])
        result["cka"][first][second] = result["cka"][second][first] = similarity
    planes = {name: principal_plane(each) for name, each in components.items()}
    shown = slice(_MAP_ROWS)
    actions = None if rows.actions is None else rows.actions.reshape(len(rows), -1)
    discrete = actions is not None and actions.dtype.kind != "f"
    if actions is not None and discrete:
        actions = np.unique(actions, axis=0, return_inverse=True)[1].reshape(-1, 1)
    result["map"] = {
        "points": {name: _rounded(plane[shown].T) for name, (plane, _) in planes.items()},
        "variance": {name: share for name, (_, share) in planes.items()},
        "level": None if rows.levels is None else rows.levels[shown].tolist(),
        "value": None if rows.values is None else _rounded(rows.values[shown]),
        "action": None if actions is None else _rounded(actions[shown, 0]),
        "discrete_action": discrete,
    }


def _rounded(values: NDArray[Any]) -> Any:
    """To four digits, which is enough to draw them."""
    return np.char.mod("%.4g", values).astype(float).tolist()


def compression(
    latent: EstimateFields | ProbeFields | None, raw: EstimateFields | ProbeFields | None
) -> float | None:
    """I(Z; ·) / I(O; ·), held to [0, 1]. Undefined where the observation shows no information."""
    if latent is None or raw is None or raw["no_information"] or raw["nats"] <= 0:
        return None
    return float(np.clip(latent["nats"] / raw["nats"], 0, 1))


def generalisation_bound(level_nats: float, largest_return: float, num_levels: int) -> float:
    """√(2D²·I(Z; L) / |L|), Theorem 3.1, with D twice the largest absolute return seen."""
    return math.sqrt(2 * (2 * largest_return) ** 2 * max(level_nats, 0) / num_levels)


def _sums(
    found: Mapping[str, EstimateFields | ProbeFields], largest_return: float, num_levels: int | None
) -> Sums:
    sums: Sums = {}
    if "inverse" in found and "forward" in found:
        sums["markov"] = found["inverse"]["nats"] + found["forward"]["nats"]
    if "level" in found and num_levels and largest_return:
        sums["bound"] = generalisation_bound(found["level"]["nats"], largest_return, num_levels)
    return sums
