"""Atari, with the PPO settings of Schulman et al. (2017) as OpenAI Baselines has them."""

from repscope.components.registry import Rule
from repscope.envs.preset import ON_POLICY, SMALL, SMOKE, Preset
from repscope.envs.suites.atari.environment import AtariSettings
from repscope.envs.suites.atari.scores import RANDOM_AND_HUMAN

PRESET = Preset(
    description="The Atari games of the Arcade Learning Environment. The test split has other "
    "seeds, and may have another mode of the game.",
    env=AtariSettings,
    tasks=tuple(RANDOM_AND_HUMAN),
    defaults=(
        Rule(
            {
                "steps": 40_000_000,
                "evaluation.episodes": 32,
                "evaluation.num_envs": 16,
                "measurement.num_envs": 16,
            }
        ),
        Rule(
            {
                "agent.encoder": "nature",
                "agent.rollout_length": 128,
                "agent.minibatches": 4,
                "agent.discount": 0.99,
                "agent.clip_range": 0.1,
                "agent.scale_rewards": False,
                "agent.sign_rewards": True,
                "agent.episodic_life": True,
                "agent.anneal_steps": 40_000_000,
                "actor.learning_rate": 2.5e-4,
                "critic.learning_rate": 2.5e-4,
            },
            ON_POLICY,
        ),
        Rule({"actor.epochs": 4, "critic.epochs": 4}, {"agent.algorithm": "ppo"}),
    ),
    scale_caps=(
        Rule({"steps": 500_000, "measurement.steps": 2**14, "measurement.rows": 2048}, SMALL),
        Rule({"env.time_limit": 200, "measurement.num_envs": 2, "env.num_envs": 4}, SMOKE),
    ),
)
