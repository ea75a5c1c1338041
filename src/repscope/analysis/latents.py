"""Encoding images so that equal images get equal latents."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.arrays import distinct_rows
from repscope.analysis.models import Model, inference

_FLAT_UNIT = 1e-5
_PIXELS_A_BATCH = 2**20


def encode_all(encoders: Mapping[str, Model], images: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Each distinct image is encoded once, as a latent's last bits depend on its batch."""
    first, index = distinct_rows(images)
    batches = np.array_split(
        first, min(len(first), -(-images[0].size * len(first) // _PIXELS_A_BATCH))
    )
    latents = {}
    for name, encoder in encoders.items():
        with inference(encoder, f"the encoder {name}") as encode:
            latents[name] = np.concatenate([encode(images[batch]) for batch in batches])[index]
    return latents


def varying_units(latents: NDArray[Any], largest: float) -> NDArray[np.bool_]:
    """The columns that vary by more than the rounding of a number as large as `largest`.

    Standardising would give any other the weight of a real one.
    """
    return np.asarray(np.ptp(latents, axis=0) > _FLAT_UNIT * largest)
