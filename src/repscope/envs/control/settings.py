"""The `env.*` keys of the two control worlds."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from repscope.envs.contract import LARGEST_SIZE, Environment, Split, level_range
from repscope.envs.replayed import ReplayedSettings
from repscope.envs.scenarios import ScenarioSettings
from repscope.errors import require_extra
from repscope.settings import Count, Few, NumEnvs

Locomotion = Literal["halfcheetah", "walker2d", "ant", "humanoid"]
LOCOMOTION_TASKS: tuple[str, ...] = get_args(Locomotion)
ACTION_REPEATS = {"cartpole_swingup": 8, "walker_walk": 4, "finger_spin": 2, "hopper_stand": 4}


def _absolute(folder: str) -> str:
    return folder and str(Path(folder).expanduser().absolute())


class ControlSettings(ReplayedSettings):
    """What both have."""

    num_envs: NumEnvs = 32
    """Members that step together in training."""
    size: Annotated[Count, Field(le=LARGEST_SIZE)] = 64
    """Pixels a side."""
    renderer: Literal["raycast", "opengl"] = "raycast"
    """raycast, which is fast and needs no OpenGL; or opengl, MuJoCo's own."""


class DistractorSettings(ControlSettings):
    """Locomotion with video distractors."""

    task: Locomotion = "halfcheetah"
    """halfcheetah, walker2d, ant or humanoid."""
    num_levels: Count = 32
    """Training levels. Each fixes the first physical state, the clip and its first frame."""
    physics: Literal["mujoco", "brax"] = "mujoco"
    """mujoco, with Gymnasium's tasks; or brax, the actor-critic paper's engine."""
    video_mode: Literal["overlay", "background", "none"] = "overlay"
    """overlay (half video everywhere), background (video wherever the body is not) or none."""
    videos: Annotated[str, AfterValidator(_absolute)] = ""
    """A folder of video files, or of folders of frames. Without one, clips are generated."""
    train_clips: Few = 2
    """The first so many clips are for training."""
    test_clips: Few = 6
    """The next so many are for testing."""
    clip_frames: Count = 1000
    """Only this many frames of a longer clip are read."""

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        require_extra("The distractors world", "control", "mujoco", "gymnasium", "numba")
        if self.physics == "brax":
            require_extra("env.physics=brax", "brax", "brax")
        from repscope.envs.control.distractors import Distractors

        return Distractors(self, split, level_range(self.num_levels, split), seed, num_envs)


class CorrelatedSettings(ControlSettings, ScenarioSettings):
    """DM Control, with a colour that is correlated with the body."""

    task: Literal["cartpole_swingup", "walker_walk", "finger_spin", "hopper_stand"] = (
        "cartpole_swingup"
    )
    """cartpole_swingup, walker_walk, finger_spin or hopper_stand."""
    size: Annotated[Count, Field(le=LARGEST_SIZE)] = 84
    """Pixels a side."""

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        require_extra("The correlated world", "control", "mujoco", "dm_control", "numba")
        from repscope.envs.control.correlated import Correlated

        return Correlated(self, split, seed, num_envs)
