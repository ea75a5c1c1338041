"""Locomotion with video distractors. Its simulator is imported when one is built."""

from repscope.components.registry import Rule
from repscope.envs import control
from repscope.envs.contract import Environment, Spaces, Split, level_range
from repscope.envs.preset import OFF_POLICY, SMOKE, Preset
from repscope.envs.suites.distractors.settings import LOCOMOTION_TASKS, DistractorSettings
from repscope.errors import require_extra


class _Settings(DistractorSettings):
    @property
    def test_split(self) -> str:
        return "unseen videos"

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        require_extra("The distractors environment", "control", "mujoco", "gymnasium")
        if self.physics == "brax":
            require_extra("env.physics=brax", "brax", "brax")
        from repscope.envs.suites.distractors.environment import Distractors

        return Distractors(self, split, level_range(self.num_levels, split), seed, num_envs)

    def spaces(self) -> Spaces:
        """Found without the clips, which are slow to make at a large size."""
        with self.model_copy(update={"video_mode": "none"}).build("train", 0, 1) as env:
            return env.spaces


PRESET = Preset(
    description="A simulated body learns to run from images with an unrelated video mixed "
    "in. Its test levels have videos that it never saw.",
    env=_Settings,
    tasks=LOCOMOTION_TASKS,
    defaults=(
        control.MEASUREMENT,
        Rule({"steps": 25_000_000, "evaluation.episodes": 96, "evaluation.num_envs": 32}),
        control.PPO,
        control.REDUCED_PER_FRAME,
        Rule({"steps": 250_000}, OFF_POLICY),
    ),
    scale_caps=(
        control.SMALL_ON_POLICY,
        control.SMALL_OFF_POLICY,
        Rule({"env.time_limit": 40}, SMOKE),
    ),
)
