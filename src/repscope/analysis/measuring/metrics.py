"""What encoders hold: the four metrics of Garcin et al. (2025), targets, layers and geometry."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from repscope.analysis.data.rows import draw_rows
from repscope.analysis.data.transitions import Transitions
from repscope.analysis.encoding.latents import named_encoders
from repscope.analysis.encoding.layers import Layers, find_layers
from repscope.analysis.encoding.saved import saved_latents
from repscope.analysis.estimators.mutual_information import (
    check_row_limit,
    check_settings,
)
from repscope.analysis.measuring.factors import measure_disentanglement, measure_factors
from repscope.analysis.measuring.lags import check_lags, measure_lags
from repscope.analysis.measuring.measurer import OBSERVATION, Measurer, Settings
from repscope.analysis.measuring.notebook import as_table
from repscope.analysis.results import (
    Measurement,
)
from repscope.components.seeding import random_states_kept
from repscope.errors import UserError


@random_states_kept()
def measure(
    transitions: Transitions,
    encoders: Mapping[str, Any],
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
    lags: Sequence[int] = (),
) -> Measurement:
    """Measure what each encoder's latent Z holds, on one set of rows.

    `result["encoders"][name][metric]["nats"]` is what a held-out probe reads. It is `None` if the
    rows cannot support a probe, and `result["notes"]` says why. Beside it, `"probe"` has the fields
    of that `Probe`, and `"neighbours"` those of the papers' `Estimate`. The metrics are `level`,
    I(Z; L); `value`, I(Z; V); `inverse`, I((Z, Z′); A); and `forward`, I(Z; Z′). The other entries
    are those of a run's `information.json`.

    Args:
        transitions: From `collect`, or made from your own arrays.
        encoders: By name, any modules or functions from observations to latents. They are given
            what the environment gave, as float tensors. An encoder may also be a `Recurrent`; an
            array of saved latents, with one for each step; or the name of a pretrained model, such
            as `"hf:facebook/dinov2-small@112px"`.
        discount: The agent's γ, for V.
        rows: How many rows to draw. Estimates compare only at equal `rows` and `k`.
        k: The number of neighbours of the nearest-neighbour estimate.
        shuffles: How often that estimate is repeated on shuffled data, to find its noise.
        seed: The seed of the draw, the folds and the shuffles.
        observation: Also measure the raw observation, which compression is relative to.
        factors: Also measure the environment's factors, such as colour, if it has any.
        device: Where distances are computed. Each encoder runs where its weights are.
        probes: If false, give only the entries' `"neighbours"`, which is quicker.
        layers: Also probe inside the encoders: `True` for the stages of built-in ones; or the names
            of submodules, as a list or as a dictionary of lists by encoder.
        lags: Also probe for each target as it was so many steps earlier in the episode, such as
            `[0, 1, 2]`. `plot_lags` draws the result.

    Examples:
        These saved latents show which of two actions is taken, which is worth 0.69 nats.

        >>> generator = np.random.default_rng(0)
        >>> actions = generator.integers(2, size=1000)
        >>> latents = actions[:, None] + 0.1 * generator.normal(size=(1000, 2))
        >>> steps = repscope.Transitions(actions=actions, ended=np.arange(1000) % 10 == 9)
        >>> result = repscope.measure(steps, {"z": latents}, shuffles=0)
        >>> round(result["encoders"]["z"]["inverse"]["nats"], 1)
        0.7
    """
    check_request(encoders, discount, rows=rows, k=k, shuffles=shuffles, seed=seed)
    models = named_encoders(encoders, torch.device(device), transitions.frame_channels)
    lags, inside = check_lags(lags, transitions), find_layers(models, layers)
    if (inside or lags) and not probes:
        raise UserError("layers and lags are measured by probes, so probes cannot be false.")
    saved = saved_latents(models, transitions, inside)
    models |= {name: saved[name] for name in models if name in saved}
    drawn = draw_rows(transitions, rows, discount, seed, saved=saved)
    settings = Settings(k, shuffles, seed)
    measurer = Measurer(drawn, rows, settings, torch.device(device), probes=probes)
    for text in transitions._notes:
        measurer.note(text)
    num_levels = transitions.num_levels
    if num_levels is None and transitions.levels is not None:
        num_levels = len(np.unique(transitions.levels))
    result = measurer.measure(models, num_levels, observation=observation, layers=inside)
    if lags and measurer.prober:
        result["lags"] = measure_lags(transitions, models, lags, rows, measurer.prober)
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
        raise UserError(f"the name {OBSERVATION} is kept for the raw observation. Choose another.")
    if not 0 <= discount <= 1:
        raise UserError(f"discount must lie between 0 and 1, not {discount}.")
