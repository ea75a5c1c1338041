"""What every renderer takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

COLOURED_MATERIAL = "self"
"""The material that `colours` paints. DM Control's bodies are made of it."""


class Frames(NamedTuple):
    """A batch of images, and where the body is in each."""

    pixels: NDArray[np.uint8]
    """[batch, 3, size, size]"""
    body: NDArray[np.bool_]
    """[batch, size, size]: true where the nearest geom belongs to a moving body."""


class Renderer(ABC):
    """Draws one model, as it was when the renderer was made, from one of its cameras."""

    name: str
    """For the run's record."""

    @abstractmethod
    def render(
        self, datas: Sequence[mujoco.MjData], colours: NDArray[np.floating[Any]] | None = None
    ) -> Frames:
        """An image of each state, which has been through `make_drawable`.

        `colours` is [batch, 3], from 0 to 1: each image's RGB for the material `self`.
        """

    @abstractmethod
    def close(self) -> None:
        """Give back what the renderer holds. Closing twice is harmless."""


def make_drawable(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Place the geoms, cameras and lights for `data.qpos`."""
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_camlight(model, data)


def moving_geoms(model: mujoco.MjModel) -> NDArray[np.bool_]:
    """[geoms]: whether some joint lies between the geom and the world."""
    jointed = model.body_jntnum > 0
    for body in range(1, model.nbody):  # a parent comes before its children
        jointed[body] |= jointed[model.body_parentid[body]]
    moving: NDArray[np.bool_] = jointed[model.geom_bodyid]
    return moving
