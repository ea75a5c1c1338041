"""Procgen."""

from repscope.components.registry import Rule
from repscope.envs.preset import ON_POLICY, SMALL, Preset
from repscope.envs.suites.procgen.environment import GAMES, ProcgenSettings

_SMALL_LEARNER = (
    Rule({"agent.minibatches": 32}, SMALL | ON_POLICY),
    Rule({"agent.encoder": "nature"}, SMALL | ON_POLICY | {"agent.width": 1}),
    Rule({"actor.epochs": 2, "critic.epochs": 2}, SMALL | {"agent.algorithm": "ppo"}),
    Rule(
        {"agent.sequence_length": 8},
        SMALL | {"agent.shared_encoder": False, "agent.memory": "none"},
    ),
)
"""With these, shared and decoupled PPO both learn within an hour on a CPU. They were chosen by the
shared agent's training return on starpilot, with seed 100. Without short sequences, each of a
decoupled critic's minibatches would come from only two environments.
"""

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
        *_SMALL_LEARNER,
    ),
    scale_caps=(
        Rule(
            {"steps": 2_000_000, "agent.auxiliary_period": 4, "agent.auxiliary_rollouts": 4},
            SMALL | ON_POLICY,
        ),
    ),
)
