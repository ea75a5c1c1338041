"""Encoders: images [batch, channels, height, width] on the scale 0 to 255 in, latents Z out."""

import math
from typing import final

import torch
from torch import Tensor, nn

from repscope import user_code
from repscope.errors import UserError
from repscope.networks.devices import ConvolutionStack, to_device
from repscope.networks.initialisation import Initialisation, orthogonal

Shape = tuple[int, int, int]

_IMPALA_SIZES = {1: ((16, 32, 32), 256), 2: ((24, 44, 44), 360), 4: ((32, 64, 64), 512)}
"""Each stage's channels and the size of Z, by width. Width multiplies the parameters."""


@final
class ConvolutionalEncoder(nn.Module):
    """Convolutions, ReLU, a linear layer and ReLU. Channels come last in memory, for speed."""

    def __init__(
        self, shape: Shape, convolutions: list[nn.Module], latent_size: int, start: Initialisation
    ) -> None:
        super().__init__()
        self.latent_size = latent_size
        self.convolutions = ConvolutionStack(*convolutions)
        with torch.no_grad():
            features = self.convolutions(torch.zeros(1, *shape)).numel()
        self.linear = start.latent(nn.Linear(features, latent_size))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        scaled = as_input(images, self.linear.weight, torch.channels_last) / 255
        features = self.convolutions(scaled).relu().permute(0, 2, 3, 1).flatten(1)
        latent: Tensor = self.linear(features).relu_()
        return latent

    def probed_layers(self) -> dict[str, nn.Module]:
        return self.convolutions.stages()


@final
class ResidualBlock(nn.Module):
    """x + conv(relu(conv(relu(x))))."""

    def __init__(self, channels: int, start: Initialisation) -> None:
        super().__init__()
        self.first = start.residual(nn.Conv2d(channels, channels, 3, padding=1))
        self.second = start.residual(nn.Conv2d(channels, channels, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.second(self.first(x.relu()).relu_())
        return residual.add_(x)


@final
class UserEncoder(nn.Module):
    """A user's module. It is made from the image's shape, and is given floats from 0 to 255."""

    def __init__(self, reference: str, shape: Shape) -> None:
        super().__init__()
        kind = user_code.load(reference)
        try:
            self.module = kind(shape)
            with torch.no_grad():
                latents = self.module.eval()(torch.zeros(2, *shape))
        except (TypeError, RuntimeError, AttributeError) as error:
            raise UserError(
                f"the encoder {reference} must be a module that is made from the shape {shape} "
                f"and takes a batch of such images, but: {error}"
            ) from error
        if not isinstance(latents, Tensor) or latents.ndim != 2 or len(latents) != 2:
            raise UserError(f"the encoder {reference} must give one tensor, [batch, features].")
        if any("BatchNorm" in type(layer).__name__ for layer in self.modules()):
            raise UserError(
                f"the encoder {reference} has batch normalisation, so its policy would depend on "
                "the other rows of a chunk. Use GroupNorm or LayerNorm."
            )
        self.latent_size = latents.shape[1]
        self.register_buffer("_model", torch.empty(0), persistent=False)
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        own = as_input(images, self.get_buffer("_model"))
        latent: Tensor = self.module(own.clone() if own is images else own)  # it may write there
        return latent


Encoder = ConvolutionalEncoder | UserEncoder


def make_encoder(name: str, shape: Shape, width: int, start: Initialisation) -> Encoder:
    """`impala`, `small`, or the user's own class."""
    if name == "impala":
        return _impala(shape, width, start)
    return _small(shape, start) if name == "small" else UserEncoder(name, shape)


def _impala(shape: Shape, width: int, start: Initialisation) -> ConvolutionalEncoder:
    """The residual network of Espeholt et al. (2018): three stages, each halving the image."""
    stages, latent_size = _IMPALA_SIZES[width]
    layers: list[nn.Module] = []
    for inputs, channels in zip((shape[0], *stages), stages, strict=False):
        layers += [
            start.stage(nn.Conv2d(inputs, channels, 3, padding=1)),
            nn.MaxPool2d(3, stride=2, padding=1),
            ResidualBlock(channels, start),
            ResidualBlock(channels, start),
        ]
    return ConvolutionalEncoder(shape, layers, latent_size, start)


def _small(shape: Shape, start: Initialisation) -> ConvolutionalEncoder:
    """Two convolutions, for images of a few hundred pixels."""
    layers: list[nn.Module] = [
        orthogonal(nn.Conv2d(shape[0], 16, 3, stride=2, padding=1), math.sqrt(2)),
        nn.ReLU(inplace=True),
        orthogonal(nn.Conv2d(16, 16, 3, padding=1), math.sqrt(2)),
    ]
    return ConvolutionalEncoder(shape, layers, 64, start)


def as_input(
    images: Tensor, model: Tensor, layout: torch.memory_format = torch.contiguous_format
) -> Tensor:
    """Images on a tensor's device and of its type. They travel before they are widened."""
    return to_device(torch.as_tensor(images), model.device).to(model.dtype, memory_format=layout)
