"""Feeding a GPU without waiting for it, and its two optional speed-ups: bf16 and compilation."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

_MOST_SHAPES = 64


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A tensor on a device. An ordinary copy from the host would wait for all queued work."""
    if tensor.device.type != "cpu" or device.type == "cpu":
        return tensor.to(device)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def rows_of(tensor: Tensor, rows: Tensor) -> Tensor:
    """`tensor[rows]`, for row numbers that may be on the host."""
    return tensor.index_select(0, to_device(rows, tensor.device))


class ConvolutionStack(nn.Sequential):
    """An encoder's convolutions, which are nearly all of an agent's arithmetic.

    Weights, latents and losses keep their precision whatever is set.
    """

    bf16 = compiled = False

    def forward(self, x: Tensor) -> Tensor:
        if not (self.bf16 or self.compiled):
            return _call(self, x)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.bf16):
            if not self.compiled:
                return _call(self, x).to(x.dtype)
            with torch._dynamo.config.patch(recompile_limit=_MOST_SHAPES):
                return _compiled()(self, x).to(x.dtype)

    def stages(self) -> dict[str, nn.Module]:
        """The last layer of each stage, which runs from one plain convolution to the next."""
        starts = [index for index, layer in enumerate(self) if isinstance(layer, nn.Conv2d)]
        ends = [*starts[1:], len(self)]
        return {f"stage {number}": self[end - 1] for number, end in enumerate(ends, 1)}


def accelerate(model: nn.Module, *, bf16: bool, compiled: bool) -> None:
    """Set how a model's convolutions run, and those of copies that are made of it afterwards."""
    for stack in model.modules():
        if isinstance(stack, ConvolutionStack):
            stack.bf16, stack.compiled = bf16, compiled


def _call(layers: nn.Sequential, x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x


@cache
def _compiled() -> Callable[[nn.Sequential, Tensor], Tensor]:
    """Without CUDA graphs, whose memory pool failed in the backward pass of PPG on Procgen."""
    return torch.compile(_call, fullgraph=True)
