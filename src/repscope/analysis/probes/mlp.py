"""A small MLP that learns what a linear model has left, and stops when validation does."""

from collections.abc import Callable

import torch
from torch import Tensor

_HIDDEN = 64
_BATCH = 256
_LEARNING_RATE = 0.02
_ROUNDS, _PATIENCE = 40, 3
_STEPS = 10, 50  # a round is one epoch, held between these
_AVERAGING = 0.15
_LEAST_GAIN = 0.003

Weights = list[Tensor]


def initial(inputs: int, outputs: int, generator: torch.Generator, gain: float = 0.0) -> Weights:
    """One hidden layer. With no `gain`, the output starts at 0."""
    shapes = (inputs, _HIDDEN), (_HIDDEN,), (_HIDDEN, outputs), (outputs,)
    gains = 0.5, 0.5, gain / _HIDDEN**0.5, 0.0
    return [
        each * torch.randn(shape, generator=generator, dtype=torch.float32)
        for shape, each in zip(shapes, gains, strict=True)
    ]


def forward(weights: Weights, features: Tensor) -> Tensor:
    first, first_bias, second, second_bias = weights
    hidden = torch.addmm(first_bias, features, first, alpha=2 / len(first) ** 0.5).relu()
    return torch.addmm(second_bias, hidden, second)


def train(
    weights: Weights,
    loss: Callable[[Weights, Tensor], Tensor],
    validate: Callable[[Weights], float],
    rows: int,
    generator: torch.Generator,
) -> Weights | None:
    """Adam on the `loss` of minibatches, with a moving average of the weights.

    Gives the average that validated best, or None if none was clearly better than the start.
    """
    best, best_nats, waited = None, validate(weights), 0
    average = [each.clone() for each in weights]
    optimizer = torch.optim.Adam([w.requires_grad_() for w in weights], _LEARNING_RATE, fused=True)
    steps = min(max(rows // _BATCH, _STEPS[0]), _STEPS[1])
    for _ in range(_ROUNDS):
        batches = torch.randperm(rows, generator=generator).tensor_split(-(-rows // _BATCH))
        for step in range(steps):
            optimizer.zero_grad()
            with torch.enable_grad():
                loss(weights, batches[step % len(batches)]).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            for mean, each in zip(average, weights, strict=True):
                mean.lerp_(each.detach(), _AVERAGING)
        nats, waited = validate(average), waited + 1
        if nats > best_nats + _LEAST_GAIN:
            best, best_nats, waited = [each.clone() for each in average], nats, 0
        if waited == _PATIENCE:
            break
    return best
