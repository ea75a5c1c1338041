"""A suite of environments with its published settings."""

from dataclasses import dataclass

from repscope.components.registry import Rule
from repscope.envs.contract import EnvSettings

ON_POLICY, OFF_POLICY = {"family": "on-policy"}, {"family": "off-policy"}
VECTOR, MIXED = {"observation": "vector"}, {"observation": "mixed"}
WITH_STATE = Rule({"env.state": True}, {"agent.state_vector": ("critic", "both")})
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
    anneals: bool = False
    """Whether an on-policy agent's learning rate falls to 0 at the run's last step."""
