"""Saliency maps of a run's encoders, its value and its chosen action."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.agents.interface import Agent, Output, device_of
from repscope.agents.outside import as_used_outside, policy_of
from repscope.analysis.collecting import collect
from repscope.analysis.encoding.acting import acting
from repscope.analysis.encoding.models import Model
from repscope.analysis.saliency.attribution import PATHS, Saliency, attribute, gradient_share
from repscope.analysis.saliency.moves import ROWS, Moves, feature_moves, save_moves
from repscope.analysis.saliency.sheet import save_sheet
from repscope.components.observations import (
    Observations,
    Tensors,
    for_each_entry,
    row_count,
    rows_at,
)
from repscope.components.seeding import derive_seed
from repscope.config.schema import Config
from repscope.envs.contract import Images
from repscope.networks.recurrent import MemoryEncoder
from repscope.store.results import RunSaliency, SaliencyEntry

_MOVING_ENVS = 4


def explain_model(agent: Agent, config: Config, folder: Path, caption: str) -> RunSaliency:
    """Write an image for each encoder, and one for the outputs, and give their numbers.

    Maps are of the first observation, and numbers and bars are over all of them. With memory,
    what is explained is each encoder's output before its recurrent cell.
    """
    settings, space = config.saliency, agent.routes.space
    seed, channels = derive_seed(config.seed, "saliency"), space.frame_channels
    observations, masks = _observe(agent, config, seed, settings.observations, settings.played)
    baselines, bodies = _baselines(agent, config, observations, masks)

    def numbers(found: Saliency, image: Path) -> SaliencyEntry:
        return {
            "picture": f"{folder.parent.name}/{folder.name}/{image.name}",
            "completeness_error": found.completeness_error,
            "on_body": None if bodies is None else found.share_within(bodies),
            "totals": found.totals.tolist(),
        }

    def by_gradient(encoder: Model) -> float | None:
        if masks is None:
            return None
        if not isinstance(observations, dict):
            return gradient_share(encoder, observations, masks)
        others = {name: torch.tensor(each) for name, each in observations.items()}
        return gradient_share(
            lambda x: encoder(others | {"image": x}), observations["image"], masks
        )

    encoders = {}
    for name, encoder in _without_memory(agent).items():
        found = attribute(encoder, observations, baselines, settings.steps)
        part = "encoder before its memory" if config.agent.has_memory else "encoder"
        title = f"The {name} {part}, {caption}"
        path = found.save(folder / f"{name}.png", title=title, frame_channels=channels)
        encoders[name] = numbers(found, path)
        encoders[name]["gradient_on_body"] = by_gradient(encoder)
    moves = _moves(agent, config)
    if moves:
        save_moves(folder / "moves.png", moves, f"What moves each feature, {caption}")
        for name, own in moves.items():
            encoders[name]["moves"] = own

    def each_with_its_own_choice(output: Output) -> Saliency:
        parts = []
        for row in range(row_count(observations)):
            own, starts = rows_at(observations, [row]), rows_at(baselines, (slice(None), [row]))
            parts.append(attribute(partial(_call, agent, output, own), own, starts, settings.steps))
        attributions = [part.attributions for part in parts]
        return Saliency(
            observations=observations,
            attributions=for_each_entry(lambda *rows: np.concatenate(rows), *attributions),
            changes=np.concatenate([part.changes for part in parts]),
        )

    explained = {name: each_with_its_own_choice(each) for name, each in agent.outputs().items()}
    path, title = folder / "outputs.png", f"Outputs, {caption}"
    if explained:
        summed = {
            name: for_each_entry(lambda entry: np.abs(entry).sum(axis=1), each.attributions)
            for name, each in explained.items()
        }
        save_sheet(path, observations, summed, title, frame_channels=channels, ranked=False)
    return {
        "encoders": encoders,
        "outputs": {name: numbers(each, path) for name, each in explained.items()},
        "body_share": None if masks is None else float(masks.mean()),
        "on_body_by_chance": None
        if bodies is None
        else _difference_within(bodies, _image(observations), _image(baselines)),
        "untrained_gradient_on_body": by_gradient(
            [*_without_memory(config.make_agent()).values()][-1]
        ),
    }


def _without_memory(agent: Agent) -> dict[str, Model]:
    return {
        name: as_used_outside(agent, each.inner if isinstance(each, MemoryEncoder) else each)
        for name, each in agent.encoders().items()
    }


def _image(observations: Observations) -> NDArray[Any]:
    """That of an environment which knows where its body is."""
    return observations["image"] if isinstance(observations, dict) else observations


def _baselines(
    agent: Agent, config: Config, observations: Observations, masks: NDArray[np.bool_] | None
) -> tuple[Observations, NDArray[np.bool_] | None]:
    """The baselines, [paths, batch, ...]; and where an image or any of its own has the body."""
    settings, rows = config.saliency, row_count(observations)
    if settings.baseline != "frames":
        return for_each_entry(
            lambda each: np.full((1, *each.shape), settings.baseline), observations
        ), masks
    seed = derive_seed(config.seed, "saliency", "baselines")
    others, theirs = _observe(agent, config, seed, PATHS, settings.played // 2)
    baselines = for_each_entry(lambda each: each[:, None].repeat(rows, axis=1), others)
    return baselines, None if masks is None or theirs is None else masks | theirs.any(axis=0)


def _difference_within(
    masks: NDArray[np.bool_], images: Images, baselines: NDArray[Any]
) -> float | None:
    """The share of attribution within the masks, for an encoder that weighs all pixels alike."""
    difference = np.abs(images - baselines.mean(axis=0))
    return float(difference[masks].sum() / difference.sum()) if difference.any() else None


def _moves(agent: Agent, config: Config) -> Moves:
    """Nothing, unless the environment can draw a state again."""
    seed = derive_seed(config.seed, "saliency", "moves")
    with config.env.build(config.saliency.split, seed, _MOVING_ENVS) as env:
        if not env.repaint:
            return {}
        steps = collect(env, policy_of(agent, seed), steps=1, min_rows=ROWS // 2, level_rows=0)
    return feature_moves(steps, _without_memory(agent), seed)


def _call(agent: Agent, output: Output, own: Observations, observations: Tensors) -> Tensor:
    seen, chosen_for = (
        for_each_entry(lambda entry: entry.to(device_of(agent)), agent.routes.space.for_agent(each))
        for each in (observations, own)
    )
    return output(seen, chosen_for)


def _observe(
    agent: Agent, config: Config, seed: int, num_envs: int, played: int
) -> tuple[Observations, NDArray[np.bool_] | None]:
    """What some envs see a while into play, and where the body is in each channel, if known."""
    policy = policy_of(agent, seed, evaluating=True)
    with (
        config.env.build(config.saliency.split, seed, num_envs) as env,
        acting(policy, env.num_envs) as act,
    ):
        observation, ended, masks = env.reset(), np.ones(env.num_envs, bool), None
        for time in range(played + 1):
            if time:
                step = env.step(act(observation, ended))
                observation, ended = step.observation, step.ended
            body = env.body()
            if body is not None:
                masks = np.zeros(_image(observation).shape, bool) if masks is None else masks
                masks = np.roll(masks, -env.frame_channels, axis=1)
                masks[:, -env.frame_channels :], masks[ended] = body[:, None], body[ended, None]
        return observation, masks
