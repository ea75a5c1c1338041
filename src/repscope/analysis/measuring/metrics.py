"""What encoders hold: the four metrics of Garcin et al. (2025), targets, layers and geometry."""

import math
from collections.abc import Mapping
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray

from repscope.analysis.data.rows import Rows, draw_rows
from repscope.analysis.data.transitions import Transitions
from repscope.analysis.encoding.latents import encode_parts, named_encoders
from repscope.analysis.encoding.layers import Layers, activations, find_layers
from repscope.analysis.encoding.models import Model
from repscope.analysis.estimators.mutual_information import (
    check_row_limit,
    check_settings,
)
from repscope.analysis.geometry.shape import (
    cka,
    dormant_share,
    principal_components,
    principal_plane,
    rank_of_components,
)
from repscope.analysis.measuring.by_neighbours import Neighbours
from repscope.analysis.measuring.by_probes import Prober
from repscope.analysis.measuring.factors import measure_disentanglement, measure_factors
from repscope.analysis.measuring.notebook import as_table
from repscope.analysis.results import (
    Derived,
    EstimateFields,
    Measurement,
    NeighbourSums,
    ProbeFields,
    Sums,
)
from repscope.components.seeding import random_states_kept
from repscope.errors import UserError
from repscope.system.messages import logger
from repscope.system.progress import progress

QUANTITIES = {"level": "I(Z;L)", "value": "I(Z;V)", "inverse": "I((Z,Z′);A)", "forward": "I(Z;Z′)"}
METRICS = tuple(QUANTITIES)
OBSERVATION = "observation"
_FEW_EPISODES = 8
_MAP_ROWS = 512


@random_states_kept()
def measure(
    transitions: Transitions,
    encoders: Mapping[str, Model | str],
    *,
    discount: float = 0.99,
    rows: int = 4096,
    k: int = 3,
    shuffles: int = 20,
    seed: int = 0,
    observation: bool = True,
    factors: bool = True,
    device: str | torch.device = "cpu",
    probes: bool = True,
    layers: Layers = False,
) -> Measurement:
    """Measure what each encoder's latent Z holds, on one set of rows.

    `result["encoders"][name][metric]["nats"]` is what a held-out probe reads. It is `None` if the
    rows cannot support a probe, and `result["notes"]` says why. Beside it, `"probe"` has the fields
    of that `Probe`, and `"neighbours"` those of the papers' `Estimate`. The metrics are `level`,
    I(Z; L); `value`, I(Z; V); `inverse`, I((Z, Z′); A); and `forward`, I(Z; Z′). The other entries
    are those of a run's `information.json`.

    Args:
        transitions: From `collect`, or made from your own arrays.
        encoders: By name, any modules or functions from a float tensor
            [batch, channels, height, width], on the scale 0 to 255, to latents; or the names of
            pretrained ones, such as `"hf:facebook/dinov2-small@112px"`.
        discount: The agent's γ, for V.
        rows: How many rows to draw. Estimates compare only at equal `rows` and `k`.
        k: As for `mutual_information`.
        shuffles: Likewise.
        seed: The seed of the draw, the folds and the shuffles.
        observation: Also measure the raw image, which compression is relative to.
        factors: Also measure the environment's factors, such as colour, if it has any.
        device: Where distances are computed. Each encoder runs where its weights are.
        probes: If false, give only the entries' `"neighbours"`, which is quicker.
        layers: Also probe inside the encoders: `True` for the stages of built-in ones; or the names
            of submodules, as a list or as a dictionary of lists by encoder.
    """
    check_request(encoders, discount, rows=rows, k=k, shuffles=shuffles, seed=seed)
    models = named_encoders(encoders, torch.device(device), transitions.frame_channels)
    drawn, settings = draw_rows(transitions, rows, discount, seed), Settings(k, shuffles, seed)
    measurer = Measurer(drawn, rows, settings, torch.device(device), probes=probes)
    for text in transitions._notes:
        measurer.note(text)
    num_levels = transitions.num_levels
    if num_levels is None and transitions.levels is not None:
        num_levels = len(np.unique(transitions.levels))
    result = measurer.measure(models, num_levels, observation=observation, layers=layers)
    by_factor = factors and measure_factors(
        transitions,
        drawn,
        models,
        measurer.device,
        measurer.note,
        measurer.prober,
        **settings._asdict(),
    )
    if by_factor:
        result["factors"] = by_factor
    scores = factors and measure_disentanglement(transitions, drawn, models, measurer.note, seed)
    if scores:
        result["disentanglement"] = scores
    return as_table(result)


def check_request(encoders: object, discount: float, **settings: int) -> None:
    """Refuse what `measure` cannot take."""
    check_settings(**settings)
    check_row_limit(settings["rows"])
    if not isinstance(encoders, Mapping):
        raise UserError('encoders must be a dictionary, such as {"actor": encoder}.')
    if OBSERVATION in encoders:
        raise UserError(f"the name {OBSERVATION} is kept for the raw image. Choose another.")
    if not 0 <= discount <= 1:
        raise UserError(f"discount must lie between 0 and 1, not {discount}.")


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
                f"Only {len(rows):,} of the {asked:,} rows asked for lie in finished episodes."
            )
        if rows.episodes < _FEW_EPISODES:
            self.note(f"The rows come from few episodes ({rows.episodes}). Collect more steps.")
        self.prober = Prober(rows, settings.seed, self.note) if probes else None

    def note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)
            logger.info(f"note: {text}")

    def measure(
        self,
        encoders: Mapping[str, Model],
        num_levels: int | None,
        *,
        observation: bool,
        layers: Layers,
    ) -> Measurement:
        rows, prober, inside = self._rows, self.prober, find_layers(encoders, layers)
        if inside and not prober:
            raise UserError("layers are measured by probes, so probes cannot be false.")
        images = prober.images if prober else [rows.observations, rows.next_observations]
        parts = encode_parts(encoders, images)
        latents = {name: each[0] for name, each in parts.items()}
        parts |= {OBSERVATION: images} if observation else {}
        result: Measurement = {
            "rows": len(rows),
            "rows_per_episode": len(rows) / rows.episodes,
            "largest_return": rows.largest_return,
            "encoders": {},
            "derived": {},
            "notes": self._notes,
        }
        with progress("measuring", len(parts) + len(inside), "encoders") as task:
            for name, own in parts.items():
                self._add_metrics(result, name, own, num_levels)
                task.advance()
            for name, modules in inside.items():
                assert prober
                found = activations(encoders[name], modules, np.concatenate(images))
                by_layer = {layer: prober.split(each) for layer, each in found.items()}
                result.setdefault("layers", {})[name] = {
                    layer: prober.metrics(each, mlp=False)
                    for layer, each in (by_layer | {"latent": parts[name]}).items()
                }
                task.advance()
        for metric, raw in result["encoders"].get(OBSERVATION, {}).items():
            for entry in (each[metric] for each in result["encoders"].values()):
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
    shown, actions = slice(_MAP_ROWS), rows.actions.reshape(len(rows), -1)
    discrete = actions.dtype.kind != "f"
    if discrete:
        actions = np.unique(actions, axis=0, return_inverse=True)[1].reshape(-1, 1)
    result["map"] = {
        "points": {name: _rounded(plane[shown].T) for name, (plane, _) in planes.items()},
        "variance": {name: share for name, (_, share) in planes.items()},
        "level": None if rows.levels is None else rows.levels[shown].tolist(),
        "value": _rounded(rows.values[shown]),
        "action": _rounded(actions[shown, 0]),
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
    if "level" in found and num_levels:
        sums["bound"] = generalisation_bound(found["level"]["nats"], largest_return, num_levels)
    return sums
