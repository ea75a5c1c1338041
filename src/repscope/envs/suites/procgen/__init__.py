"""Procgen."""

from repscope.components.registry import Rule
from repscope.envs.preset import ON_POLICY, SMALL, Preset
from repscope.envs.suites.procgen.environment import GAMES, ProcgenSettings

PRESET = Preset(
    description="Procgen is 16 arcade games with generated levels. The agent trains on a fixed "
    "set of levels, and is tested on the rest.",
    env=ProcgenSettings,
    tasks=GAMES,
    defaults=(
        Rule({"steps": 25_000_000}),
        Rule(
            {"actor.epochs": 1, "critic.epochs": 9},
            {"agent.algorithm": "ppo", "agent.shared_encoder": False},
        ),
        Rule({"agent.initialisation": "fixed_norm"}, {"agent.algorithm": ("ppg", "dcpg")}),
    ),
    scale_caps=(
        Rule(
            {
                "steps": 131_072,
                "agent.auxiliary_period": 4,
                "agent.auxiliary_rollouts": 4,
                "evaluation.episodes": 128,
                "measurement.steps": 2**15,
                "measurement.rows": 2048,
            },
            SMALL | ON_POLICY,
        ),
    ),
)
