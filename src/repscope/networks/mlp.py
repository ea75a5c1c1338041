"""The MLP: the one kind of deep head that agents and objectives use."""

from torch import nn

from repscope.networks.architecture import PLAIN, Architecture
from repscope.networks.initialisation import orthogonal
from repscope.networks.linear import Linear


def mlp(
    inputs: int, hidden: int, outputs: int, gain: float = 1.0, style: Architecture = PLAIN
) -> nn.Sequential:
    """An MLP with orthogonal weights. By default it has two hidden ReLU layers.

    Examples:
        >>> toolkit.mlp(4, 64, 2)(torch.ones(5, 4)).shape
        torch.Size([5, 2])
    """
    width, depth = style.head_shape(hidden)
    layers = style.hidden_layers(inputs, width, depth, gain)
    return nn.Sequential(*layers, orthogonal(Linear(width or inputs, outputs), gain))
