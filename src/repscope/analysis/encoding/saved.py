"""Latents that are known for every step before any row is drawn.

A user may have saved them. And an encoder with memory must first run through whole episodes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from repscope.analysis.arrays import as_floats
from repscope.analysis.data.transitions import Transitions
from repscope.analysis.encoding.acting import through_episodes
from repscope.analysis.encoding.layers import tapped
from repscope.errors import UserError
from repscope.networks.recurrent import Recurrent


def saved_latents(
    encoders: Mapping[str, Any],
    transitions: Transitions,
    layers: Mapping[str, Mapping[str, nn.Module]] = {},
) -> dict[Any, NDArray[Any]]:
    """[steps, envs, ...] by encoder; and by encoder and layer, for one with memory."""
    saved: dict[Any, NDArray[Any]] = {}
    for name, encoder in encoders.items():
        if not callable(encoder):
            saved[name] = _checked(encoder, name, transitions)
        elif transitions.observations is None:
            raise UserError(
                f"the encoder {name} needs observations, and these Transitions have none. "
                "Add them, or pass its latents as an array."
            )
    if saved:
        transitions.check_order(
            lambda at: np.hstack([each[at].reshape(len(at[0]), -1) for each in saved.values()])
        )
    for name, encoder in encoders.items():
        if isinstance(encoder, Recurrent):
            saved[name] = through_episodes(encoder, name, transitions)
            if name in layers:
                with tapped(encoder, layers[name]) as (side_by_side, split):
                    found = split(through_episodes(side_by_side, name, transitions))
                saved |= {(name, layer): each for layer, each in found.items()}
    return saved


def _checked(values: Any, name: str, transitions: Transitions) -> NDArray[Any]:
    if not hasattr(values, "__len__"):
        raise UserError(
            f"the encoder {name} must be a module or a function, or an array of latents, not "
            f"{type(values).__name__}."
        )
    latents = transitions._layout.checked(values, f"the array of latents {name}")
    if latents.dtype.kind in "US":
        raise UserError(f"the array of latents {name} holds text.")
    return as_floats(latents)
