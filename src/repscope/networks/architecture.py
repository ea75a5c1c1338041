"""The keys that shape one network, and the hidden layers that they make."""

from typing import Annotated, Any, Literal

from pydantic import Field
from torch import nn

from repscope.components.settings import Settings, Whole
from repscope.networks.initialisation import orthogonal
from repscope.networks.linear import Linear

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU, "gelu": nn.GELU, "silu": nn.SiLU}
_HEAD_WIDTH = 256


class Architecture(Settings):
    """The layers of the actor or of the critic."""

    activation: Literal["auto", "relu", "tanh", "elu", "gelu", "silu"] = "auto"
    """The nonlinearity: relu, tanh, elu, gelu or silu. auto is tanh in an on-policy mlp encoder,
    and relu elsewhere."""
    layer_norm: bool = False
    """Put a LayerNorm before each nonlinearity."""
    encoder_width: Annotated[Whole, Field(le=2**16)] = 0
    """Units in each dense layer of the encoder, and so in the latent. 0 keeps the encoder's
    default."""
    encoder_depth: Annotated[Whole, Field(le=64)] = 0
    """Dense layers in the encoder. 0 keeps the default, which is two in an mlp and one after
    convolutions."""
    head_width: Annotated[Whole, Field(le=2**16)] = 0
    """Units in each hidden layer of the head. 0 takes agent.head_size or agent.hidden_size."""
    head_depth: Annotated[Whole, Field(le=64)] = 0
    """Hidden layers in the head. 0 keeps the default, which is two, or none for a linear head."""
    encoder_options: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Keyword arguments of your own encoder's class, such as actor.encoder_options.blocks=3."""

    def with_default(self, activation: str) -> "Architecture":
        """With this activation in the place of auto."""
        if self.activation != "auto":
            return self
        return self.model_copy(update={"activation": activation})

    def nonlinearity(
        self, units: int, *, on_maps: bool = False, in_place: bool = True
    ) -> nn.Module:
        """The activation, after any LayerNorm. On feature maps, that spans all their positions."""
        is_relu = self.activation in ("auto", "relu")
        activation = nn.ReLU(inplace=in_place) if is_relu else ACTIVATIONS[self.activation]()
        if not self.layer_norm:
            return activation
        return nn.Sequential(nn.GroupNorm(1, units) if on_maps else nn.LayerNorm(units), activation)

    def hidden_layers(self, inputs: int, width: int, depth: int, gain: float) -> list[nn.Module]:
        """Dense layers with orthogonal weights, each followed by the nonlinearity."""
        layers: list[nn.Module] = []
        for _ in range(depth):
            layers += [orthogonal(Linear(inputs, width), gain), self.nonlinearity(width)]
            inputs = width
        return layers

    def head_shape(self, default_width: int) -> tuple[int, int]:
        """The head's width and depth, for an agent whose own is two layers of `default_width`."""
        width = self.head_width or default_width
        if not width and not self.head_depth:
            return 0, 0
        return width or _HEAD_WIDTH, self.head_depth or 2


PLAIN = Architecture()
