"""The colour shortcut: the correlation shift at a size for a laptop.

Bring a block to the middle of its track. The same action moves a tall block (A) one way and a
wide one (B) the other. Its shape always tells which, and its colour mostly does.
"""

from typing import Any, Literal, final

import numpy as np
from numpy.typing import NDArray

from repscope.components.registry import Rule
from repscope.components.settings import TimeLimit
from repscope.envs import control
from repscope.envs.actions import Box
from repscope.envs.contract import Environment, Images, Split
from repscope.envs.preset import OFF_POLICY, ON_POLICY, WITH_STATE, Preset
from repscope.envs.replayed import Outcome
from repscope.envs.scenarios import ScenarioEnvironment, ScenarioSettings, ScenarioSimulator

SIZE = 16
_SPEEDS = {"A": 0.25, "B": -0.25}
_HALF_SIDES = {"A": (1.5, 3.0), "B": (3.0, 1.5)}
"""Across and down, in pixels. Both blocks have the same area."""
_PIXELS_A_UNIT = 5.0
_MARK = np.zeros((SIZE, SIZE))
_MARK[[1, 2, -3, -2], SIZE // 2 - 1 : SIZE // 2 + 1] = 1


class ShortcutSettings(ScenarioSettings):
    """The `env.*` keys of the colour shortcut."""

    task: Literal["shortcut"] = "shortcut"
    """This preset has only one task."""
    time_limit: TimeLimit = 20
    """Environment steps in an episode."""

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        return Shortcut(self, Block, split, seed, num_envs)


@final
class Block(ScenarioSimulator):
    """A block at x, from −1 to 1. The reward is 1 − |x|, after the move."""

    actions = Box((-1.0,), (1.0,))

    def begin(self) -> None:
        self.x = np.random.default_rng(self.scenario.physics_seed).uniform(-1, 1)

    def step(self, action: NDArray[Any]) -> Outcome:
        self.x = min(max(self.x + _SPEEDS[self.scenario.variant] * float(action[0]), -1.0), 1.0)
        return Outcome(1 - abs(self.x), False, False)

    def pose(self) -> NDArray[np.float64]:
        return np.array([self.x])


@final
class Shortcut(ScenarioEnvironment[Block]):
    """White marks above and below the track show its middle."""

    frame_rate = 6
    pose_names = ("x",)

    def paint(
        self, variant: str, poses: NDArray[np.float64], colours: NDArray[np.float64]
    ) -> tuple[Images, NDArray[np.bool_]]:
        across, down = _HALF_SIDES[variant]
        cover = _cover(_PIXELS_A_UNIT * poses, across)[:, None] * _cover(np.zeros(1), down)[:, None]
        frames = _MARK + cover[:, None] * colours[:, :, None, None]
        return (255 * frames).round().astype(np.uint8), cover > 0

    def score(self, returns: NDArray[np.float64], levels: NDArray[np.int64]) -> NDArray[np.float64]:
        return returns / self._settings.time_limit


def _cover(centres: NDArray[np.float64], half_side: float) -> NDArray[np.float64]:
    """The share of each pixel along one axis that a side covers. 0 is the image's middle."""
    pixels = np.arange(SIZE) + 0.5 - SIZE / 2
    return (half_side + 0.5 - np.abs(pixels - centres)).clip(0, 1)


PRESET = Preset(
    description="The agent brings a block to the middle of a track. A tall block (A) and a "
    "wide one (B) move opposite ways. In training A is mostly blue and B mostly green. On the "
    "test split, that correlation is broken.",
    env=ShortcutSettings,
    tasks=("shortcut",),
    algorithm="svea",
    defaults=(
        control.MEASUREMENT,
        WITH_STATE,
        Rule({"agent.discount": 0.9, "evaluation.episodes": 50}),
        Rule(
            {
                "steps": 4500,
                "shift.step": 4000,
                "evaluation.interval": 250,
                "evaluation.interval_episodes": 16,
                "agent.random_steps": 2000,
                "agent.convolutions": 2,
                "agent.channels": 16,
                "agent.latent_size": 12,
                "agent.hidden_size": 128,
                "agent.batch_size": 64,
                "agent.padding": 1,
            },
            OFF_POLICY,
        ),
        Rule(
            {
                "steps": 100_000,
                "agent.encoder": "small",
                "agent.rollout_length": 20,
                "agent.auxiliary_period": 4,
                "agent.auxiliary_rollouts": 4,
            },
            ON_POLICY,
        ),
    ),
)
