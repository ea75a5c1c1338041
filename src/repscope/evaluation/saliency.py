"""Saliency maps of a run's encoders, its value and its chosen action."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.agents.interface import Agent, Output, Policy, device_of
from repscope.analysis.data.collecting import collect
from repscope.analysis.encoding.models import Model, acting
from repscope.analysis.saliency.attribution import PATHS, Saliency, attribute, gradient_share
from repscope.analysis.saliency.moves import ROWS, Moves, feature_moves, save_moves
from repscope.analysis.saliency.sheet import save_sheet
from repscope.components.seeding import derive_seed
from repscope.config.schema import Config
from repscope.envs.contract import Images
from repscope.store.results import RunSaliency, SaliencyEntry

_MOVING_ENVS = 4


def explain_model(agent: Agent, config: Config, folder: Path, caption: str) -> RunSaliency:
    """Write an image for each encoder, and one for the outputs, and give their numbers.

    The images are of the first observation. The numbers are over all of them.
    """
    settings, channels = config.saliency, config.env.spaces().frame_channels
    seed = derive_seed(config.seed, "saliency")
    images, states, masks = _observe(agent, config, seed, settings.observations, settings.played)
    baselines, bodies = _baselines(agent, config, images, masks)

    def numbers(found: Saliency, image: Path) -> SaliencyEntry:
        return {
            "picture": f"{folder.parent.name}/{folder.name}/{image.name}",
            "completeness_error": found.completeness_error,
            "on_body": None if bodies is None else found.share_within(bodies),
            "totals": found.totals.tolist(),
        }

    def by_gradient(encoder: Model) -> float | None:
        return None if masks is None else gradient_share(encoder, images, masks)

    encoders = {}
    for name, encoder in agent.encoders().items():
        found = attribute(encoder, images, baselines, settings.steps)
        title = f"The {name} encoder, {caption}"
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
        for row, image in enumerate(images[:, None]):
            own = torch.from_numpy(image).to(device_of(agent))
            state = None if states is None else torch.from_numpy(states[row, None])
            explained = partial(_call, output, own, state)
            parts.append(attribute(explained, image, baselines[:, row, None], settings.steps))
        return Saliency(
            observations=images,
            attributions=np.concatenate([part.attributions for part in parts]),
            changes=np.concatenate([part.changes for part in parts]),
        )

    explained = {name: each_with_its_own_choice(each) for name, each in agent.outputs().items()}
    maps = {name: np.abs(each.attributions[0]).sum(axis=(0, 1)) for name, each in explained.items()}
    path, title = folder / "outputs.png", f"Outputs, {caption}"
    if maps:
        save_sheet(path, images[0], maps, title, frame_channels=channels, ranked=False)
    return {
        "encoders": encoders,
        "outputs": {name: numbers(each, path) for name, each in explained.items()},
        "body_share": None if masks is None else float(masks.mean()),
        "on_body_by_chance": None
        if bodies is None
        else _difference_within(bodies, images, baselines),
        "untrained_gradient_on_body": by_gradient([*config.make_agent().encoders().values()][-1]),
    }


def _baselines(
    agent: Agent, config: Config, images: Images, masks: NDArray[np.bool_] | None
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Each image's baselines, [paths, *images.shape]; and where it or any of them has the body."""
    settings = config.saliency
    if settings.baseline != "frames":
        return np.full((1, *images.shape), settings.baseline, np.float32), masks
    seed = derive_seed(config.seed, "saliency", "baselines")
    frames, _, theirs = _observe(agent, config, seed, PATHS, settings.played // 2)
    baselines = np.broadcast_to(frames[:, None], (PATHS, *images.shape))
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
        steps = collect(env, Policy(agent, seed), steps=1, min_rows=ROWS // 2, level_rows=0)
    return feature_moves(steps, agent.encoders(), seed)


def _call(output: Output, own: Tensor, state: Tensor | None, images: Tensor) -> Tensor:
    return output(images.to(own.device), own, state)


def _observe(
    agent: Agent, config: Config, seed: int, num_envs: int, played: int
) -> tuple[Images, NDArray[np.float32] | None, NDArray[np.bool_] | None]:
    """What some envs see a while into play, their states, and where the body is in each channel."""
    policy = Policy(agent, seed, evaluating=True)
    with (
        config.env.build(config.saliency.split, seed, num_envs) as env,
        acting(policy, env) as act,
    ):
        observation, ended = env.reset(), np.ones(env.num_envs, bool)
        masks = np.zeros(observation.shape, bool)
        for time in range(played + 1):
            if time:
                step = env.step(act(observation))
                observation, ended = step.observation, step.ended
            body = env.body()
            if body is not None:
                masks = np.roll(masks, -env.frame_channels, axis=1)
                masks[:, -env.frame_channels :], masks[ended] = body[:, None], body[ended, None]
        states = None if config.agent.state_vector == "none" else env.state_vectors()
        return observation, states, None if body is None else masks
