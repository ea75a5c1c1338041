"""A small MLP of one hidden layer, trained until validation stops improving."""

from collections.abc import Callable, Iterator
from itertools import cycle, islice

import torch
from torch import Tensor

_HIDDEN = 64
_BATCH = 256
_LEARNING_RATE, _LAST_LEARNING_RATE = 0.05, 0.015
_DECAY = 0.5
_ROUNDS, _PATIENCE, _LAST_ROUNDS = 40, 3, 3
_STEPS = 10, 50  # a round is one epoch, held between these
_AVERAGING = 0.15
_LEAST_GAIN = 0.003
_CATCH_UP = 3  # rounds

Weights = list[Tensor]
Loss = Callable[[Weights, Tensor], Tensor]
"""Of some weights, on some rows."""


def initial(inputs: int, outputs: int, generator: torch.Generator, gain: float = 0.0) -> Weights:
    """With no `gain`, the output starts at 0."""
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
    loss: Loss,
    validate: Callable[[Weights], float],
    rows: Tensor,
    generator: torch.Generator,
    rival: float,
) -> Weights | None:
    """The weights that validated best, or None if none were clearly better than the start.

    Rounds that gain too slowly to catch up with the `rival`'s nats count as no gain.
    """
    best, best_nats, waited = None, validate(weights), 0
    for average in islice(_descend(weights, loss, rows, generator, _LEARNING_RATE), _ROUNDS):
        nats, waited = validate(average), waited + 1
        if nats > best_nats + max(_LEAST_GAIN, (rival - nats) / _CATCH_UP):
            best, best_nats, waited = average, nats, 0
        if waited == _PATIENCE:
            break
    return best


def finish(weights: Weights, loss: Loss, rows: Tensor, generator: torch.Generator) -> Weights:
    """A few more rounds, so that the validation rows are learnt from too."""
    *_, average = islice(
        _descend(weights, loss, rows, generator, _LAST_LEARNING_RATE), _LAST_ROUNDS
    )
    return average


def _descend(
    start: Weights, loss: Loss, rows: Tensor, generator: torch.Generator, learning_rate: float
) -> Iterator[Weights]:
    """AdamW on minibatches of `rows`. After each round, a moving average of the weights.

    It is written out over one flat vector, as `torch.optim` costs as much as so small a network.
    """

    def unflatten(vector: Tensor) -> Weights:
        parts = torch.split(vector, [each.numel() for each in start])
        return [part.view_as(each) for part, each in zip(parts, start, strict=True)]

    flat = torch.cat([each.flatten() for each in start])
    weights = [each.detach().requires_grad_() for each in unflatten(flat)]
    average, mean, square, steps = flat.clone(), torch.zeros_like(flat), torch.zeros_like(flat), 0
    while True:
        shuffled = rows[torch.randperm(len(rows), generator=generator)]
        batches = shuffled.tensor_split(-(-len(rows) // _BATCH))
        for batch in islice(cycle(batches), min(max(len(batches), _STEPS[0]), _STEPS[1])):
            with torch.enable_grad():
                gradients = torch.autograd.grad(loss(weights, batch), weights)
            gradient, steps = torch.cat([each.flatten() for each in gradients]), steps + 1
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient.square_(), 0.001)
            size = learning_rate * (1 - 0.999**steps) ** 0.5 / (1 - 0.9**steps)
            flat.mul_(1 - learning_rate * _DECAY).addcdiv_(
                mean, square.sqrt().add_(1e-9), value=-size
            )
            average.lerp_(flat, _AVERAGING)
        yield unflatten(average.clone())
