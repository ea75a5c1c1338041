"""Encoding images so that equal images get equal latents."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from repscope.analysis.arrays import distinct_rows
from repscope.analysis.models import Model, inference
from repscope.networks.pretrained import PretrainedEncoder
from repscope.progress import progress

_FLAT_UNIT = 1e-5
_PIXELS_A_BATCH = {False: 2**20, True: 2**24}
"""By whether the encoder is on a GPU."""
_SLOW_BATCH = 16  # images, so that the time left is soon known


def encode_all(encoders: Mapping[str, Model], images: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Each distinct image is encoded once, as a latent's last bits depend on its batch."""
    first, index = distinct_rows(images)
    latents = {}
    for name, encoder in encoders.items():
        on_gpu = isinstance(encoder, nn.Module) and any(
            each.is_cuda for each in chain(encoder.parameters(), encoder.buffers())
        )
        count = -(-images[0].size * len(first) // _PIXELS_A_BATCH[on_gpu])
        if isinstance(encoder, PretrainedEncoder) and not on_gpu:
            count = -(-len(first) // _SLOW_BATCH)
        with (
            inference(encoder, f"the encoder {name}") as encode,
            progress(f"encoding with {name}", len(first), "images") as task,
        ):
            parts = []
            for batch in np.array_split(first, min(len(first), count)):
                parts.append(encode(images[batch]))
                task.advance(len(batch))
        latents[name] = np.concatenate(parts)[index]
    return latents


def named_encoders(
    encoders: Mapping[str, Model | str], device: torch.device, frame_channels: int | None
) -> dict[str, Model]:
    """With each name of a pretrained model replaced by that model."""
    return {
        name: PretrainedEncoder(each, frame_channels).to(device) if isinstance(each, str) else each
        for name, each in encoders.items()
    }


def varying_units(latents: NDArray[Any], largest: float) -> NDArray[np.bool_]:
    """The columns that vary by more than the rounding of a number as large as `largest`.

    Standardising would give any other the weight of a real one.
    """
    return np.asarray(np.ptp(latents, axis=0) > _FLAT_UNIT * largest)
