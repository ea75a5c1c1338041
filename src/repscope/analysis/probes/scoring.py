"""From a model's logits to the nats that each row gains, and the calibration between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

_FLOORS = (0.001, 0.01, 0.1, 0.3)
_LEAST_GAIN = 1e-4
_UNDERFLOW = -60  # exp is many times slower where its result is subnormal


class Calibration(NamedTuple):
    """q(y | x) = (1 − floor) · softmax(log prior + scale · logits) + floor · prior.

    The floor bounds what one confident mistake can cost.
    """

    scale: float = 1.0
    floor: float = 0.01


@dataclass(frozen=True)
class Choices:
    """Rows that each have one right answer among several: labels, bins or candidates."""

    answers: Tensor
    """[rows]"""
    prior: Tensor
    """q(y), [choices]."""
    known: Tensor | None = None
    """Which choices training saw. The others keep their prior, whatever the logits say."""

    def take(self, rows: Tensor, known: Tensor | None = None) -> "Choices":
        return replace(self, answers=self.answers[rows], known=known)

    def ratios(self, logits: Tensor, calibration: Calibration) -> Tensor:
        """q(y | x) / q(y) for every choice, [rows, choices]."""
        weights, prior = logits * calibration.scale, self.prior
        if self.known is not None:
            weights.masked_fill_(~self.known, -torch.inf)
            prior = prior * self.known / prior[self.known].sum()
        weights.sub_(weights.amax(dim=1, keepdim=True)).clamp_(min=_UNDERFLOW).exp_()
        weights.mul_((1 - calibration.floor) / (weights @ prior)[:, None]).add_(calibration.floor)
        return weights if self.known is None else weights.masked_fill_(~self.known, 1)

    def gains(self, ratios: Tensor) -> Tensor:
        """log q(y | x) − log q(y) at each row's answer."""
        return ratios.gather(1, self.answers[:, None])[:, 0].log()

    def nats(self, logits: Tensor, calibration: Calibration) -> float:
        return float(self.gains(self.ratios(logits, calibration)).mean())

    def calibrate(self, logits: Tensor, worth: float) -> tuple[float, Calibration]:
        """The most nats that a scale and a floor draw from these logits, and those two.

        If the rows are `worth` only a few independent ones, a model can fit them by luck. The floor
        then rises, as in Laplace's rule of succession.
        """
        least = 1 / (1 + worth) - 1 / (1 + len(logits))
        spread = float((logits - logits.mean(dim=1, keepdim=True)).square().mean().sqrt())
        if spread < 1e-12:
            return 0.0, Calibration(0.0)

        @cache
        def at(power: float) -> float:
            return self.nats(logits, Calibration(2**power / spread, max(_FLOORS[1], least)))

        power = 0.0
        for step in (2, 1, 0.5, 0.25):
            power = climb(at, power, step)
        options = [Calibration(2**power / spread, max(floor, least)) for floor in _FLOORS]
        return max((self.nats(logits, option), option) for option in options)


def climb(
    score: Callable[[float], float], start: float, step: float, limit: float = math.inf
) -> float:
    """Step up, or else down, for as long as the score rises, and at most `limit` from the start."""
    for move in (step, -step):
        at = start
        while abs(at + move - start) <= limit and score(at + move) > score(at) + _LEAST_GAIN:
            at += move
        if at != start:
            return at
    return start
