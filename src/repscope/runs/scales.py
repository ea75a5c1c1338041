"""The scales. Each only caps sizes, so a run at a small one is the same experiment, cut short."""

from repscope.dotted import Keys
from repscope.errors import unknown
from repscope.runs.presets import Preset

SCALES = ("paper", "small", "smoke")
_SMOKE = {
    "evaluation.episodes": 4,
    "evaluation.num_envs": 4,
    "evaluation.interval_episodes": 1,
    "measurement.steps": 512,
    "measurement.num_envs": 8,
    "measurement.rows": 128,
    "measurement.shuffles": 5,
    "saliency.observations": 1,
    "saliency.steps": 8,
}
_SMOKE_BY_FAMILY = {
    "on-policy": {
        "steps": 256,
        "shift.step": 128,
        "evaluation.interval": 128,
        "measurement.interval": 128,
        "env.num_envs": 8,
        "agent.rollout_length": 16,
        "agent.minibatches": 2,
        "agent.auxiliary_period": 2,
        "agent.auxiliary_rollouts": 2,
        "agent.auxiliary_epochs": 1,
        "agent.auxiliary_minibatch_rollouts": 4,
        "actor.epochs": 2,
        "critic.epochs": 2,
    },
    "off-policy": {
        "steps": 48,
        "shift.step": 44,
        "evaluation.interval": 22,
        "measurement.interval": 24,
        "evaluation.episodes": 1,
        "agent.random_steps": 40,
        "agent.batch_size": 4,
        "agent.buffer_size": 1000,
        "agent.channels": 8,
        "agent.hidden_size": 64,
        "critic.objectives.cmid.hidden_size": 64,
    },
}
_IN_AGENT_STEPS = ("steps", "shift.step", "evaluation.interval", "measurement.interval")
"""These caps count agent steps, so that they mean the same at any action repeat."""


def caps(preset: Preset, scale: str, family: str, action_repeat: int) -> Keys:
    """The most that each size may be."""
    scales: dict[str, Keys] = {
        "paper": {},
        "small": preset.small.get(family, {}),
        "smoke": _SMOKE | _SMOKE_BY_FAMILY[family] | preset.smoke,
    }
    if scale not in scales:
        raise unknown("scale", scale, scales)
    return {
        key: cap * action_repeat if key in _IN_AGENT_STEPS else cap
        for key, cap in scales[scale].items()
    }
