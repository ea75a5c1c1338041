"""Ways to draw a layer's first weights. Biases start at 0."""

from typing import TypeVar

from torch import nn

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)


def orthogonal(layer: Layer, gain: float) -> Layer:
    """Orthogonal weights, times `gain`."""
    nn.init.orthogonal_(layer.weight, gain)
    return _without_bias(layer)


def lecun_normal(layer: Layer) -> Layer:
    """Normal weights of variance 1 / fan-in."""
    nn.init.normal_(layer.weight, std=layer.weight[0].numel() ** -0.5)
    return _without_bias(layer)


def _without_bias(layer: Layer) -> Layer:
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer
