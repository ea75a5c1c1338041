"""The four metrics of Garcin et al. (2025), and what is derived from them."""

import math
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special, stats

from repscope.analysis.estimators.mutual_information import (
    TooFewRowsError,
    as_fields,
    check_row_limit,
    check_settings,
    information,
    variable,
)
from repscope.analysis.estimators.variables import Labels, Points, Variable
from repscope.analysis.factors import measure_factors
from repscope.analysis.latents import encode_all, varying_units
from repscope.analysis.models import Model
from repscope.analysis.results import Derived, EstimateFields, Measurement
from repscope.analysis.transitions import Rows, Transitions, draw_rows
from repscope.errors import UserError
from repscope.progress import progress, say
from repscope.seeding import random_states_kept

QUANTITIES = {"level": "I(Z;L)", "value": "I(Z;V)", "inverse": "I((Z,Z′);A)", "forward": "I(Z;Z′)"}
METRICS = tuple(QUANTITIES)
OBSERVATION = "observation"
_FEW_EPISODES = 8


@random_states_kept()
def measure(
    transitions: Transitions,
    encoders: Mapping[str, Model],
    *,
    discount: float = 0.99,
    rows: int = 4096,
    k: int = 3,
    shuffles: int = 20,
    seed: int = 0,
    observation: bool = True,
    factors: bool = True,
    device: str | torch.device = "cpu",
) -> Measurement:
    """Measure what each encoder's latent Z holds, on one set of rows.

    `result["encoders"][name][metric]` has the fields of an `Estimate`, and `compression`. The
    metrics are `level`, I(Z; L); `value`, I(Z; V); `inverse`, I((Z, Z′); A); and `forward`,
    I(Z; Z′). `result["derived"][name]` has `markov`, `bound`, `value_given_level` and
    `forward_given_level`. `result["factors"][factor][name]` is an estimate of I(Z; factor), with
    each single feature's in `features`.

    Args:
        transitions: From `collect`, or made from your own arrays.
        encoders: By name, any modules or functions from a float tensor
            [batch, channels, height, width], on the scale 0 to 255, to latents.
        discount: The agent's γ, for V.
        rows: How many rows to draw. Estimates compare only at equal `rows` and `k`.
        k, shuffles: As for `mutual_information`.
        seed: The seed of the draw and of the shuffles.
        observation: Also measure the raw image, which compression is relative to.
        factors: Also measure the environment's factors, such as colour, if it has any.
        device: Where distances are computed. Each encoder runs where its weights are.
    """
    check_settings(rows=rows, k=k, shuffles=shuffles, seed=seed)
    check_row_limit(rows)
    if not isinstance(encoders, Mapping):
        raise UserError('encoders must be a dictionary, such as {"actor": encoder}.')
    if OBSERVATION in encoders:
        raise UserError(f"the name {OBSERVATION} is kept for the raw image. Choose another.")
    if not 0 <= discount <= 1:
        raise UserError(f"discount must lie between 0 and 1, not {discount}.")
    drawn = draw_rows(transitions, rows, discount, seed)
    if len(drawn) <= k:
        raise TooFewRowsError(
            f"the finished episodes hold {len(drawn)} rows, and k = {k} needs more. Collect more."
        )
    settings = {"k": k, "shuffles": shuffles, "seed": seed}
    estimator = _Estimator(drawn, torch.device(device), **settings)
    if len(drawn) < rows:
        estimator.note(
            f"Only {len(drawn):,} of the {rows:,} rows asked for lie in finished episodes."
        )

    if drawn.episodes < _FEW_EPISODES:
        estimator.note(f"The rows come from few episodes ({drawn.episodes}). Collect more steps.")

    images = np.concatenate([drawn.observations, drawn.next_observations])
    pairs = {name: np.split(each, 2) for name, each in encode_all(encoders, images).items()}
    if observation:
        pairs[OBSERVATION] = [drawn.observations, drawn.next_observations]
    estimates = (3 if drawn.levels is None else 6) * len(pairs)
    with progress("measuring", estimates, "estimates") as task:
        measured = {name: estimator.measure(z, z2, task.advance) for name, (z, z2) in pairs.items()}

    by_factor = {}
    if factors:
        by_factor = measure_factors(
            transitions, drawn, encoders, torch.device(device), estimator.note, **settings
        )

    num_levels = transitions.num_levels
    if num_levels is None and transitions.levels is not None:
        num_levels = len(np.unique(transitions.levels))
    raw = measured.get(OBSERVATION, {})
    result: Measurement = {
        "rows": len(drawn),
        "rows_per_episode": len(drawn) / drawn.episodes,
        "largest_return": drawn.largest_return,
        "encoders": {
            name: {
                metric: {**entry, "compression": compression(entry, raw.get(metric))}
                for metric in METRICS
                if (entry := entries.get(metric))
            }
            for name, entries in measured.items()
        },
        "derived": {
            name: _derived(entries, drawn.largest_return, num_levels)
            for name, entries in measured.items()
        },
        "notes": estimator.notes,
    }
    if by_factor:
        result["factors"] = by_factor
    return result


def normal_scores(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Φ⁻¹((rank − ½) / n), ties sharing their mean rank, so that no outlier sets the scale."""
    return np.asarray(special.ndtri((stats.rankdata(values) - 0.5) / len(values)))


def compression(latent: EstimateFields, raw: EstimateFields | None) -> float | None:
    """I(Z; ·) / I(O; ·), held to [0, 1]. Undefined where the observation shows no information."""
    if raw is None or raw["no_information"] or raw["nats"] <= 0:
        return None
    return float(np.clip(latent["nats"] / raw["nats"], 0, 1))


def generalisation_bound(level_nats: float, largest_return: float, num_levels: int) -> float:
    """√(2D²·I(Z; L) / |L|), Theorem 3.1, with D twice the largest absolute return seen."""
    return math.sqrt(2 * (2 * largest_return) ** 2 * max(level_nats, 0) / num_levels)


class _Estimator:
    """The variables that every encoder is measured against, prepared once."""

    def __init__(self, rows: Rows, device: torch.device, **settings: int) -> None:
        self.notes: list[str] = []
        self._device, self._settings = device, settings
        scores = normal_scores(rows.values)
        self._value = Points(scores, device)
        self._action = variable(rows.actions, "actions", rows.actions.dtype.kind != "f", device)
        self._level = None if rows.levels is None else Labels(rows.levels, device)
        if self._level is not None:
            self._value_in_level = Points(scores, device, self._level)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            say(f"note: {text}")

    def measure(
        self, latents: NDArray[Any], next_latents: NDArray[Any], tick: Callable[[], None]
    ) -> dict[str, EstimateFields]:
        """Every estimate for one encoder."""
        entries = {}

        def add(metric: str, x: Variable, y: Variable, w: Variable | None = None) -> None:
            try:
                entries[metric] = as_fields(information(x, y, w, **self._settings))
            except TooFewRowsError as error:
                self.note(f"{metric} was not measured: {error}")
            tick()

        z, z_next, pair = without_flat_units(latents, next_latents)
        device, level = self._device, self._level
        add("inverse", Points(pair, device), self._action)
        points = Points(z, device)
        add("value", points, self._value)
        add("forward", points, Points(z_next, device))
        if level is not None:
            add("level", points, level)
            points = Points(z, device, level)
            add("value_given_level", points, self._value_in_level, level)
            add("forward_given_level", points, Points(z_next, device, level), level)
        return entries


def without_flat_units(latents: NDArray[Any], next_latents: NDArray[Any]) -> list[NDArray[Any]]:
    """Z, Z′, and Z beside Z′ − Z, each with only the units that really vary.

    Z′ − Z holds the same information beside Z as Z′ does, but lets neighbours see a small step.
    """
    z, z_next = (each.reshape(len(each), -1) for each in (latents, next_latents))
    if z.dtype == np.uint8:  # raw images, which are large and have no rounding
        return [z, z_next, np.concatenate([z, np.subtract(z_next, z, dtype=np.int16)], axis=1)]
    z, z_next = z.astype(np.float64), z_next.astype(np.float64)
    largest = max(np.abs(z).max(), np.abs(z_next).max())
    parts = z, z_next, np.concatenate([z, z_next - z], axis=1)
    return [part.compress(varying_units(part, largest), axis=1) for part in parts]


def _derived(
    entries: dict[str, EstimateFields], largest_return: float, num_levels: int | None
) -> Derived:
    derived = cast(Derived, {k: v for k, v in entries.items() if k not in METRICS})
    if "inverse" in entries:
        derived["markov"] = entries["inverse"]["nats"] + entries["forward"]["nats"]
    if "level" in entries and num_levels:
        derived["bound"] = generalisation_bound(
            entries["level"]["nats"], largest_return, num_levels
        )
    return derived
