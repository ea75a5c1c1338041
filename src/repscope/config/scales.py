"""The scales. Each caps sizes, so a run at a small one is the same experiment, cut short."""

from collections.abc import Iterable

from repscope.components.dotted import Keys
from repscope.components.registry import Rule, matching
from repscope.errors import unknown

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
    "shift.interval": 128,
}
_IN_AGENT_STEPS = (
    "steps",
    "shift.step",
    "shift.interval",
    "evaluation.interval",
    "measurement.interval",
)
"""These caps count agent steps, so that they mean the same at any action repeat."""


def caps(rules: Iterable[Rule], chosen: Keys, action_repeat: int) -> Keys:
    """The most that each size may be, by the rules of a run's components."""
    if chosen["scale"] not in SCALES:
        raise unknown("scale", chosen["scale"], SCALES)
    found = matching([Rule(_SMOKE, {"scale": "smoke"}), *rules], chosen)
    return {k: cap * action_repeat if k in _IN_AGENT_STEPS else cap for k, cap in found.items()}
