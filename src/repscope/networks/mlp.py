"""The MLP: the one kind of deep head that agents and objectives use."""

from torch import nn

from repscope.networks.initialisation import orthogonal
from repscope.networks.linear import Linear


def mlp(inputs: int, hidden: int, outputs: int, gain: float = 1.0) -> nn.Sequential:
    """Two hidden ReLU layers, with orthogonal weights."""
    return nn.Sequential(
        orthogonal(Linear(inputs, hidden), gain),
        nn.ReLU(inplace=True),
        orthogonal(Linear(hidden, hidden), gain),
        nn.ReLU(inplace=True),
        orthogonal(Linear(hidden, outputs), gain),
    )
