"""The presets, each a world with its published settings."""

from dataclasses import dataclass, field

from repscope.dotted import Keys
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
from repscope.envs.shortcut import ShortcutSettings
from repscope.errors import unknown


@dataclass(frozen=True)
class Preset:
    """A world and the settings to train on it. Keys that it leaves out take their defaults."""

    description: str
    """For `repscope list`, and for a report's reader."""
    env: type[EnvSettings]
    tasks: tuple[str, ...]
    settings: Keys
    variants: tuple[tuple[Keys, Keys], ...] = ()
    """Conditions, on keys or on the agent's `family`, each with the settings that it brings."""
    objectives: dict[str, Keys] = field(default_factory=dict)
    """Objectives' settings where they differ from their defaults, by name or by "NAME on TASK"."""
    small: dict[str, Keys] = field(default_factory=dict)
    """By family, the caps that end a run within about an hour on a CPU."""
    smoke: Keys = field(default_factory=dict)
    """Caps at smoke scale, beyond those of every preset."""
    algorithm: str = "ppo"

    @property
    def task_keys(self) -> set[str]:
        """The keys whose published value depends on the task."""
        own = {key for condition, keys in self.variants if "env.task" in condition for key in keys}
        return own | {
            f"{role}.objectives.{name.partition(' on ')[0]}.{key}"
            for name, keys in self.objectives.items()
            for role in ("actor", "critic")
            for key in keys
            if " on " in name
        }

    def defaults(self, chosen: Keys, family: str) -> Keys:
        """The settings for a run that has made these choices."""
        chosen = chosen | {"family": family}
        met = (keys for condition, keys in self.variants if condition.items() <= chosen.items())
        return self.settings | {key: value for keys in met for key, value in keys.items()}

    def objective(self, name: str, task: str) -> Keys:
        """A built-in objective's settings on a task."""
        return self.objectives.get(name, {}) | self.objectives.get(f"{name} on {task}", {})


_ON_POLICY, _OFF_POLICY = {"family": "on-policy"}, {"family": "off-policy"}
_CONTROL_MEASUREMENT = {"measurement.steps": 2**15, "measurement.num_envs": 32}
_CONTROL_ON_POLICY = {
    "agent.rollout_length": 128,
    "agent.scale_rewards": False,
    "agent.auxiliary_minibatch_rollouts": 8,
    "actor.epochs": 1,
    "critic.epochs": 1,
    "actor.adam_epsilon": 1e-8,
    "critic.adam_epsilon": 1e-8,
}
_SHORT_HORIZON = {
    "agent.discount": 0.99,
    "agent.auxiliary_rollouts": 8,
    "agent.auxiliary_period": 8,
}
_CONTROL_OBJECTIVES: dict[str, Keys] = {
    "mico": {"weight": 0.01, "target_rate": 0.05},
    "dynamics": {"weight": 0.01},
}
_SMALL_OFF_POLICY = {
    "steps": 3000,
    "shift.step": 2500,
    "evaluation.interval": 500,
    "agent.random_steps": 500,
    "agent.batch_size": 32,
    "agent.hidden_size": 256,
    "critic.objectives.cmid.hidden_size": 256,
    "evaluation.episodes": 10,
    "measurement.steps": 2**14,
    "measurement.rows": 2048,
}
_CONTROL_SMALL = {
    "on-policy": {
        "steps": 131_072,
        "shift.step": 98_304,
        "agent.auxiliary_period": 8,
        "agent.auxiliary_rollouts": 8,
        "agent.auxiliary_epochs": 3,
        "evaluation.episodes": 32,
        "measurement.rows": 2048,
    },
    "off-policy": _SMALL_OFF_POLICY,
}

PRESETS = {
    "assembly": Preset(
        description="On the assembly line, the agent accepts or rejects parts one by one. A part "
        "is defective if its colour differs from the specification above it.",
        env=AssemblySettings,
        tasks=("assembly",),
        settings={
            "steps": 150_000,
            "agent.rollout_length": 32,
            "agent.discount": 0.99,
            "actor.learning_rate": 2e-3,
            "critic.learning_rate": 2e-3,
            "agent.auxiliary_period": 4,
            "agent.auxiliary_rollouts": 4,
            "agent.auxiliary_epochs": 3,
            "agent.auxiliary_minibatch_rollouts": 8,
        },
        variants=((_ON_POLICY, {"agent.encoder": "small"}),),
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
            "on-policy": {
                "steps": 131_072,
                "agent.auxiliary_period": 4,
                "agent.auxiliary_rollouts": 4,
                "evaluation.episodes": 128,
                "measurement.steps": 2**15,
                "measurement.rows": 2048,
            }
        },
    ),
    "distractors": Preset(
        description="A simulated body learns to run from pictures with an unrelated video mixed "
        "in. Its test levels have videos that it never saw.",
        env=DistractorSettings,
        tasks=LOCOMOTION_TASKS,
        settings=_CONTROL_MEASUREMENT
        | {"steps": 25_000_000, "evaluation.episodes": 96, "evaluation.num_envs": 32},
        variants=((_ON_POLICY, _CONTROL_ON_POLICY), (_OFF_POLICY, {"steps": 250_000})),
        objectives=_CONTROL_OBJECTIVES,
        small=_CONTROL_SMALL,
        smoke={"env.time_limit": 40},
    ),
    "shortcut": Preset(
        description="The agent brings a block to the middle of a track. A tall block (A) and a "
        "wide one (B) move opposite ways. In training A is mostly blue and B mostly green. On the "
        "test split, that correlation is broken.",
        env=ShortcutSettings,
        tasks=("shortcut",),
        algorithm="svea",
        settings=_CONTROL_MEASUREMENT | {"agent.discount": 0.9, "evaluation.episodes": 50},
        variants=(
            (
                _OFF_POLICY,
                {
                    "steps": 4500,
                    "shift.step": 4000,
                    "evaluation.interval": 250,
                    "evaluation.interval_episodes": 16,
                    "agent.random_steps": 2000,
                    "agent.convolutions": 2,
                    "agent.channels": 16,
                    "agent.latent_size": 12,
                    "agent.hidden_size": 128,
                    "agent.batch_size": 64,
                    "agent.padding": 1,
                },
            ),
            (
                _ON_POLICY,
                {
                    "steps": 100_000,
                    "agent.encoder": "small",
                    "agent.rollout_length": 20,
                    "agent.auxiliary_period": 4,
                    "agent.auxiliary_rollouts": 4,
                },
            ),
        ),
        objectives=_CONTROL_OBJECTIVES
        | {"cmid": {"encoder_learning_rate": 1e-4, "hidden_size": 128}, "drac": {"padding": 1}},
    ),
    "correlated": Preset(
        description="A DM Control task has two bodies, A and B. In training A is mostly blue and "
        "B mostly green. On the test split, that correlation is broken.",
        env=CorrelatedSettings,
        tasks=tuple(ACTION_REPEATS),
        algorithm="svea",
        settings=_CONTROL_MEASUREMENT | {"evaluation.episodes": 10},
        variants=(
            (_ON_POLICY, _CONTROL_ON_POLICY | _SHORT_HORIZON),
            *(
                (
                    {"env.task": task},
                    {
                        "env.action_repeat": repeat,
                        "steps": 312_500 * repeat,
                        "shift.step": 250_000 * repeat,
                        "evaluation.interval": 1000 * repeat,
                    },
                )
                for task, repeat in ACTION_REPEATS.items()
            ),
        ),
        objectives=_CONTROL_OBJECTIVES | {"cmid on cartpole_swingup": {"weight": 0.5}},
        small=_CONTROL_SMALL,
        smoke={"env.time_limit": 80},
    ),
    "gymnasium": Preset(
        description="The world is a Gymnasium environment, seen through pictures. Its levels are "
        "its reset seeds.",
        env=GymnasiumSettings,
        tasks=(),
        settings=_CONTROL_MEASUREMENT
        | {"evaluation.episodes": 100, "evaluation.num_envs": 16, "env.legacy": False},
        variants=(
            (
                _ON_POLICY,
                _SHORT_HORIZON
                | {"steps": 1_000_000, "env.num_envs": 16, "agent.rollout_length": 128},
            ),
            (_OFF_POLICY, {"steps": 100_000}),
        ),
        small={
            "on-policy": {"steps": 100_000, "measurement.steps": 2**14, "measurement.rows": 2048},
            "off-policy": _SMALL_OFF_POLICY,
        },
    ),
}


def find_preset(name: str) -> Preset:
    """The preset of that name."""
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return PRESETS[name]
