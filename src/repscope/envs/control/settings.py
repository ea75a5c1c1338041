"""The `env.*` keys of the two control worlds."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from repscope.envs.contract import Environment, Split, level_range
from repscope.envs.replayed import ReplayedSettings
from repscope.errors import UserError, require_extra
from repscope.settings import Count, Fraction

LOCOMOTION_TASKS = ("halfcheetah", "walker2d", "ant", "humanoid")
ACTION_REPEATS = {"cartpole_swingup": 8, "walker_walk": 4, "finger_spin": 2, "hopper_stand": 4}
_LARGEST_SIZE = 480


def _rgb(value: object) -> object:
    """Read a colour that is not a name as three numbers from 0 to 1."""
    if value in ("correlated", "blue", "green"):
        return value
    try:
        red, green, blue = map(float, value.split(",") if isinstance(value, str) else value)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        red = green = blue = -1
    if not all(0 <= each <= 1 for each in (red, green, blue)):
        raise UserError(
            "env.colour must be correlated, blue, green, or red, green and blue from 0 to 1, "
            f"such as 1,0.5,0; not {value}."
        )
    return [red, green, blue]


def _absolute(folder: str) -> str:
    return folder and str(Path(folder).expanduser().absolute())


class ControlSettings(ReplayedSettings):
    """What both have."""

    num_envs: Count = 32
    """Members that step together in training."""
    size: Annotated[Count, Field(le=_LARGEST_SIZE)] = 64
    """Pixels a side."""
    renderer: Literal["raycast", "opengl"] = "raycast"
    """raycast, which is fast and needs no OpenGL; or opengl, MuJoCo's own."""


class DistractorSettings(ControlSettings):
    """Locomotion with video distractors."""

    task: Literal["halfcheetah", "walker2d", "ant", "humanoid"] = "halfcheetah"
    """halfcheetah, walker2d, ant or humanoid."""
    num_levels: Count = 32
    """Training levels. Each fixes the first physical state, the clip and its first frame."""
    physics: Literal["mujoco", "brax"] = "mujoco"
    """mujoco, with Gymnasium's tasks; or brax, the actor-critic paper's engine."""
    video_mode: Literal["overlay", "background", "none"] = "overlay"
    """overlay (half video everywhere), background (video wherever the body is not) or none."""
    videos: Annotated[str, AfterValidator(_absolute)] = ""
    """A folder of video files, or of folders of frames. Without one, clips are generated."""
    train_clips: Count = 2
    """The first so many clips are for training."""
    test_clips: Count = 6
    """The next so many are for testing."""
    clip_frames: Count = 1000
    """Only this many frames of a longer clip are read."""

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        require_extra("The distractors world", "control", "mujoco", "gymnasium", "numba")
        if self.physics == "brax":
            require_extra("env.physics=brax", "brax", "brax")
        from repscope.envs.control.distractors import Distractors

        return Distractors(self, split, level_range(self.num_levels, split), seed, num_envs)


class CorrelatedSettings(ControlSettings):
    """DM Control, with a colour that is correlated with the body."""

    task: Literal["cartpole_swingup", "walker_walk", "finger_spin", "hopper_stand"] = (
        "cartpole_swingup"
    )
    """cartpole_swingup, walker_walk, finger_spin or hopper_stand."""
    size: Annotated[Count, Field(le=_LARGEST_SIZE)] = 84
    """Pixels a side."""
    correlation: Fraction = 0.95
    """ρ = P(blue | A) = P(green | B), on the training split."""
    test_correlation: Fraction = 0.05
    """ρ on the test split: 0.05 reverses it, and 0.5 removes it."""
    variant: Literal["either", "A", "B"] = "either"
    """The body: either, drawn evenly each episode; or always A (stock) or B."""
    colour: Annotated[str | list[float], BeforeValidator(_rgb)] = "correlated"
    """correlated; or always blue, green, or any colour, such as 1,0.5,0."""
    greyscale: bool = False
    """Take the colour out of every picture."""

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        require_extra("The correlated world", "control", "mujoco", "dm_control", "numba")
        from repscope.envs.control.correlated import Correlated

        return Correlated(self, split, seed, num_envs)
