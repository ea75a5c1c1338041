"""Feeding a GPU without waiting for it, and running convolutions in bfloat16."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Move a tensor to a device, without waiting for the work that is queued there.

    Examples:
        >>> toolkit.to_device(torch.ones(2), torch.device("cpu"))
        tensor([1., 1.])
    """
    if tensor.device == device:
        return tensor
    if tensor.device.type != "cpu" or device.type == "cpu":
        return tensor.to(device)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def rows_of(tensor: Tensor, rows: Tensor) -> Tensor:
    """`tensor[rows]`, for row numbers that may be on the host."""
    return tensor.index_select(0, to_device(rows, tensor.device))


@contextmanager
def fast_gpu_kernels(*, timed: bool) -> Iterator[None]:
    """Let a GPU's matrix products round their inputs to TF32, as its convolutions already do.

    With `timed`, cuDNN also tries its kernels on each new shape, and keeps the fastest.
    """
    products, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    was_exact, was_timed = products.fp32_precision != "tf32", cudnn.benchmark
    if was_exact:  # PyTorch has two ways to set this, and refuses a mix of ours and a user's
        products.allow_tf32 = True
    cudnn.benchmark = timed or was_timed
    try:
        yield
    finally:
        if was_exact:
            products.allow_tf32 = False
        cudnn.benchmark = was_timed


class ConvolutionStack(nn.Sequential):
    """An encoder's convolutions, which are nearly all of an agent's arithmetic.

    Weights and losses keep their precision whatever is set.
    """

    bf16 = False

    def forward(self, x: Tensor) -> Tensor:
        with self.precision(x.device):
            maps: Tensor = super().forward(x)  # type: ignore[no-untyped-call]
        return maps.to(x.dtype)

    def precision(self, device: torch.device) -> AbstractContextManager[object]:
        """A block whose products are in bfloat16, if that is set."""
        return torch.autocast(device.type, torch.bfloat16) if self.bf16 else nullcontext()

    def stages(self) -> dict[str, nn.Module]:
        """The last layer of each stage, which runs from one plain convolution to the next."""
        starts = [index for index, layer in enumerate(self) if isinstance(layer, nn.Conv2d)]
        ends = [*starts[1:], len(self)]
        return {f"stage {number}": self[end - 1] for number, end in enumerate(ends, 1)}


def accelerate(model: nn.Module, *, bf16: bool) -> None:
    """Set how a model's convolutions run, and those of copies that are made of it afterwards."""
    for stack in model.modules():
        if isinstance(stack, ConvolutionStack):
            stack.bf16 = bf16
