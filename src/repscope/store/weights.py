"""A model's weights as a safetensors file that names its step and holds their checksum."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from repscope.errors import DamagedError, UserError
from repscope.system.files import atomic


def save_weights(path: Path, state: dict[str, Tensor], step: int) -> None:
    """Equal weights at the same step give equal bytes."""
    tensors = {  # copies, as a layer that two networks share is saved under both names
        name: tensor.to("cpu", copy=True).contiguous() for name, tensor in state.items()
    }
    checksum = _checksum(tensors, step)
    data = safetensors.torch.save(tensors, {"step": str(step), "sha256": checksum})
    # safetensors writes these two entries in either order.
    entries = [f'"sha256":"{checksum}"'.encode(), f'"step":"{step}"'.encode()]
    with atomic(path) as stream:
        stream.write(data.replace(b",".join(reversed(entries)), b",".join(entries), 1))


def read_weights(path: Path) -> tuple[dict[str, Tensor], int]:
    """A file's tensors and their step, after checking them against any checksum."""
    with _opened(path) as (file, step):
        tensors = {name: file.get_tensor(name) for name in list(file.keys())}
        checksum = file.metadata().get("sha256")
    if checksum not in (None, _checksum(tensors, step)):
        raise _damaged(path, "its checksum is wrong")
    return tensors, step


def load_weights(path: Path, model: nn.Module) -> int:
    """Put a file's weights into the model, and give their step."""
    tensors, step = read_weights(path)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise UserError(f"{path} does not fit the networks of its config.toml.") from error
    return step


def weights_step(path: Path) -> int:
    """The step of the weights in a file, from its header alone."""
    with _opened(path) as (_, step):
        return step


def _checksum(tensors: dict[str, Tensor], step: int) -> str:
    digest = hashlib.sha256(str(step).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, int]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if not metadata.get("step", "").isdecimal() or metadata.keys() - {"step", "sha256"}:
                raise _damaged(path, "its header has changed")
            yield file, int(metadata["step"])
    except safetensors.SafetensorError as error:
        raise _damaged(path, str(error)) from error


def _damaged(path: Path, cause: str) -> DamagedError:
    return DamagedError(f"{path} is damaged ({cause}). Restore it from a backup.")
