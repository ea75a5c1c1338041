"""A model's weights as a safetensors file that names its step."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor, nn

from repscope.errors import UserError
from repscope.files import atomic


def save_weights(path: Path, state: dict[str, Tensor], step: int) -> None:
    """Equal weights at the same step give equal bytes."""
    tensors = {  # copies, as a layer that two networks share is saved under both names
        name: tensor.to("cpu", copy=True).contiguous() for name, tensor in state.items()
    }
    with atomic(path) as stream:
        stream.write(safetensors.torch.save(tensors, {"step": str(step)}))


def load_weights(path: Path, model: nn.Module) -> int:
    """Put a file's weights into the model, and give their step."""
    with _opened(path) as file:
        try:
            model.load_state_dict({name: file.get_tensor(name) for name in list(file.keys())})
        except RuntimeError as error:
            raise UserError(f"{path} does not fit the networks of its config.toml.") from error
        return int(file.metadata()["step"])


def weights_step(path: Path) -> int:
    """The step of the weights in a file."""
    with _opened(path) as file:
        return int(file.metadata()["step"])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a backup.") from error
