"""Distributions over actions, each made from the output of a linear head.

Noise is drawn on the CPU from a generator that the caller owns. A run's random state is then the
same on every device, and nothing else in the process can disturb it.
"""

import math
from collections.abc import Iterable
from typing import final

import torch
from torch import Tensor
from torch.nn.functional import softplus

from repscope.networks.devices import to_device


def normal_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """N(0, 1) noise of a tensor's shape, device and type."""
    return to_device(torch.randn(tensor.shape, generator=generator), tensor.device).to(tensor.dtype)


@final
class Categorical:
    """A distribution over discrete actions for each row of `logits`, [batch, actions]."""

    def __init__(self, logits: Tensor) -> None:
        self.log_probabilities = logits.log_softmax(dim=1)

    def sample(self, generator: torch.Generator) -> Tensor:
        """One action a row, by the Gumbel-max trick."""
        noise = torch.empty(self.log_probabilities.shape).exponential_(generator=generator)
        noise = noise.clamp(min=torch.finfo(noise.dtype).tiny)
        return (
            self.log_probabilities - to_device(noise.log(), self.log_probabilities.device)
        ).argmax(dim=1)

    def evaluation_action(self, generator: torch.Generator) -> Tensor:
        """A discrete policy is evaluated by sampling."""
        return self.sample(generator)

    def likeliest(self) -> Tensor:
        return self.log_probabilities.argmax(dim=1)

    def log_probability(self, actions: Tensor) -> Tensor:
        """log π(a), [batch]."""
        return self.log_probabilities.gather(1, actions[:, None]).squeeze(1)

    def entropy(self) -> Tensor:
        """−Σ π log π, [batch]."""
        return -(self.log_probabilities.exp() * self.log_probabilities).sum(dim=1)

    def divergence_to(self, other: "Distribution") -> Tensor:
        """KL(self ‖ other), [batch]."""
        assert isinstance(other, Categorical)
        difference = self.log_probabilities - other.log_probabilities
        return (self.log_probabilities.exp() * difference).sum(dim=1)


@final
class MultiCategorical:
    """Independent choices, with their logits side by side. Actions are [batch, choices]."""

    def __init__(self, logits: Tensor, sizes: tuple[int, ...]) -> None:
        self.parts = [Categorical(each) for each in torch.split(logits, list(sizes), dim=1)]

    def sample(self, generator: torch.Generator) -> Tensor:
        """One action a row."""
        return torch.stack([part.sample(generator) for part in self.parts], dim=1)

    def evaluation_action(self, generator: torch.Generator) -> Tensor:
        """A discrete policy is evaluated by sampling."""
        return self.sample(generator)

    def likeliest(self) -> Tensor:
        return torch.stack([part.likeliest() for part in self.parts], dim=1)

    def log_probability(self, actions: Tensor) -> Tensor:
        """log π(a), summed over the choices, [batch]."""
        return _summed(map(Categorical.log_probability, self.parts, actions.T))

    def entropy(self) -> Tensor:
        """The entropy of the whole action, [batch]."""
        return _summed(map(Categorical.entropy, self.parts))

    def divergence_to(self, other: "Distribution") -> Tensor:
        """KL(self ‖ other), [batch]."""
        assert isinstance(other, MultiCategorical)
        return _summed(map(Categorical.divergence_to, self.parts, other.parts))


def _summed(terms: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(terms)).sum(dim=0)


@final
class Gaussian:
    """Independent normal actions, from `outputs`, [batch, 2 × action size]. Nothing is squashed.

    The mean lies in ±1, unless `reach` gives each entry a centre, a half-width, and whether it has
    no bound, [3, action size]. If it is `plain`, the outputs are the mean and the log std as such.
    """

    def __init__(
        self, outputs: Tensor, reach: Tensor | None = None, *, plain: bool = False
    ) -> None:
        raw_mean, raw_scale = outputs.chunk(2, dim=1)
        if plain:
            self.mean, self.scale = raw_mean, raw_scale.exp()
            return
        self.mean = raw_mean.tanh()
        self.scale = softplus(raw_scale.clamp(-10, 2)) + 0.001
        if reach is not None:
            centre, half, unbounded = reach
            self.mean = centre + half * torch.where(unbounded > 0, raw_mean, self.mean)
            self.scale = half * self.scale

    def sample(self, generator: torch.Generator) -> Tensor:
        """One action a row, without gradient."""
        noise = normal_like(self.mean, generator)
        return (self.mean + self.scale * noise).detach()

    def evaluation_action(self, generator: torch.Generator) -> Tensor:
        """A continuous policy is evaluated by its mean."""
        return self.mean

    def log_probability(self, actions: Tensor) -> Tensor:
        """log π(a), summed over the action's dimensions, [batch]."""
        squares = ((actions - self.mean) / self.scale).square()
        return (-0.5 * (squares + math.log(2 * math.pi)) - self.scale.log()).sum(dim=1)

    def entropy(self) -> Tensor:
        """The entropy, averaged over the action's dimensions, [batch]."""
        return (0.5 * math.log(2 * math.pi * math.e) + self.scale.log()).mean(dim=1)

    def divergence_to(self, other: "Distribution") -> Tensor:
        """KL(self ‖ other), summed over the action's dimensions, [batch]."""
        assert isinstance(other, Gaussian)
        ratio, shift = self.scale / other.scale, (self.mean - other.mean) / other.scale
        return (0.5 * (ratio.square() + shift.square() - 1) - ratio.log()).sum(dim=1)


@final
class SquashedGaussian:
    """SAC's policy: a = tanh(y), with y normal. `outputs` is [batch, 2 × action size]."""

    def __init__(self, outputs: Tensor, lowest: float, highest: float) -> None:
        self.mean, raw_scale = outputs.chunk(2, dim=1)
        self.log_scale = lowest + (highest - lowest) / 2 * (raw_scale.tanh() + 1)

    def sample(self, generator: torch.Generator) -> Tensor:
        """One action a row, without gradient."""
        return self.reparameterised(generator)[0].detach()

    def reparameterised(self, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """An action a row, and its log π, [batch]. Both carry gradient."""
        return self.from_noise(normal_like(self.mean, generator))

    def from_noise(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The same for y = μ + σ·noise. log(1 − tanh² y) is written so that it stays finite."""
        y = self.mean + self.log_scale.exp() * noise
        normal = -0.5 * (noise.square() + math.log(2 * math.pi)) - self.log_scale
        return y.tanh(), (normal - 2 * (math.log(2) - y - softplus(-2 * y))).sum(dim=1)

    def log_probability(self, actions: Tensor) -> Tensor:
        """log π(a), [batch]. An action that was rounded to ±1 counts as one step short of it."""
        limit = 1 - torch.finfo(actions.dtype).eps
        y = actions.clamp(-limit, limit).atanh()
        return self.from_noise((y - self.mean) / self.log_scale.exp())[1]


Distribution = Categorical | MultiCategorical | Gaussian
