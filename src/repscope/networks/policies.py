"""Distributions over actions.

Noise is drawn on the CPU from a generator that the caller owns. A run's random state is then the
same on every device, and nothing else in the process can disturb it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Categorical:
    """A distribution over discrete actions for each row."""

    log_probabilities: Tensor
    """[batch, actions], normalised."""

    def sample(self, generator: torch.Generator) -> Tensor:
        """One action a row, by the Gumbel-max trick."""
        noise = torch.empty(self.log_probabilities.shape).exponential_(generator=generator)
        return (self.log_probabilities - noise.log().to(self.log_probabilities)).argmax(dim=1)

    def log_probability(self, actions: Tensor) -> Tensor:
        """log π(a), [batch]."""
        return self.log_probabilities.gather(1, actions[:, None]).squeeze(1)

    def entropy(self) -> Tensor:
        """-Σ π log π, [batch]."""
        return -(self.log_probabilities.exp() * self.log_probabilities).sum(dim=1)
