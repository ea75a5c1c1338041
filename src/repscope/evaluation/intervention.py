"""Erasing one variable from the latent that a policy acts on, to see whether it is used."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from repscope.agents.interface import Agent
from repscope.agents.outside import encoders_of
from repscope.analysis.data.rows import Rows, draw_rows
from repscope.analysis.data.transitions import Transitions
from repscope.analysis.encoding.latents import encode_all, latents_at
from repscope.analysis.encoding.layers import narrowed
from repscope.analysis.encoding.saved import saved_latents
from repscope.analysis.geometry.erasure import (
    Eraser,
    Matrix,
    fit_eraser,
    independence_weights,
    random_eraser,
)
from repscope.analysis.measuring.by_probes import Prober
from repscope.analysis.measuring.factors import repaint
from repscope.components.seeding import derive_seed
from repscope.components.settings import listed
from repscope.config.footprint import check_fits
from repscope.config.schema import Config
from repscope.envs.contract import Environment
from repscope.errors import unknown
from repscope.evaluation.measurement import play
from repscope.evaluation.returns import evaluate_model
from repscope.store.results import Erasure
from repscope.system.messages import logger
from repscope.system.progress import progress

_REPAINTED = ("variant", "colour")
_ROWS_A_DIRECTION = 10


class _Variable(NamedTuple):
    repainted: NDArray[Any] | None
    """The observations to encode, if they are not the rows' own."""
    values: NDArray[Any]
    others: dict[str, NDArray[Any]]
    """Labels that it is to be made independent of."""


def check_variable(name: str, env: Environment, config: Config) -> None:
    """Refuse a name that an environment, once reset, does not know."""
    known = ["action", "value", *env.factors(), *env.targets(listed(config.measurement.targets))]
    if env.num_levels > 1:
        known.append("level")
    if env.repaint and not config.agent.has_memory:
        known += _REPAINTED
    if name not in known:
        raise unknown("variable", name, known)


def erase(agent: Agent, config: Config, name: str) -> Erasure:
    """Fit the eraser on half of some episodes, probe the other half, and evaluate both splits."""
    check_fits(config, training=False, measuring=True)
    with config.env.build("train", 0, 1) as env:
        env.reset()
        check_variable(name, env, config)
    seed, notes = derive_seed(config.seed, "intervention"), list[str]()
    transitions, _ = play(agent, config, seed, probes=False)
    acting = {"actor": next(iter(encoders_of(agent).values()))}
    acting |= saved_latents(acting, transitions)
    generator = np.random.default_rng(seed)
    width = latents_at(acting, transitions, (np.zeros(1, int), np.zeros(1, int)))["actor"].size
    count = max(2 * config.measurement.rows, 3 * _ROWS_A_DIRECTION * width)  # half are for fitting
    rows = draw_rows(transitions, count, config.agent.discount, seed, pairs=False)
    repainted, values, others = _variable(name, transitions, rows, generator)
    if repainted is None:
        latents = latents_at(acting, transitions, (rows.times, rows.env_ids))["actor"]
    else:
        latents = encode_all(acting, repainted)["actor"]
    episodes = np.unique(rows.episode_ids, return_inverse=True)[1]
    fitted = generator.permutation(episodes.max(initial=0) + 1)[episodes] % 2 == 0
    if len(np.unique(values[fitted], axis=0)) < 2:
        notes.append(f"{name} never varied while this agent played, so nothing is erased.")
    weights = _weights(name, values[fitted], {k: v[fitted] for k, v in others.items()}, notes)
    eraser = fit_eraser(latents[fitted], values[fitted], weights)
    directions = eraser.directions
    if directions == eraser.rank:
        notes.append(f"{name} takes all {directions} directions of the latent, so nothing is left.")
    elif fitted.sum() < _ROWS_A_DIRECTION * directions:
        notes.append(
            f"The eraser has {fitted.sum():,} rows for {directions} directions, so it may miss. "
            "Raise measurement.steps."
        )
    prober, held = Prober(rows, seed, lambda text: None), ~fitted
    before, after = (
        prober.probe(name, narrowed(each), values[held], episodes[held])
        for each in (latents[held], eraser(latents[held]))
    )
    for note in notes:
        logger.info(f"note: {note}")
    erasers = [eraser]
    for _ in range(config.intervention.controls):
        erasers.append(random_eraser(latents[fitted], eraser.rank, generator))
    results = []
    with progress(f"erasing {name}", len(erasers), "evaluations") as task:
        for each in erasers:
            with erasing(agent, each):
                results.append(evaluate_model(agent, config)["splits"])
            task.advance()
    return {
        "rank": eraser.rank,
        "directions": directions,
        "splits": results[0],
        "random": results[1:],
        "probe": {"before": before, "after": after},
        "notes": notes,
    }


@contextmanager
def erasing(agent: Agent, eraser: Eraser) -> Iterator[None]:
    """Inside the block, the eraser lies between the encoder and the policy's head."""
    like = next(agent.parameters())
    mean, read, write = (
        torch.tensor(each).to(like) for each in (eraser.mean, eraser.read, eraser.write)
    )

    def hook(module: nn.Module, inputs: object, latents: Tensor) -> Tensor:
        return latents - (latents - mean) @ read @ write

    with agent.acting_layer().register_forward_hook(hook):
        yield


def _variable(
    name: str, transitions: Transitions, rows: Rows, generator: np.random.Generator
) -> _Variable:
    factors = {k: each[rows.times, rows.env_ids] for k, each in transitions.factors.items()}
    if name in factors:
        return _Variable(None, factors.pop(name), factors)
    scenes = transitions._scenes
    if scenes and name in _REPAINTED:
        drawn = generator.integers(2, size=(2, len(rows)))
        return _Variable(
            repaint(transitions, scenes, rows, *drawn), drawn[_REPAINTED.index(name)], {}
        )
    known = {"action": rows.actions, "value": rows.values, "level": rows.levels} | rows.targets
    return _Variable(None, np.asarray(known[name]), {})


def _weights(
    name: str, values: NDArray[Any], others: dict[str, NDArray[Any]], notes: list[str]
) -> Matrix | None:
    """Those under which a factor is independent of the environment's others."""
    labels = {k: v for k, v in others.items() if "f" not in (v.dtype.kind, values.dtype.kind)}
    weights = independence_weights(values, list(labels.values())) if labels else None
    tied = [each for each in others if weights is None or each not in labels]
    if tied:
        notes.append(
            f"{name} could not be made independent of {', '.join(tied)}, which needs both to be "
            "labels that occur in every combination. So whatever they have in common is erased "
            "too."
        )
    return weights
