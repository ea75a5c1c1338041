"""What objectives are built from. The built-in ones use nothing else, so any may be copied."""

from repscope.components.registry import Rule
from repscope.components.settings import Count, Few, Fraction, Listed, NonNegative, Positive
from repscope.envs.actions import Box
from repscope.networks.augmentations import random_shift
from repscope.networks.devices import to_device
from repscope.networks.initialisation import orthogonal
from repscope.networks.mlp import mlp
from repscope.networks.policies import Categorical
from repscope.networks.targets import frozen_copy, in_evaluation_mode, polyak_update
from repscope.networks.watching import activations_of, readers_of_units

__all__ = [
    "Box",
    "Categorical",
    "Count",
    "Few",
    "Fraction",
    "Listed",
    "NonNegative",
    "Positive",
    "Rule",
    "activations_of",
    "frozen_copy",
    "in_evaluation_mode",
    "mlp",
    "orthogonal",
    "polyak_update",
    "random_shift",
    "readers_of_units",
    "to_device",
]
