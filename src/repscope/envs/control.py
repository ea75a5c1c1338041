"""The keys, defaults and caps that the suites of continuous control share."""

from typing import Annotated, Literal

from pydantic import Field

from repscope.components.registry import Rule
from repscope.components.settings import Count, NumEnvs
from repscope.envs.contract import LARGEST_SIZE
from repscope.envs.preset import OFF_POLICY, ON_POLICY, SMALL
from repscope.envs.replayed import ReplayedSettings


class ControlSettings(ReplayedSettings):
    """The `env.*` keys of a suite that draws MuJoCo's bodies."""

    num_envs: NumEnvs = 32
    """Envs that step together in training."""
    size: Annotated[Count, Field(le=LARGEST_SIZE)] = 64
    """The height and width of an image, in pixels."""
    renderer: Literal["raycast", "opengl"] = "raycast"
    """The renderer. raycast is fast and needs no OpenGL, and opengl is MuJoCo's own."""

    def has_continuous_actions(self) -> bool:
        """Known without a simulator, which a machine that only plans a study may lack."""
        return True


MEASUREMENT = Rule({"measurement.steps": 2**15, "measurement.num_envs": 32})
PPO = Rule(
    {
        "agent.rollout_length": 128,
        "agent.discount": 0.99,
        "agent.auxiliary_minibatch_rollouts": 8,
        "actor.epochs": 1,
        "critic.epochs": 1,
        "actor.learning_rate": 1e-4,
        "critic.learning_rate": 1e-4,
    },
    ON_POLICY,
)
"""Rewards are scaled, and the rates are a fifth of Procgen's. With raw rewards and those rates,
the policy's mean saturates and stops learning.
"""
SHORT_HORIZON = Rule(
    {"agent.discount": 0.99, "agent.auxiliary_rollouts": 8, "agent.auxiliary_period": 8}, ON_POLICY
)
REDUCED_PER_FRAME = Rule(
    {"critic.learning_rate": 1e-4},
    OFF_POLICY | {"scale": ("small", "smoke"), "agent.per_frame": True},
)
"""At reduced sizes the published rate collapses a per-frame encoder, with CMID or without it."""
SMALL_ON_POLICY = Rule(
    {
        "steps": 131_072,
        "shift.step": 98_304,
        "agent.auxiliary_period": 8,
        "agent.auxiliary_rollouts": 8,
        "agent.auxiliary_epochs": 3,
        "evaluation.episodes": 32,
        "measurement.rows": 2048,
    },
    SMALL | ON_POLICY,
)
SMALL_OFF_POLICY = Rule(
    {
        "steps": 3000,
        "shift.step": 2500,
        "evaluation.interval": 500,
        "agent.random_steps": 500,
        "agent.batch_size": 32,
        "agent.hidden_size": 256,
        "evaluation.episodes": 10,
        "measurement.steps": 2**14,
        "measurement.rows": 2048,
    },
    SMALL | OFF_POLICY,
)
