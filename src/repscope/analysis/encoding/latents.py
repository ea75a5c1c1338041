"""Encoding images so that equal images get equal latents."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from repscope.analysis.arrays import ROUNDING, as_floats, distinct_rows
from repscope.analysis.encoding.exported import as_module, with_readable_layers
from repscope.analysis.encoding.models import Model, inference
from repscope.components.seeding import seeded_torch
from repscope.networks.pretrained import PretrainedEncoder
from repscope.system.progress import progress

_PIXELS_A_BATCH = {False: 2**20, True: 2**24}
"""By whether the encoder is on a GPU."""
_TRIAL_IMAGES = 256
_SLOW_BATCH = 16  # images, so that the time left is soon known


def encode_all(encoders: Mapping[str, Model], images: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Each encoder's latents for the images, as floats.

    Equal images are encoded once, since a latent's last bits depend on its batch. But an encoder
    that samples makes a draw for each row: one draw for all copies of an image would name it.
    """
    distinct, every = distinct_rows(images), np.arange(len(images))
    latents = {}
    for name, encoder in encoders.items():
        size = _batch_size(encoder, images[0].size)
        with inference(encoder, f"the encoder {name}") as encode, seeded_torch(0):
            repeats = len(distinct[0]) < len(images)
            first, index = distinct
            if repeats and _samples(encode, images[: min(size, _TRIAL_IMAGES)]):
                first, index = every, every
            parts = []
            with progress(f"encoding with {name}", len(first), "images") as task:
                for batch in np.array_split(first, -(-len(first) // size)):
                    parts.append(as_floats(encode(images[batch])))
                    task.advance(len(batch))
        latents[name] = np.concatenate(parts)[index]
    return latents


def encode_parts(
    encoders: Mapping[str, Model], parts: Sequence[NDArray[Any]]
) -> dict[str, list[NDArray[Any]]]:
    """Each encoder's latents for observations, the next observations, and any further images.

    The further ones are encoded apart, so that they change no bit of the first two's latents.
    """
    pairs = encode_all(encoders, np.concatenate(parts[:2]))
    latents = {name: np.split(each, 2) for name, each in pairs.items()}
    for images in parts[2:]:
        for name, each in encode_all(encoders, images).items():
            latents[name].append(each)
    return latents


def _batch_size(encoder: Model, pixels: int) -> int:
    on_gpu = isinstance(encoder, nn.Module) and any(
        each.is_cuda for each in chain(encoder.parameters(), encoder.buffers())
    )
    if isinstance(encoder, PretrainedEncoder) and not on_gpu:
        return _SLOW_BATCH
    return max(1, _PIXELS_A_BATCH[on_gpu] // pixels)


def _samples(encode: Callable[[NDArray[Any]], NDArray[Any]], images: NDArray[Any]) -> bool:
    """Whether the same images get other latents the second time, by more than rounding."""
    once, again = as_floats(encode(images)), as_floats(encode(images))
    return bool(np.abs(once - again).max() > ROUNDING * np.abs(once).max())


def named_encoders(
    encoders: Mapping[str, Model | str], device: torch.device, frame_channels: int | None
) -> dict[str, Model]:
    """With each name of a pretrained model replaced by that model, and all ready to be called."""
    return {
        name: PretrainedEncoder(each, frame_channels).to(device)
        if isinstance(each, str)
        else with_readable_layers(as_module(each))
        for name, each in encoders.items()
    }
