"""Whether a run compiles its updates, when `runtime.compile` leaves that open."""

import os
import shutil

import torch

from repscope.components.observations import ObservationSpace

TESTED_VERSIONS = ("2.11", "2.13")
"""Of PyTorch. On any other, only an explicit `runtime.compile=true` compiles."""
_FEWEST_UPDATES = 15_000
"""On a CPU, each then saves about a millisecond, and compiling takes 10 to 40 s. On a GPU, each
update on images saves about 20 ms, and compiling takes one or two minutes."""


def repays_compiling(updates: int, space: ObservationSpace, device: torch.device) -> bool:
    """With images, the time goes into convolutions, which compiling does not speed up on a CPU."""
    return (
        updates >= _FEWEST_UPDATES
        and (device.type == "cuda" or not space.images)
        and torch.__version__.startswith(tuple(f"{each}." for each in TESTED_VERSIONS))
        and shutil.which(os.environ.get("CXX", "g++")) is not None
    )
