"""A linear layer that is quick on AMD's processors too."""

from typing import final

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from repscope.system.machine import is_amd

_AMD = is_amd()
_WIDE, _LARGE = 2**16, 2**27  # weights, and multiplications


@final
class Linear(nn.Linear):
    """On AMD, PyTorch's matrix products (MKL) run at about a third of the rate of its convolutions
    (oneDNN). So a large product is done as a 1 × 1 convolution.
    """

    def forward(self, x: Tensor) -> Tensor:
        wide = self.in_features * self.out_features >= _WIDE
        large = wide and x.numel() * self.out_features > _LARGE
        if not (large and x.is_cpu and x.dtype == torch.float32 and _AMD):
            return super().forward(x)
        rows = x.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        kernels = self.weight[:, None, None].permute(0, 3, 1, 2)
        return conv2d(rows, kernels, self.bias).permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)
