"""What objectives are built from. The built-in ones use nothing else, so any may be copied."""

from repscope.envs.actions import Box
from repscope.networks.augmentations import random_shift
from repscope.networks.devices import sent
from repscope.networks.initialisation import orthogonal
from repscope.networks.mlp import perceptron
from repscope.networks.policies import Categorical
from repscope.networks.targets import frozen_copy, move_toward
from repscope.registry import Rule
from repscope.settings import Count, Fraction, NonNegative, Positive

__all__ = [
    "Box",
    "Categorical",
    "Count",
    "Fraction",
    "NonNegative",
    "Positive",
    "Rule",
    "frozen_copy",
    "move_toward",
    "orthogonal",
    "perceptron",
    "random_shift",
    "sent",
]
