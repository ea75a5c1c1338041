"""Any Gymnasium environment. Its simulator is imported when one is built."""

from typing import Literal, Self

from repscope.components.registry import Rule
from repscope.envs import control
from repscope.envs.contract import Environment, Split
from repscope.envs.preset import MIXED, OFF_POLICY, ON_POLICY, SMALL, VECTOR, WITH_STATE, Preset
from repscope.envs.suites.gymnasium.settings import GymnasiumSettings
from repscope.errors import require_extra


class BuildableSettings(GymnasiumSettings):
    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        require_extra("A Gymnasium environment", "control", "gymnasium")
        from repscope.envs.suites.gymnasium.environment import Gymnasium

        return Gymnasium(self, split, seed, num_envs)

    def observation_kind(self) -> Literal["image", "vector", "mixed"]:
        if self.wants_one_image:
            return "image"
        require_extra("A Gymnasium environment", "control", "gymnasium")
        from repscope.envs.suites.gymnasium.environment import observation_kind

        return observation_kind(self)

    def for_video(self) -> Self:
        if self.observation_kind() != "vector":
            return self
        return self.model_copy(update={"kwargs": self.kwargs | {"render_mode": "rgb_array"}})


AS_IT_COMES = {"env.size": 0, "env.frame_stack": 1}
VECTOR_SAC = Rule(
    {
        "agent.shared_encoder": False,
        "agent.hidden_size": 256,
        "agent.batch_size": 256,
        "agent.buffer_size": 1_000_000,
        "agent.actor_interval": 1,
        "agent.target_interval": 1,
        "agent.head_target_rate": 0.005,
        "agent.encoder_target_rate": 0.005,
        "agent.initial_temperature": 1.0,
        "agent.temperature_learning_rate": 3e-4,
        "agent.lowest_log_scale": -5.0,
        "actor.learning_rate": 3e-4,
        "critic.learning_rate": 3e-4,
    },
    VECTOR | OFF_POLICY,
)
"""The settings of Haarnoja et al. (2018)."""
_VECTOR_ON_POLICY = Rule(
    {
        "steps": 100_000,
        "agent.shared_encoder": False,
        "agent.normalise_observations": True,
        "agent.gaussian": "plain",
        "agent.rollout_length": 64,
        "agent.minibatches": 4,
        "agent.entropy_weight": 0.0,
        "actor.learning_rate": 1e-3,
        "critic.learning_rate": 1e-3,
    },
    VECTOR | ON_POLICY,
)

PRESET = Preset(
    description="The environment is a Gymnasium environment. Its two splits have different reset "
    "seeds.",
    env=BuildableSettings,
    tasks=(),
    defaults=(
        control.MEASUREMENT,
        Rule({"evaluation.episodes": 100, "evaluation.num_envs": 16}),
        control.SHORT_HORIZON,
        control.REDUCED_PER_FRAME,
        Rule({"steps": 1_000_000, "env.num_envs": 16, "agent.rollout_length": 128}, ON_POLICY),
        Rule({"steps": 100_000}, OFF_POLICY),
        WITH_STATE,
        Rule(AS_IT_COMES, MIXED),
        Rule(AS_IT_COMES | {"env.num_levels": 0}, VECTOR),
        _VECTOR_ON_POLICY,
        Rule({"actor.epochs": 10, "critic.epochs": 10}, VECTOR | {"agent.algorithm": "ppo"}),
        Rule({"agent.sequence_length": 1}, VECTOR | ON_POLICY),
        Rule({"agent.sequence_length": 16}, VECTOR | {"agent.memory": ("gru", "lstm")}),
        VECTOR_SAC,
    ),
    scale_caps=(
        Rule(
            {"steps": 100_000, "measurement.steps": 2**14, "measurement.rows": 2048},
            SMALL | ON_POLICY,
        ),
        Rule(
            control.SMALL_OFF_POLICY.keys, SMALL | OFF_POLICY | {"observation": ("image", "mixed")}
        ),
        Rule({"steps": 20_000, "measurement.rows": 2048}, SMALL | OFF_POLICY | VECTOR),
    ),
)
