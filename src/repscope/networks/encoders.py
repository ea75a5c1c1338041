"""Encoders: images [batch, channels, height, width] on the scale 0 to 255 in, latents Z out."""

import math
from typing import final

import torch
from torch import Tensor, nn

from repscope import user_code
from repscope.errors import UserError
from repscope.networks.devices import ConvolutionStack
from repscope.networks.initialisation import Initialisation, orthogonal
from repscope.networks.inputs import Shape, as_input
from repscope.networks.pretrained import PretrainedEncoder
from repscope.networks.user_encoders import UserEncoder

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
class PerFrameEncoder(nn.Module):
    """One encoder for each frame of a stack. Z is the newest frame's latent."""

    def __init__(self, inner: "ConvolutionalEncoder | OtherEncoder", channels: int) -> None:
        super().__init__()
        self.inner, self.latent_size, self._channels = inner, inner.latent_size, channels

    def forward(self, images: Tensor) -> Tensor:
        return self.whole(images[:, -self._channels :])

    def whole(self, images: Tensor) -> Tensor:
        """Every frame's latent side by side, oldest first."""
        latents: Tensor = self.inner(images.reshape(-1, self._channels, *images.shape[2:]))
        return latents.reshape(len(images), images.shape[1] // self._channels * self.latent_size)

    def probed_layers(self) -> dict[str, nn.Module]:
        return self.inner.probed_layers() if isinstance(self.inner, ConvolutionalEncoder) else {}


OtherEncoder = UserEncoder | PretrainedEncoder
Encoder = ConvolutionalEncoder | OtherEncoder
BUILT_IN = ("impala", "small", "nature")


def make_encoder(
    name: str, shape: Shape, frame_channels: int, width: int, start: Initialisation
) -> Encoder:
    """A built-in encoder, or any other."""
    if name == "impala":
        return _impala(shape, width, start)
    if name in BUILT_IN:
        return (_small if name == "small" else _nature)(shape, start)
    return other_encoder(name, shape, frame_channels)


def other_encoder(name: str, shape: Shape, frame_channels: int) -> OtherEncoder:
    """A pretrained model, or the user's own class."""
    if user_code.is_pretrained(name):
        return PretrainedEncoder(name, frame_channels).for_stacks(shape[0])
    return UserEncoder(name, shape)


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


def _nature(shape: Shape, start: Initialisation) -> ConvolutionalEncoder:
    """The three convolutions of Mnih et al. (2015)."""
    if min(shape[1:]) < 36:
        raise UserError("the nature encoder needs 36 pixels a side. Set agent.encoder=small.")
    layers: list[nn.Module] = []
    for sizes in ((shape[0], 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
        layers += [orthogonal(nn.Conv2d(*sizes), math.sqrt(2)), nn.ReLU(inplace=True)]
    return ConvolutionalEncoder(shape, layers[:-1], 512, start)
