"""Encoders: observations in, latents Z out. Images come on the scale 0 to 255."""

import math
from functools import partial
from typing import final

import torch
from torch import Tensor, nn

from repscope import user_code
from repscope.components.observations import ONLY, Image, ObservationSpace
from repscope.errors import UserError
from repscope.networks.architecture import PLAIN, Architecture
from repscope.networks.devices import ConvolutionStack
from repscope.networks.initialisation import Initialisation, orthogonal
from repscope.networks.inputs import Shape, scaled_pixels
from repscope.networks.pretrained import PretrainedEncoder
from repscope.networks.user_encoders import UserEncoder
from repscope.networks.vectors import Flattened, MlpEncoder

_IMPALA_SIZES = {1: ((16, 32, 32), 256), 2: ((24, 44, 44), 360), 4: ((32, 64, 64), 512)}
"""Each stage's channels and the size of Z, by width. Width multiplies the parameters."""


@final
class ConvolutionalEncoder(nn.Module):
    """Convolutions, ReLU, a linear layer and ReLU. Channels come last in memory, for speed."""

    def __init__(
        self,
        shape: Shape,
        convolutions: list[nn.Module],
        latent_size: int,
        start: Initialisation,
        style: Architecture,
    ) -> None:
        super().__init__()
        self.latent_size = size = style.encoder_width or latent_size
        self.convolutions = ConvolutionStack(*convolutions)
        with torch.no_grad():
            maps = self.convolutions(torch.zeros(1, *shape))
        self.map_activation = style.nonlinearity(maps.shape[1], on_maps=True, in_place=False)
        self.linear = start.latent(nn.Linear(maps.numel(), size))
        self.activation = style.nonlinearity(size)
        more = max(0, style.encoder_depth - 1)
        self.further = nn.Sequential(*style.hidden_layers(size, size, more, math.sqrt(2)))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        device, dtype = self.linear.weight.device, self.linear.weight.dtype
        scaled = scaled_pixels(images, device, torch.bfloat16 if self.convolutions.bf16 else dtype)
        with self.convolutions.precision(device):
            maps = self.map_activation(self.convolutions(scaled))
            hidden = self.linear(maps.permute(0, 2, 3, 1).flatten(1))
        latent: Tensor = self.further(self.activation(hidden.to(dtype)))
        return latent

    def probed_layers(self) -> dict[str, nn.Module]:
        return self.convolutions.stages()


@final
class ResidualBlock(nn.Module):
    """x + conv(relu(conv(relu(x))))."""

    def __init__(self, channels: int, start: Initialisation, style: Architecture) -> None:
        super().__init__()
        self.before = style.nonlinearity(channels, on_maps=True, in_place=False)
        self.first = start.residual(nn.Conv2d(channels, channels, 3, padding=1))
        self.between = style.nonlinearity(channels, on_maps=True)
        self.second = start.residual(nn.Conv2d(channels, channels, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.second(self.between(self.first(self.before(x))))
        return residual.add_(x)


@final
class PerFrameEncoder(nn.Module):
    """One encoder for each frame of a stack. Z is the newest frame's latent."""

    def __init__(self, inner: "Encoder", channels: int) -> None:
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


Encoder = ConvolutionalEncoder | MlpEncoder | Flattened | UserEncoder | PretrainedEncoder
BUILT_IN = ("impala", "small", "nature", "mlp")
_MLP_WIDTH, _FUSED_WIDTH = 64, 256


def make_encoder(
    name: str,
    space: ObservationSpace,
    start: Initialisation,
    style: Architecture = PLAIN,
    *,
    width: int = 1,
    normalise: bool = False,
) -> Encoder:
    """An on-policy agent's encoder. In a dictionary, `name` is that of each image's encoder."""
    if user_code.is_reference(name):
        return UserEncoder(name, space, style.encoder_options, normalise=normalise)
    if name == "none":
        if space.images:
            raise UserError(f"agent.encoder=none reads no images, and the observation is {space}.")
        return Flattened(space, normalise=normalise)
    check_suits(name, space)

    def image_encoder(image: Image, style: Architecture) -> Encoder:
        if user_code.is_pretrained(name):
            return PretrainedEncoder(name, image.frame_channels).for_stacks(image.shape[0])
        if name == "impala":
            return _impala(image.shape, width, start, style)
        return (_small if name == "small" else _nature)(image.shape, start, style)

    if space.image:
        return image_encoder(space.image, style)
    own_size = style.model_copy(update={"encoder_width": 0, "encoder_depth": 0})
    return MlpEncoder(
        space,
        partial(image_encoder, style=own_size),
        style if space.images else style.with_default("tanh"),
        width=_FUSED_WIDTH if space.images else _MLP_WIDTH,
        normalise=normalise,
    )


def start_as_in_pytorch(module: nn.Module) -> None:
    """Give every layer PyTorch's own initialisation, except in a user's or a pretrained encoder."""
    if isinstance(module, nn.Linear | nn.Conv2d | nn.RNNCellBase):
        module.reset_parameters()
    if not isinstance(module, UserEncoder | PretrainedEncoder):
        for child in module.children():
            start_as_in_pytorch(child)


def check_suits(name: str, space: ObservationSpace) -> None:
    """Refuse an encoder of images where there are none, and the mlp for a lone image."""
    if name == "mlp" and space.images:
        raise UserError(
            f"agent.encoder=mlp reads no images, and the observation is {space}. Leave the key "
            "out: any other entries are then fused with the images' latents."
        )
    if name != "mlp" and ONLY in space.entries and not space.image:
        raise UserError(
            f"agent.encoder={name} reads images, and the observation is {space}. Set "
            "agent.encoder=mlp; or to train on rendered frames, env.pictures=render."
        )


def _impala(
    shape: Shape, width: int, start: Initialisation, style: Architecture
) -> ConvolutionalEncoder:
    """The residual network of Espeholt et al. (2018): three stages, each halving the image."""
    stages, latent_size = _IMPALA_SIZES[width]
    layers: list[nn.Module] = []
    for inputs, channels in zip((shape[0], *stages), stages, strict=False):
        layers += [
            start.stage(nn.Conv2d(inputs, channels, 3, padding=1)),
            nn.MaxPool2d(3, stride=2, padding=1),
            ResidualBlock(channels, start, style),
            ResidualBlock(channels, start, style),
        ]
    return ConvolutionalEncoder(shape, layers, latent_size, start, style)


def _small(shape: Shape, start: Initialisation, style: Architecture) -> ConvolutionalEncoder:
    """Two convolutions, for images of a few hundred pixels."""
    layers: list[nn.Module] = [
        orthogonal(nn.Conv2d(shape[0], 16, 3, stride=2, padding=1), math.sqrt(2)),
        style.nonlinearity(16, on_maps=True),
        orthogonal(nn.Conv2d(16, 16, 3, padding=1), math.sqrt(2)),
    ]
    return ConvolutionalEncoder(shape, layers, 64, start, style)


def _nature(shape: Shape, start: Initialisation, style: Architecture) -> ConvolutionalEncoder:
    """The three convolutions of Mnih et al. (2015)."""
    if min(shape[1:]) < 36:
        raise UserError("the nature encoder needs 36 pixels a side. Set agent.encoder=small.")
    layers: list[nn.Module] = []
    for sizes in ((shape[0], 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
        layers.append(orthogonal(nn.Conv2d(*sizes), math.sqrt(2)))
        layers.append(style.nonlinearity(sizes[1], on_maps=True))
    return ConvolutionalEncoder(shape, layers[:-1], 512, start, style)
