"""The large parts of an agent's state: where they are kept, and how they are saved."""

from dataclasses import dataclass, field
from uuid import uuid4

import torch

from repscope.components.state import State

_SHARE_OF_GPU = 0.6


@dataclass(frozen=True)
class Block:
    """In a `state_dict`, data that is written once, however many checkpoints hold it."""

    data: State
    name: str = field(default_factory=lambda: uuid4().hex)


def storage_device(size: int, device: torch.device) -> torch.device:
    """Where a buffer of this many bytes goes: on the device if it fits, else on the host."""
    if device.type == "cuda" and size > _SHARE_OF_GPU * torch.cuda.mem_get_info(device)[0]:
        return torch.device("cpu")
    return device
