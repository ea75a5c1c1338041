"""The presets, each a world with its published settings, and the scales that cap their sizes."""

from dataclasses import dataclass, field

from repscope.envs.assembly import AssemblySettings
from repscope.envs.contract import EnvSettings
from repscope.envs.control.settings import (
    ACTION_REPEATS,
    LOCOMOTION_TASKS,
    CorrelatedSettings,
    DistractorSettings,
)
from repscope.envs.gymnasium import GymnasiumSettings
from repscope.envs.procgen import GAMES, ProcgenSettings
from repscope.errors import unknown
from repscope.runs.keys import Keys

_SMOKE = {
    "steps": 256,
    "env.num_envs": 8,
    "agent.rollout_length": 16,
    "agent.minibatches": 2,
    "agent.auxiliary_period": 2,
    "agent.auxiliary_rollouts": 2,
    "agent.auxiliary_epochs": 1,
    "agent.auxiliary_minibatch_rollouts": 4,
    "actor.epochs": 2,
    "critic.epochs": 2,
    "evaluation.episodes": 4,
    "evaluation.num_envs": 4,
    "measurement.steps": 512,
    "measurement.num_envs": 8,
    "measurement.rows": 128,
    "measurement.shuffles": 5,
    "measurement.interval": 128,
}


@dataclass(frozen=True)
class Preset:
    """A world and the settings to train on it. Keys that it leaves out take their defaults."""

    description: str
    """For `repscope list`, and for a report's reader."""
    env: type[EnvSettings]
    tasks: tuple[str, ...]
    settings: Keys
    variants: tuple[tuple[Keys, Keys], ...] = ()
    """Conditions, each with the further settings of a run that meets it."""
    objectives: dict[str, Keys] = field(default_factory=dict)
    """Objectives' settings, where they differ from Procgen's."""
    small: Keys = field(default_factory=dict)
    """The caps that end a run within about an hour on a CPU."""

    smoke: Keys = field(default_factory=dict)
    """Caps at smoke scale, beyond those of every preset."""

    @property
    def task_keys(self) -> set[str]:
        """The keys whose published value depends on the task."""
        return {key for condition, keys in self.variants if "env.task" in condition for key in keys}

    def defaults(self, chosen: Keys) -> Keys:
        """The settings for a run that has made these choices."""
        met = (keys for condition, keys in self.variants if condition.items() <= chosen.items())
        return self.settings | {key: value for keys in met for key, value in keys.items()}

    def caps(self, scale: str) -> Keys:
        """The most that each size may be at a scale."""
        scales = {"paper": {}, "small": self.small, "smoke": _SMOKE | self.smoke}
        if scale not in scales:
            raise unknown("scale", scale, scales)
        return scales[scale]


_CONTROL = {
    "agent.rollout_length": 128,
    "agent.scale_rewards": False,
    "agent.auxiliary_minibatch_rollouts": 8,
    "actor.epochs": 1,
    "critic.epochs": 1,
    "actor.adam_epsilon": 1e-8,
    "critic.adam_epsilon": 1e-8,
    "evaluation.episodes": 96,
    "evaluation.num_envs": 32,
    "measurement.steps": 2**15,
    "measurement.num_envs": 32,
}
_CONTROL_OBJECTIVES: dict[str, Keys] = {
    "mico": {"weight": 0.01, "target_rate": 0.05},
    "dynamics": {"weight": 0.01},
}
_CONTROL_SMALL = {
    "steps": 131_072,
    "agent.auxiliary_period": 8,
    "agent.auxiliary_rollouts": 8,
    "agent.auxiliary_epochs": 3,
    "evaluation.episodes": 32,
    "measurement.rows": 2048,
}

PRESETS = {
    "assembly": Preset(
        description="On the assembly line, the agent accepts or rejects parts one by one. A part "
        "is defective if its colour differs from the specification above it.",
        env=AssemblySettings,
        tasks=("assembly",),
        settings={
            "steps": 150_000,
            "agent.encoder": "small",
            "agent.rollout_length": 32,
            "agent.discount": 0.99,
            "actor.learning_rate": 2e-3,
            "critic.learning_rate": 2e-3,
            "agent.auxiliary_period": 4,
            "agent.auxiliary_rollouts": 4,
            "agent.auxiliary_epochs": 3,
            "agent.auxiliary_minibatch_rollouts": 8,
        },
        objectives={
            "mico": {"weight": 0.05, "target_rate": 0.05},
            "dynamics": {"weight": 0.1, "hidden_size": 64},
            "drac": {"padding": 1},
        },
    ),
    "procgen": Preset(
        description="Procgen is 16 arcade games with generated levels. The agent trains on a fixed "
        "set of levels, and is tested on the rest.",
        env=ProcgenSettings,
        tasks=GAMES,
        settings={"steps": 25_000_000},
        variants=(
            (
                {"agent.algorithm": "ppo", "agent.shared_encoder": False},
                {"actor.epochs": 1, "critic.epochs": 9},
            ),
            ({"agent.algorithm": "ppg"}, {"agent.initialisation": "fixed_norm"}),
            ({"agent.algorithm": "dcpg"}, {"agent.initialisation": "fixed_norm"}),
        ),
        small={
            "steps": 131_072,
            "agent.auxiliary_period": 4,
            "agent.auxiliary_rollouts": 4,
            "evaluation.episodes": 128,
            "measurement.steps": 2**15,
            "measurement.rows": 2048,
        },
    ),
    "distractors": Preset(
        description="A simulated body learns to run from pictures with an unrelated video mixed "
        "in. Its test levels have videos that it never saw.",
        env=DistractorSettings,
        tasks=LOCOMOTION_TASKS,
        settings=_CONTROL | {"steps": 25_000_000},
        objectives=_CONTROL_OBJECTIVES,
        small=_CONTROL_SMALL,
        smoke={"env.time_limit": 40},
    ),
    "correlated": Preset(
        description="A DM Control task has two bodies, A and B. In training A is mostly blue and "
        "B mostly green. On the test levels, that correlation is broken.",
        env=CorrelatedSettings,
        tasks=tuple(ACTION_REPEATS),
        settings=_CONTROL
        | {"agent.discount": 0.99, "agent.auxiliary_rollouts": 8, "agent.auxiliary_period": 8},
        variants=tuple(
            ({"env.task": task}, {"env.action_repeat": repeat, "steps": 250_000 * repeat})
            for task, repeat in ACTION_REPEATS.items()
        ),
        objectives=_CONTROL_OBJECTIVES,
        small=_CONTROL_SMALL,
        smoke={"env.time_limit": 80, "steps": 2048},
    ),
    "gymnasium": Preset(
        description="The world is a Gymnasium environment, seen through pictures. Its levels are "
        "its reset seeds.",
        env=GymnasiumSettings,
        tasks=(),
        settings={
            "steps": 1_000_000,
            "env.num_envs": 16,
            "agent.rollout_length": 128,
            "agent.discount": 0.99,
            "agent.auxiliary_period": 8,
            "agent.auxiliary_rollouts": 8,
            "evaluation.episodes": 100,
            "evaluation.num_envs": 16,
            "measurement.steps": 2**15,
            "measurement.num_envs": 32,
        },
        small={"steps": 100_000, "measurement.steps": 2**14, "measurement.rows": 2048},
    ),
}


def find_preset(name: str) -> Preset:
    """The preset of that name."""
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return PRESETS[name]
