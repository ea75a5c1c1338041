"""Ways to draw a layer's first weights. Biases start at 0."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch
from torch import nn

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)


def orthogonal(layer: Layer, gain: float) -> Layer:
    """Give a layer orthogonal weights, times `gain`, and a bias of 0.

    Examples:
        >>> weights = toolkit.orthogonal(nn.Linear(4, 4), gain=1.0).weight
        >>> torch.allclose(weights @ weights.T, torch.eye(4), atol=1e-5)
        True
    """
    nn.init.orthogonal_(layer.weight, gain)
    return _without_bias(layer)


def lecun_normal(layer: Layer) -> Layer:
    """Normal weights of variance 1 / fan-in."""
    nn.init.normal_(layer.weight, std=layer.weight[0].numel() ** -0.5)
    return _without_bias(layer)


def fixed_norm(layer: Layer, norm: float) -> Layer:
    """Each unit's incoming weights in a random direction, with this L2 norm."""
    rows = nn.functional.normalize(torch.randn(layer.weight.flatten(1).shape), dim=1)
    layer.weight.detach().copy_(norm * rows.view_as(layer.weight))
    return _without_bias(layer)


def centre_tap(layer: nn.Conv2d) -> nn.Conv2d:
    """Zero, but for an orthogonal centre of gain √2 (Xiao et al., 2018)."""
    centre = nn.init.orthogonal_(torch.empty(layer.weight.shape[:2]), math.sqrt(2))
    nn.init.zeros_(layer.weight).detach()[:, :, 1, 1] = centre
    return _without_bias(layer)


def _without_bias(layer: Layer) -> Layer:
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


@dataclass(frozen=True)
class Initialisation:
    """How each kind of layer starts."""

    stage: Callable[[Any], nn.Conv2d]
    residual: Callable[[Any], nn.Conv2d]
    latent: Callable[[Any], nn.Linear]
    policy: Callable[[Any], nn.Linear]
    value: Callable[[Any], nn.Linear]


INITIALISATIONS = {
    "orthogonal": Initialisation(
        stage=lecun_normal,
        residual=lecun_normal,
        latent=partial(orthogonal, gain=math.sqrt(2)),
        policy=partial(orthogonal, gain=0.01),
        value=partial(orthogonal, gain=1.0),
    ),
    "pytorch": Initialisation(*[lambda layer: layer] * 5),
    "fixed_norm": Initialisation(
        stage=partial(fixed_norm, norm=1.0),
        residual=partial(fixed_norm, norm=6**-0.25),
        latent=partial(fixed_norm, norm=2**0.25),
        policy=partial(fixed_norm, norm=0.1**0.5),
        value=partial(fixed_norm, norm=0.1**0.5),
    ),
}
