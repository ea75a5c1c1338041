"""The `env.*` keys of locomotion with video distractors."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator

from repscope.components.settings import Count, Few
from repscope.envs.control import ControlSettings

Locomotion = Literal["halfcheetah", "walker2d", "ant", "humanoid"]
LOCOMOTION_TASKS: tuple[str, ...] = get_args(Locomotion)


def _absolute(folder: str) -> str:
    return folder and str(Path(folder).expanduser().absolute())


class DistractorSettings(ControlSettings):
    """Locomotion with video distractors."""

    task: Locomotion = "halfcheetah"
    """halfcheetah, walker2d, ant or humanoid."""
    num_levels: Count = 32
    """Training levels. Each fixes the first physical state and the clip."""
    physics: Literal["mujoco", "brax"] = "mujoco"
    """The physics engine: mujoco, with Gymnasium's tasks, or brax, which Garcin et al. use."""
    video_mode: Literal["overlay", "background", "none"] = "overlay"
    """overlay (half video everywhere), background (video wherever the body is not) or none."""
    videos: Annotated[str, AfterValidator(_absolute)] = ""
    """A folder of video files, or of folders of frames. Without one, clips are generated."""
    train_clips: Few = 2
    """How many clips are for training. They are the first by name."""
    test_clips: Few = 6
    """How many clips are for testing. They follow the training clips."""
    clip_frames: Count = 1000
    """Only this many frames of a longer clip are read."""
