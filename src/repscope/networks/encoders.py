"""Encoders: pictures [batch, channels, height, width] on the scale 0 to 255 in, latents Z out."""

import math
from typing import final

import torch
from torch import Tensor, nn

from repscope.networks.initialisation import lecun_normal, orthogonal

Shape = tuple[int, int, int]


@final
class ConvolutionalEncoder(nn.Module):
    """Convolutions, ReLU, a linear layer and ReLU. Channels come last in memory, for speed."""

    def __init__(self, shape: Shape, convolutions: list[nn.Module], latent_size: int) -> None:
        super().__init__()
        self.latent_size = latent_size
        self.convolutions = nn.Sequential(*convolutions)
        with torch.no_grad():
            features = self.convolutions(torch.zeros(1, *shape)).numel()
        self.linear = orthogonal(nn.Linear(features, latent_size), math.sqrt(2))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pictures: Tensor) -> Tensor:
        weight = self.linear.weight
        pictures = torch.as_tensor(pictures, device=weight.device)
        scaled = pictures.to(weight.dtype, memory_format=torch.channels_last) / 255
        features = self.convolutions(scaled).relu().permute(0, 2, 3, 1).flatten(1)
        latent: Tensor = self.linear(features).relu_()
        return latent


@final
class ResidualBlock(nn.Module):
    """x + conv(relu(conv(relu(x))))."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = lecun_normal(nn.Conv2d(channels, channels, 3, padding=1))
        self.second = lecun_normal(nn.Conv2d(channels, channels, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.second(self.first(x.relu()).relu_())
        return residual.add_(x)


def impala_encoder(shape: Shape) -> ConvolutionalEncoder:
    """The residual network of Espeholt et al. (2018): three stages, each halving the picture."""
    layers: list[nn.Module] = []
    inputs = shape[0]
    for channels in (16, 32, 32):
        layers += [
            lecun_normal(nn.Conv2d(inputs, channels, 3, padding=1)),
            nn.MaxPool2d(3, stride=2, padding=1),
            ResidualBlock(channels),
            ResidualBlock(channels),
        ]
        inputs = channels
    return ConvolutionalEncoder(shape, layers, latent_size=256)


def small_encoder(shape: Shape) -> ConvolutionalEncoder:
    """Two convolutions, for pictures of a few hundred pixels."""
    layers: list[nn.Module] = [
        orthogonal(nn.Conv2d(shape[0], 16, 3, stride=2, padding=1), math.sqrt(2)),
        nn.ReLU(inplace=True),
        orthogonal(nn.Conv2d(16, 16, 3, padding=1), math.sqrt(2)),
    ]
    return ConvolutionalEncoder(shape, layers, latent_size=64)


ENCODERS = {"impala": impala_encoder, "small": small_encoder}
