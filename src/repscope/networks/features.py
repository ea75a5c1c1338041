"""SAC's encoders. From pixels (Yarats et al., 2021), a trunk and then a few bounded features."""

from typing import final

import torch
from torch import Tensor, nn

from repscope.components.observations import Tensors
from repscope.errors import UserError
from repscope.networks.architecture import PLAIN, Architecture
from repscope.networks.devices import ConvolutionStack
from repscope.networks.initialisation import centre_tap, orthogonal
from repscope.networks.inputs import Shape, scaled_pixels
from repscope.networks.linear import Linear
from repscope.networks.vectors import Flattened, MlpEncoder, dense_layers

_PIXELS_A_CHUNK = 2**18


@final
class Convolutions(nn.Module):
    """Unpadded 3 × 3 convolutions, each with a ReLU. Only the first has a stride, of 2."""

    def __init__(
        self, shape: Shape, layers: int, channels: int, style: Architecture = PLAIN
    ) -> None:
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
            self.layers.append(style.nonlinearity(channels, on_maps=True))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        """On a CPU a few images at a time, so that their maps stay in cache."""
        weights, pixels = next(self.parameters()), images.shape[2] * images.shape[3]
        size = max(1, _PIXELS_A_CHUNK // pixels)
        if not weights.is_cpu or len(images) <= size:
            return self._maps(images)
        return torch.cat([self._maps(chunk) for chunk in torch.split(images, size)])

    def _maps(self, images: Tensor) -> Tensor:
        weights = next(self.parameters())
        x = scaled_pixels(images, weights.device, weights.dtype)
        maps: Tensor = self.layers(x)
        return maps.permute(0, 2, 3, 1).flatten(1)


class FeatureEncoder(nn.Module):
    """f = tanh(LayerNorm(linear(trunk(o)))). Two of them may share one trunk.

    Without a `latent_size`, f is the trunk's output itself. With `frame_channels`, the trunk takes
    one frame at a time. Z is then the newest frame's features, and the heads take all the frames'.
    """

    def __init__(self, trunk: nn.Module, latent_size: int = 0, frame_channels: int = 0) -> None:
        super().__init__()
        trunk_size = int(trunk.latent_size)  # type: ignore[arg-type]
        self.trunk, self._frame_channels = trunk, frame_channels
        self.latent_size = latent_size or trunk_size
        self.projection = nn.Sequential()
        if latent_size:
            linear = orthogonal(Linear(trunk_size, latent_size), 1.0)
            self.projection.extend([linear, nn.LayerNorm(latent_size), nn.Tanh()])

    def forward(self, observations: Tensors) -> Tensor:
        """Z, [batch, N]."""
        if self._frame_channels and isinstance(observations, Tensor):
            observations = observations[:, -self._frame_channels :]
        return self.newest(self.whole(observations))

    def trunk_output(self, observations: Tensors) -> Tensor:
        """The trunk's output, [batch, frames, trunk size], oldest frame first."""
        if not (self._frame_channels and isinstance(observations, Tensor)):
            return torch.unsqueeze(self.trunk(observations), 1)
        frames = observations.reshape(-1, self._frame_channels, *observations.shape[2:])
        seen: Tensor = self.trunk(frames)
        return seen.view(len(observations), -1, seen.shape[1])

    def project(self, seen: Tensor) -> Tensor:
        """What the heads take, [batch, frames × N], from the trunk's output."""
        features: Tensor = self.projection(seen)
        return features.flatten(1)

    def whole(self, observations: Tensors) -> Tensor:
        """What the heads take, from observations."""
        return self.project(self.trunk_output(observations))

    def newest(self, features: Tensor) -> Tensor:
        """Z, out of what the heads take."""
        return features[:, -self.latent_size :]

    def probed_layers(self) -> dict[str, nn.Module]:
        if isinstance(self.trunk, Convolutions):
            return self.trunk.layers.stages()
        return self.trunk.probed_layers() if isinstance(self.trunk, MlpEncoder) else {}


@final
class TwinQEncoder(FeatureEncoder):
    """The hidden layers of two Q networks whose first layer takes the action too, as is usual.

    A latent must be a function of the observation alone. So Z is the first network's last hidden
    layer, for the action in the middle of the range.
    """

    def __init__(
        self, inputs: Flattened, action_size: int, width: int, style: Architecture
    ) -> None:
        super().__init__(inputs)
        self._action_size, self.latent_size = action_size, style.encoder_width or width
        shape = inputs.latent_size + action_size, self.latent_size, style.encoder_depth or 2
        self.twins = nn.ModuleList(nn.Sequential(*style.hidden_layers(*shape, 1.0)) for _ in (1, 2))

    def newest(self, features: Tensor) -> Tensor:
        middle = features.new_zeros(len(features), self._action_size)
        latents: Tensor = self.twins[0](torch.cat([features, middle], dim=1))
        return latents

    def probed_layers(self) -> dict[str, nn.Module]:
        return dense_layers(self.twins[0])  # type: ignore[arg-type]
