"""Gymnasium's MuJoCo tasks from their state vectors, with the field's settings.

PPO has CleanRL's settings for continuous actions (Huang et al., 2022), and SAC those of Haarnoja
et al. (2018).
"""

from repscope.components.registry import Rule
from repscope.components.settings import Few, NumEnvs, Whole
from repscope.envs.preset import OFF_POLICY, ON_POLICY, SMALL, SMOKE, Preset
from repscope.envs.suites.gymnasium import VECTOR_SAC, BuildableSettings


class MujocoSettings(BuildableSettings):
    """The `env.*` keys of the MuJoCo tasks."""

    task: str = "Hopper-v5"
    """A Gymnasium id, such as Hopper-v5, Walker2d-v5 or HalfCheetah-v5."""
    num_envs: NumEnvs = 1
    """Envs that step together in training."""
    num_levels: Whole = 0
    """Training repeats this many reset seeds, which are called levels. With 0, every episode has a
    new seed."""
    frame_stack: Few = 1
    """Steps in an observation, oldest first."""


PRESET = Preset(
    description="A simulated body learns to move from its joints' positions and velocities. The "
    "two splits differ only in their reset seeds, unless there are test arguments.",
    env=MujocoSettings,
    tasks=("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5"),
    anneals=True,
    defaults=(
        Rule({"steps": 1_000_000, "evaluation.episodes": 20, "evaluation.num_envs": 10}),
        Rule({"measurement.steps": 2**16, "measurement.num_envs": 16}),
        Rule(
            {
                "agent.shared_encoder": False,
                "agent.normalise_observations": True,
                "agent.gaussian": "plain",
                "agent.standardise_advantages": "minibatch",
                "agent.rollout_length": 2048,
                "agent.minibatches": 32,
                "agent.discount": 0.99,
                "agent.entropy_weight": 0.0,
                "agent.auxiliary_period": 8,
                "agent.auxiliary_rollouts": 8,
                "agent.auxiliary_minibatch_rollouts": 1,
                "actor.learning_rate": 3e-4,
                "critic.learning_rate": 3e-4,
                "actor.epochs": 10,
                "critic.epochs": 10,
            },
            ON_POLICY,
        ),
        Rule({"agent.sequence_length": 1}, ON_POLICY),
        Rule({"agent.sequence_length": 16}, {"agent.memory": ("gru", "lstm")}),
        Rule({"agent.random_steps": 5000, "runtime.log_interval": 1000}, OFF_POLICY),
        VECTOR_SAC,
    ),
    scale_caps=(
        Rule({"steps": 200_000}, SMALL | ON_POLICY),
        Rule({"steps": 50_000}, SMALL | OFF_POLICY),
        Rule({"env.time_limit": 40}, SMOKE),
    ),
)
