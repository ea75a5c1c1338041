"""Locomotion with video distractors. Its simulator is imported when one is built."""

from repscope.components.registry import Rule
from repscope.envs import control
from repscope.envs.contract import Environment, Spaces, Split, level_range
from repscope.envs.preset import OFF_POLICY, ON_POLICY, SMALL, SMOKE, Preset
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


_TOO_SMALL_FOR_NATURE = tuple(range(36))
_LEARNER = Rule(
    {
        "agent.encoder": "nature",
        "agent.minibatches": 16,
        "agent.entropy_weight": 0.05,
        "actor.learning_rate": 3e-4,
        "critic.learning_rate": 3e-4,
    },
    ON_POLICY,
)
"""With fewer and smaller updates, the cheetah learns only to stand still, even from its state.
The entropy bonus keeps it exploring while its encoder learns to see through the video.
"""
_SHORT_CREDIT = Rule(
    {"agent.discount": 0.9, "agent.gae_lambda": 0.8}, ON_POLICY | {"env.task": "halfcheetah"}
)
"""The cheetah cannot fall over, and each action shows in its speed at once. So a short horizon
loses little, and its advantages are far less noisy.
"""

PRESET = Preset(
    description="A simulated body learns to run from images with an unrelated video mixed "
    "in. Its test levels have videos that it never saw.",
    env=_Settings,
    tasks=LOCOMOTION_TASKS,
    defaults=(
        control.MEASUREMENT,
        Rule({"steps": 25_000_000, "evaluation.episodes": 96, "evaluation.num_envs": 32}),
        control.PPO,
        _LEARNER,
        Rule({"actor.epochs": 2, "critic.epochs": 2}, {"agent.algorithm": "ppo"}),
        _SHORT_CREDIT,
        Rule({"agent.encoder": "impala"}, ON_POLICY | {"env.size": _TOO_SMALL_FOR_NATURE}),
        control.REDUCED_PER_FRAME,
        Rule({"steps": 250_000}, OFF_POLICY),
    ),
    scale_caps=(
        control.SMALL_ON_POLICY,
        Rule({"steps": 1_000_000, "shift.step": 750_000}, SMALL | ON_POLICY),
        control.SMALL_OFF_POLICY,
        Rule({"env.time_limit": 40}, SMOKE),
    ),
)
