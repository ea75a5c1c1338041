"""What objectives are built from. The built-in ones use nothing else, so any may be copied."""

from repscope.components.registry import Rule
from repscope.components.settings import Count, Few, Fraction, NonNegative, Positive
from repscope.envs.actions import Box
from repscope.networks.augmentations import random_shift
from repscope.networks.devices import to_device
from repscope.networks.initialisation import orthogonal
from repscope.networks.mlp import mlp
from repscope.networks.policies import Categorical
from repscope.networks.targets import frozen_copy, polyak_update

__all__ = [
    "Box",
    "Categorical",
    "Count",
    "Few",
    "Fraction",
    "NonNegative",
    "Positive",
    "Rule",
    "frozen_copy",
    "mlp",
    "orthogonal",
    "polyak_update",
    "random_shift",
    "to_device",
]
