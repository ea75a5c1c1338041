"""Encoding observations so that equal observations get equal latents."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from repscope.analysis.arrays import ROUNDING, as_floats, distinct_rows
from repscope.analysis.data.records import numbers_in
from repscope.analysis.data.rows import Rows
from repscope.analysis.data.transitions import Transitions
from repscope.analysis.encoding.exported import as_module, with_readable_layers
from repscope.analysis.encoding.models import Model, inference
from repscope.components.seeding import seeded_torch
from repscope.networks.pretrained import PretrainedEncoder
from repscope.system.progress import progress

_PIXELS_A_BATCH = {False: 2**20, True: 2**24}
"""By whether the encoder is on a GPU."""
_TRIAL_ROWS = 256
_SLOW_BATCH = 16  # observations, so that the time left is soon known


def encode_all(
    encoders: Mapping[str, Model], observations: NDArray[Any]
) -> dict[str, NDArray[Any]]:
    """Each encoder's latents for the observations, as floats.

    Equal ones are encoded once, since a latent's last bits depend on its batch. But an encoder
    that samples makes a draw for each row: one draw for all copies of an observation would name it.
    """
    if not encoders:
        return {}
    distinct, every = distinct_rows(observations), np.arange(len(observations))
    latents = {}
    for name, encoder in encoders.items():
        size = _batch_size(encoder, numbers_in(observations))
        with inference(encoder, f"the encoder {name}") as encode, seeded_torch(0):
            repeats = len(distinct[0]) < len(observations)
            first, index = distinct
            if repeats and _samples(encode, observations[: min(size, _TRIAL_ROWS)]):
                first, index = every, every
            parts = []
            with progress(f"encoding with {name}", len(first), "observations") as task:
                for batch in np.array_split(first, -(-len(first) // size)):
                    parts.append(as_floats(encode(observations[batch])))
                    task.advance(len(batch))
        latents[name] = np.concatenate(parts)[index]
    return latents


def encode_rows(encoders: Mapping[str, Any], rows: Rows) -> dict[str, list[Any]]:
    """Each encoder's latents for the observations, the next ones, and any rows for `level`.

    The last are encoded apart, so that they change no bit of the others' latents. Saved latents
    are taken as they are. Their next ones are None if the steps have no order.
    """
    models = {name: each for name, each in encoders.items() if name not in rows.saved}
    latents: dict[str, list[Any]] = {}
    if models:
        pairs = encode_all(models, np.concatenate([rows.observations, rows.next_observations]))
        latents = {name: np.split(each, 2) for name, each in pairs.items()}
    if rows.level_rows:
        for name, each in encode_all(models, rows.level_rows.observations).items():
            latents[name].append(each)
    return {k: latents.get(k) or [rows.saved[k], rows.saved_next.get(k)] for k in encoders}


def latents_at(
    encoders: Mapping[str, Any], transitions: Transitions, at: Any
) -> dict[str, NDArray[Any]]:
    """Each encoder's latents at some `(times, envs)`. An encoder may be an array of all steps'."""
    models = {name: each for name, each in encoders.items() if callable(each)}
    encoded = encode_all(models, transitions.records(at)) if models else {}
    return {name: encoded[name] if name in models else each[at] for name, each in encoders.items()}


def _batch_size(encoder: Model, pixels: int) -> int:
    on_gpu = isinstance(encoder, nn.Module) and any(
        each.is_cuda for each in chain(encoder.parameters(), encoder.buffers())
    )
    if isinstance(encoder, PretrainedEncoder) and not on_gpu:
        return _SLOW_BATCH
    return max(1, _PIXELS_A_BATCH[on_gpu] // pixels)


def _samples(encode: Callable[[NDArray[Any]], NDArray[Any]], observations: NDArray[Any]) -> bool:
    """Whether the same observations get other latents the second time, by more than rounding."""
    once, again = as_floats(encode(observations)), as_floats(encode(observations))
    return bool(np.abs(once - again).max() > ROUNDING * np.abs(once).max())


def named_encoders(
    encoders: Mapping[str, Any], device: torch.device, frame_channels: int | None
) -> dict[str, Any]:
    """With each name of a pretrained model replaced by that model, and all ready to be called."""
    return {
        name: PretrainedEncoder(each, frame_channels).to(device)
        if isinstance(each, str)
        else with_readable_layers(as_module(each))
        for name, each in encoders.items()
    }
