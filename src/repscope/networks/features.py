"""The encoder of SAC from pixels (Yarats et al., 2021): a trunk, then a few bounded features."""

from typing import final

import torch
from torch import Tensor, nn

from repscope.errors import UserError
from repscope.networks.devices import ConvolutionStack
from repscope.networks.initialisation import centre_tap, orthogonal
from repscope.networks.inputs import Shape, as_input
from repscope.networks.linear import Linear

_PIXELS_A_CHUNK = 2**18


@final
class Convolutions(nn.Module):
    """Unpadded 3 × 3 convolutions, each with a ReLU. Only the first has a stride, of 2."""

    def __init__(self, shape: Shape, layers: int, channels: int) -> None:
        super().__init__()
        height, width = ((side - 1) // 2 - 2 * (layers - 1) for side in shape[1:])
        if min(height, width) < 1:
            raise UserError(
                f"{shape[1]} × {shape[2]} images are too small for {layers} convolutions. "
                "Lower agent.convolutions."
            )
        self.latent_size = channels * height * width
        self.layers = ConvolutionStack()
        for inputs, stride in [(shape[0], 2)] + [(channels, 1)] * (layers - 1):
            self.layers.append(centre_tap(nn.Conv2d(inputs, channels, 3, stride)))
            self.layers.append(nn.ReLU(inplace=True))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        """On a CPU a few images at a time, so that their maps stay in cache."""
        weights, pixels = next(self.parameters()), images.shape[2] * images.shape[3]
        size = max(1, _PIXELS_A_CHUNK // pixels)
        if not weights.is_cpu or len(images) <= size:
            return self._maps(images)
        return torch.cat([self._maps(chunk) for chunk in torch.split(images, size)])

    def _maps(self, images: Tensor) -> Tensor:
        x = as_input(images, next(self.parameters()), torch.channels_last) / 255
        maps: Tensor = self.layers(x)
        return maps.permute(0, 2, 3, 1).flatten(1)


@final
class FeatureEncoder(nn.Module):
    """f = tanh(LayerNorm(linear(trunk(o)))). Two of them may share one trunk.

    The trunk takes `channels` at a time: the whole stack, or with per-frame encoding one frame.
    Z is then the newest frame's features, and the heads take all the frames' side by side.
    """

    def __init__(self, trunk: nn.Module, trunk_size: int, channels: int, latent_size: int) -> None:
        super().__init__()
        self.trunk, self.latent_size, self._channels = trunk, latent_size, channels
        self.projection = nn.Sequential(
            orthogonal(Linear(trunk_size, latent_size), 1.0),
            nn.LayerNorm(latent_size),
            nn.Tanh(),
        )

    def forward(self, images: Tensor) -> Tensor:
        """Z, [batch, N]."""
        return self.project(self.trunk_output(images[:, -self._channels :]))

    def trunk_output(self, images: Tensor) -> Tensor:
        """The trunk's output, [batch, frames, trunk size], oldest frame first."""
        seen: Tensor = self.trunk(images.reshape(-1, self._channels, *images.shape[2:]))
        return seen.view(len(images), -1, seen.shape[1])

    def project(self, seen: Tensor) -> Tensor:
        """What the heads take, [batch, frames × N], from the trunk's output."""
        features: Tensor = self.projection(seen)
        return features.flatten(1)

    def whole(self, images: Tensor) -> Tensor:
        """What the heads take, from images."""
        return self.project(self.trunk_output(images))

    def probed_layers(self) -> dict[str, nn.Module]:
        return self.trunk.layers.stages() if isinstance(self.trunk, Convolutions) else {}

    def newest(self, features: Tensor) -> Tensor:
        """Z, out of what the heads take."""
        return features[:, -self.latent_size :]
