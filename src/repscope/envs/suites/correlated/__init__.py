"""Correlated DM Control. Its simulator is imported when one is built."""

from importlib.util import find_spec

from repscope.components.registry import Rule
from repscope.envs import control
from repscope.envs.contract import Environment, Split
from repscope.envs.preset import SMOKE, WITH_STATE, Preset
from repscope.envs.suites.correlated.settings import ACTION_REPEATS, CorrelatedSettings
from repscope.errors import MissingExtraError, require_extra


class _Settings(CorrelatedSettings):
    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        require_extra("The correlated environment", "control", "mujoco")
        if not find_spec("dm_control"):  # on Python 3.13, the extra cannot bring it
            raise MissingExtraError("DM Control", "control", "pip install --no-deps dm_control")
        from repscope.envs.suites.correlated.environment import Correlated

        return Correlated(self, split, seed, num_envs)


PRESET = Preset(
    description="A DM Control task has two bodies, A and B. In training A is mostly blue and "
    "B mostly green. On the test split, that correlation is broken.",
    env=_Settings,
    tasks=tuple(ACTION_REPEATS),
    algorithm="svea",
    defaults=(
        control.MEASUREMENT,
        WITH_STATE,
        Rule({"evaluation.episodes": 10, "evaluation.interval_episodes": 10}),
        control.PPO,
        control.SHORT_HORIZON,
        control.REDUCED_PER_FRAME,
        *(
            Rule(
                {
                    "env.action_repeat": repeat,
                    "steps": 312_500 * repeat,
                    "shift.step": 250_000 * repeat,
                    "evaluation.interval": 1000 * repeat,
                },
                {"env.task": task},
            )
            for task, repeat in ACTION_REPEATS.items()
        ),
    ),
    scale_caps=(
        control.SMALL_ON_POLICY,
        control.SMALL_OFF_POLICY,
        Rule({"env.time_limit": 80}, SMOKE),
    ),
)
