"""The presets, each a world with its published settings, and the scales that cap their sizes."""

from dataclasses import dataclass, field

from repscope.envs.assembly import AssemblySettings
from repscope.envs.contract import EnvSettings
from repscope.envs.procgen import GAMES, ProcgenSettings
from repscope.errors import unknown
from repscope.runs.keys import Keys

_SMOKE = {
    "steps": 256,
    "env.num_envs": 8,
    "agent.rollout_length": 16,
    "agent.minibatches": 2,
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
    decoupled: Keys = field(default_factory=dict)
    """Further settings, for an agent with two encoders."""
    small: Keys = field(default_factory=dict)
    """The caps that end a run within about an hour on a CPU."""

    def caps(self, scale: str) -> Keys:
        """The most that each size may be at a scale."""
        scales = {"paper": {}, "small": self.small, "smoke": _SMOKE}
        if scale not in scales:
            raise unknown("scale", scale, scales)
        return scales[scale]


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
        },
    ),
    "procgen": Preset(
        description="Procgen is 16 arcade games with generated levels. The agent trains on a fixed "
        "set of levels, and is tested on the rest.",
        env=ProcgenSettings,
        tasks=GAMES,
        settings={"steps": 25_000_000},
        decoupled={"actor.epochs": 1, "critic.epochs": 9},
        small={
            "steps": 131_072,
            "evaluation.episodes": 128,
            "measurement.steps": 2**15,
            "measurement.rows": 2048,
        },
    ),
}


def find_preset(name: str) -> Preset:
    """The preset of that name."""
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return PRESETS[name]
