"""How a run uses the machine. Nothing here defines the experiment."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import torch
from pydantic import AfterValidator, Field
from torch import nn

from repscope.components.seeding import random_states_kept
from repscope.components.settings import Count, NonNegative, Settings, Whole
from repscope.errors import UserError
from repscope.networks.devices import accelerate


def check_device(device: str) -> str:
    """Refuse a name that is no device's."""
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", device):
        raise UserError(f"runtime.device must be auto, cpu, cuda or cuda:N, not {device}.")
    return device


class RuntimeSettings(Settings):
    """The `runtime.*` keys."""

    device: Annotated[str, AfterValidator(check_device)] = "auto"
    """auto, cpu, cuda or cuda:N. auto takes a GPU if there is one."""
    threads: Annotated[Whole, Field(le=4096)] = 0
    """CPU threads, of PyTorch and of EnvPool. 0 leaves PyTorch's default."""
    chunk_size: Whole = 0
    """An on-policy minibatch passes through the network this many images at a time, to save memory.
    With 0, repscope chooses."""
    bf16: bool = False
    """Run the built-in image encoders in bfloat16, which is faster on a GPU or CPU that has it."""
    compile: bool | Literal["auto"] = "auto"
    """Whether to compile the updates: true, false or auto. auto compiles only the long runs that
    gain from it."""
    share_gpu: bool = False
    """In a local study, put as many runs on each GPU as fit in its memory."""
    checkpoint_seconds: NonNegative = 300.0
    """Seconds between checkpoints. With 0, one is written after every update."""
    snapshots: Annotated[Whole, Field(le=20)] = 4
    """How many earlier sets of weights to keep. With 4, they are from the start, and after an
    eighth, a quarter and a half of the training."""
    log_interval: Count = 250
    """Agent steps between the lines of an off-policy run's log. An on-policy run logs after each
    rollout."""
    stop_if_constant: bool = True
    """End a run with an error if its observations stop changing, after they had varied."""
    tensorboard: bool = True
    """Write TensorBoard events."""
    wandb_project: str = ""
    """Also log to this Weights & Biases project. Empty logs to none."""
    wandb_entity: str = ""
    """The team that owns that project. Empty leaves it to W&B's own settings."""

    def torch_device(self) -> torch.device:
        """The device that `device` means on this machine."""
        if self.device == "auto":
            return torch.device("cuda" if torch.cuda.is_available() else "cpu")
        device = torch.device(self.device)
        if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
            count = torch.cuda.device_count()
            raise UserError(
                f"runtime.device is {self.device}, but PyTorch sees {count} GPUs here. "
                "Set runtime.device=auto."
            )
        return device

    def prepare(self, model: nn.Module) -> None:
        """Move a model to the device, and give it the speed-ups."""
        accelerate(model.to(self.torch_device()), bf16=self.bf16)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Use these threads inside the block. They and the random states are then as they were."""
        before = torch.get_num_threads()
        torch.set_num_threads(self.threads or before)
        try:
            with random_states_kept():
                yield
        finally:
            torch.set_num_threads(before)
