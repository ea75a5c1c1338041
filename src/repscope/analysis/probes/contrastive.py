"""One fold's InfoNCE (van den Oord et al., 2018): each row picks its partner among candidates."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from repscope.analysis.probes import mlp
from repscope.analysis.probes.folds import Fold, Index, independent_rows
from repscope.analysis.probes.linear import best_penalty, canonical_critic, in_span
from repscope.analysis.probes.prediction import Prediction
from repscope.analysis.probes.scoring import Calibration, Choices

CANDIDATES = 256
_EMBEDDING = 16


def partners(rows: int, candidates: int) -> Choices:
    """Where each row's own partner stands among its candidates."""
    prior = torch.full((candidates,), 1 / candidates, dtype=torch.float32)
    return Choices(torch.arange(rows) % candidates, prior)


def match(
    first: Tensor,
    second: Tensor,
    groups: Index,
    fold: Fold,
    candidates: int,
    generator: torch.Generator | None,
) -> tuple[Prediction, Prediction]:
    """The linear critic's prediction, and the better of that and the MLP's."""
    if first.shape[1] == 0 or second.shape[1] == 0:
        nothing = Prediction(first.new_ones(len(fold.test), candidates), 0.0)
        return nothing, nothing
    parts = [torch.from_numpy(rows) for rows in fold]
    narrow = in_span(first, parts[0]), in_span(second, parts[0])
    fit, held, tested = ((narrow[0][rows], narrow[1][rows]) for rows in parts)
    held_candidates = min(CANDIDATES, len(fold.validation))
    validation = partners(len(fold.validation), held_candidates)
    test = partners(len(fold.test), candidates)
    worth = independent_rows(second, groups, fold)
    solve = cache(canonical_critic(fit, held, worth))

    def embed(pair: tuple[Tensor, Tensor], penalty: float) -> tuple[Tensor, Tensor]:
        """Their dot product is the Gaussian log density ratio, but for terms in `first` alone."""
        to_u, to_v, correlations = solve(penalty)
        u, v = to_u(pair[0]), to_v(pair[1])
        weights = correlations / (1 - correlations.square())
        bias = -0.5 * v.square() @ (weights * correlations)
        return torch.column_stack([u * weights, torch.ones_like(bias)]), torch.column_stack(
            [v, bias]
        )

    penalty, nats, calibration = best_penalty(
        lambda each: _in_blocks(*embed(held, each), held_candidates), validation, worth
    )
    logits = calibration.scale * _in_blocks(*embed(tested, penalty), candidates)
    floored = Calibration(floor=calibration.floor)
    linear = Prediction(test.ratios(logits, floored), nats)
    if generator is None:
        return linear, linear

    u, v = embed(fit, penalty)
    u *= calibration.scale
    held_logits = calibration.scale * _in_blocks(*embed(held, penalty), held_candidates)
    fit, held, tested = ((first[rows], second[rows]) for rows in parts)  # the MLP's are whole

    def towers(weights: mlp.Weights, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return mlp.forward(weights[:4], a), mlp.forward(weights[4:], b)

    def loss(weights: mlp.Weights, rows: Tensor) -> Tensor:
        a, b = towers(weights, fit[0][rows], fit[1][rows])
        return cross_entropy(torch.addmm(u[rows] @ v[rows].T, a, b.T), torch.arange(len(rows)))

    def corrected(weights: mlp.Weights) -> Tensor:
        return held_logits + _in_blocks(*towers(weights, *held), held_candidates)

    start = mlp.initial(first.shape[1], _EMBEDDING, generator)
    start += mlp.initial(second.shape[1], _EMBEDDING, generator, gain=0.5)
    weights = mlp.train(
        start,
        loss,
        lambda w: validation.nats(corrected(w), floored),
        torch.arange(len(u)),
        generator,
        rival=nats,
    )
    if weights is None:
        return linear, linear
    nats, calibration = validation.calibrate(corrected(weights), worth)
    logits += _in_blocks(*towers(weights, *tested), candidates)
    return linear, Prediction(test.ratios(logits, calibration), nats, "mlp")


def _in_blocks(u: Tensor, v: Tensor, size: int) -> Tensor:
    """u · v within consecutive blocks, [rows, size]. The first rows fill up the last block."""
    blocks = torch.arange(-(-len(u) // size) * size).remainder(len(u)).view(-1, size)
    return (u[blocks] @ v[blocks].mT).flatten(0, 1)[: len(u)]
