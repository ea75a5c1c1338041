"""The `env.*` keys of correlated control."""

from typing import Annotated, Literal

from pydantic import Field

from repscope.components.settings import Count
from repscope.envs.contract import LARGEST_SIZE
from repscope.envs.control import ControlSettings
from repscope.envs.scenarios import ScenarioSettings

ACTION_REPEATS = {"cartpole_swingup": 8, "walker_walk": 4, "finger_spin": 2, "hopper_stand": 4}


class CorrelatedSettings(ControlSettings, ScenarioSettings):
    """DM Control, with a colour that is correlated with the body."""

    task: Literal["cartpole_swingup", "walker_walk", "finger_spin", "hopper_stand"] = (
        "cartpole_swingup"
    )
    """cartpole_swingup, walker_walk, finger_spin or hopper_stand."""
    size: Annotated[Count, Field(le=LARGEST_SIZE)] = 84
    """The height and width of an image, in pixels."""
