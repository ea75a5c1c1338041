"""The models and poses on which the two renderers are compared, and how far apart they are.

The tests and the benchmark share it.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from repscope.envs.suites.correlated import suite_models
from repscope.envs.suites.distractors import stage
from repscope.rendering.base import Frames, make_drawable

MODELS = (
    *(f"{domain} {variant}" for domain in suite_models.DOMAINS for variant in "AB"),
    *stage.VIEWS,
)


class Errors(NamedTuple):
    """How two batches of frames differ. Differences of colour are out of 255."""

    overlap: float
    """The masks' intersection over union, averaged over the images."""
    image: float
    """The mean absolute difference over the whole image."""
    body: float
    """The same, where either mask has the body."""


def errors(frames: Frames, reference: Frames) -> Errors:
    """Compare two renderers' frames of the same states."""
    both, either = frames.body & reference.body, frames.body | reference.body
    difference = np.abs(frames.pixels.astype(float) - reference.pixels).mean(axis=1)
    overlap = both.sum(axis=(1, 2)) / either.sum(axis=(1, 2))
    return Errors(float(overlap.mean()), float(difference.mean()), float(difference[either].mean()))


def posed_model(name: str, count: int) -> tuple[mujoco.MjModel, list[mujoco.MjData]]:
    """One of `MODELS`, and seeded random poses of it that are ready to draw."""
    if name in stage.VIEWS:
        model = stage.stage_model(name)
    else:
        model = mujoco.MjModel.from_xml_string(*suite_models.suite_model(*name.split()))
    random = np.random.default_rng(0)
    datas = [mujoco.MjData(model) for _ in range(count)]
    for data in datas:
        for joint in range(model.njnt):
            _move(model, data, joint, random)
        if name in stage.VIEWS:
            stage.pose(model, data, data.qpos.copy())
        else:
            make_drawable(model, data)
    return model, datas


def _move(
    model: mujoco.MjModel, data: mujoco.MjData, joint: int, random: np.random.Generator
) -> None:
    """Put a joint anywhere in its range. A body with no limits travels, sinks and turns."""
    position = data.qpos[model.jnt_qposadr[joint] :]
    kind = int(model.jnt_type[joint])
    if model.jnt_limited[joint]:
        position[0] = random.uniform(*model.jnt_range[joint])
    elif kind == int(mujoco.mjtJoint.mjJNT_HINGE):
        position[0] = random.uniform(-np.pi, np.pi)
    elif kind == int(mujoco.mjtJoint.mjJNT_SLIDE) and model.jnt_axis[joint, 2]:
        position[0] += random.uniform(-0.6, 0.1) * model.body_pos[model.jnt_bodyid[joint], 2]
    elif kind == int(mujoco.mjtJoint.mjJNT_SLIDE):
        position[0] += random.uniform(0, 20)
    else:
        turn = random.normal(size=4)
        position[:2] = random.uniform(-20, 20, 2)
        position[3:7] = turn / np.linalg.norm(turn)
