"""Sprites: several moving factors, and a colour that mostly tells a sprite's shape.

The agent steers a sprite's x, y and size to a goal, which for a square (A) is opposite to that for
a diamond (B). Each factor follows only its own last value, its own action and its own noise, as the
theorem of Dunion et al. (2023) assumes. A good policy correlates them all.
"""

from typing import Annotated, Any, Literal, final

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from repscope.components.registry import Rule
from repscope.components.settings import TimeLimit
from repscope.envs.actions import Box
from repscope.envs.contract import LARGEST_SIZE, Environment, Images, Split
from repscope.envs.preset import OFF_POLICY, Preset
from repscope.envs.replayed import Outcome
from repscope.envs.scenarios import ScenarioEnvironment, ScenarioSettings, ScenarioSimulator
from repscope.envs.suites import shortcut

GOALS = {"A": 0.5, "B": -0.5}
"""Of all three factors."""
KEPT = np.array([1.0, 0.85, 0.7])
"""The share of its last value that each keeps. Were they equal, so would any rotation of them."""
SPEED, NOISE = 0.3, 0.1
_REACH, _HALF_SIDE, _GROWTH = 0.2, 0.16, 0.05  # shares of the image's side


class SpritesSettings(ScenarioSettings):
    """The `env.*` keys of the sprites."""

    task: Literal["sprites"] = "sprites"
    """This preset has only one task."""
    size: Annotated[int, Field(ge=12, le=LARGEST_SIZE)] = 20
    """The height and width of an image, in pixels."""
    time_limit: TimeLimit = 20
    """Environment steps in an episode."""

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        return Sprites(self, split, seed, num_envs)


@final
class Sprite(ScenarioSimulator):
    """x, y and size, each from −1 to 1. The reward is 1 less their mean distance to the goal."""

    actions = Box((-1.0,) * 3, (1.0,) * 3)

    def begin(self) -> None:
        self._generator = np.random.default_rng(self.scenario.physics_seed)
        self._pose = self._generator.uniform(-1, 1, 3)

    def step(self, action: NDArray[Any]) -> Outcome:
        noise = self._generator.uniform(-NOISE, NOISE, 3)
        self._pose = (KEPT * self._pose + SPEED * action + noise).clip(-1, 1)
        distance = np.abs(self._pose - GOALS[self.scenario.variant]).mean()
        return Outcome(1 - float(distance), False, False)

    def pose(self) -> NDArray[np.float64]:
        return self._pose


@final
class Sprites(ScenarioEnvironment[Sprite]):
    """A diamond is the square turned by 45°, so both have the same area."""

    frame_rate = 6
    pose_names = ("x", "y", "size")

    def __init__(self, settings: SpritesSettings, split: Split, seed: int, num_envs: int) -> None:
        self._size = settings.size
        super().__init__(settings, Sprite, split, seed, num_envs)

    def paint(
        self, variant: str, poses: NDArray[np.float64], colours: NDArray[np.float64]
    ) -> tuple[Images, NDArray[np.bool_]]:
        side, (x, y, size) = self._size, poses.T[:, :, None, None]
        pixels = np.arange(side) + 0.5 - side / 2
        across, down = pixels - _REACH * side * x, pixels[:, None] - _REACH * side * y
        if variant == "B":
            across, down = (across + down) / np.sqrt(2), (across - down) / np.sqrt(2)
        edge = (_HALF_SIDE + _GROWTH * size) * side + 0.5
        cover = (edge - np.abs(across)).clip(0, 1) * (edge - np.abs(down)).clip(0, 1)
        frames = cover[:, None] * colours[:, :, None, None]
        return (255 * frames).round().astype(np.uint8), cover > 0

    def score(self, returns: NDArray[np.float64], levels: NDArray[np.int64]) -> NDArray[np.float64]:
        return returns / self._settings.time_limit


PRESET = Preset(
    description="The agent steers a sprite's position and size to a goal. A square (A) and a "
    "diamond (B) have opposite goals. In training A is mostly blue and B mostly green. On the "
    "test split, that correlation is broken.",
    env=SpritesSettings,
    tasks=("sprites",),
    algorithm="svea",
    defaults=(
        *shortcut.PRESET.defaults,
        Rule({"agent.latent_size": 8, "agent.hidden_size": 64}, OFF_POLICY),
    ),
)
