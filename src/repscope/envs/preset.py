"""A suite of environments with its published settings."""

from dataclasses import dataclass

from repscope.components.registry import Rule
from repscope.envs.contract import EnvSettings

ON_POLICY, OFF_POLICY = {"family": "on-policy"}, {"family": "off-policy"}
SMALL, SMOKE = {"scale": "small"}, {"scale": "smoke"}


@dataclass(frozen=True)
class Preset:
    """Keys that it leaves out take their fields' defaults."""

    description: str
    """For `repscope list`, and for a report's reader."""
    env: type[EnvSettings]
    tasks: tuple[str, ...]
    defaults: tuple[Rule, ...]
    scale_caps: tuple[Rule, ...] = ()
    """At small scale, those that end a run within about an hour on a CPU."""
    algorithm: str = "ppo"
