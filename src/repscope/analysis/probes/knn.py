"""Predicting y by a vote of the nearest training rows.

A linear model and a small MLP both miss fine structure in a few dimensions, such as a sawtooth.
A vote reads it, and is scored on held-out rows like any other model.
"""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from repscope.analysis.probes.targets import Target

_VOTERS = (2, 4, 8, 16, 32)
_SPREADS = (0.5, 2.0)
"""In bins: how far the vote for one bin of a continuous y also supports those beside it."""
_PRIOR_VOTES = 0.25
_BLOCK_ROWS = 1024


class Vote(NamedTuple):
    """How many of the nearest rows vote, and over how many bins each vote is spread."""

    voters: int
    spread: float

    def logits(self, answers: Tensor, target: Target) -> Tensor:
        """log q(y | x) − log q(y), from the `answers` of each row's nearest rows."""
        prior = target.choices.prior
        answers = answers[:, : self.voters]
        votes = prior.new_zeros(len(answers), len(prior))
        votes.scatter_add_(1, answers, prior.new_ones(answers.shape))
        if self.spread:
            bins = torch.arange(len(prior), dtype=prior.dtype)
            kernel = (-0.5 * ((bins[:, None] - bins) / self.spread).square()).softmax(dim=1)
            votes = votes @ kernel
        return (votes / prior + _PRIOR_VOTES).log()


def candidate_votes(target: Target) -> list[Vote]:
    """The votes that validation chooses among. Labels have no order, so their votes stay put."""
    spreads = (0.0,) if target.scores is None else _SPREADS
    return [Vote(*each) for each in product(_VOTERS, spreads)]


def nearest_answers(features: Tensor, target: Target, rows: Tensor, voters: Tensor) -> Tensor:
    """For each of `rows`, the answers of the `voters` that lie nearest to it, nearest first."""
    known, count = features[voters], min(max(_VOTERS), len(voters))
    nearest = [
        torch.cdist(features[block], known).topk(count, largest=False).indices
        for block in torch.split(rows, _BLOCK_ROWS)
    ]
    return target.choices.answers[voters][torch.cat(nearest)]
