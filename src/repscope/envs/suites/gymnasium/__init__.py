"""Any Gymnasium environment. Its simulator is imported when one is built."""

from repscope.components.registry import Rule
from repscope.envs import control
from repscope.envs.contract import Environment, Split
from repscope.envs.preset import OFF_POLICY, ON_POLICY, SMALL, Preset
from repscope.envs.suites.gymnasium.settings import GymnasiumSettings
from repscope.errors import require_extra


class _Settings(GymnasiumSettings):
    @property
    def test_split(self) -> str:
        return "other seeds, with the test arguments" if self.test_kwargs else "other seeds"

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        require_extra("A Gymnasium environment", "control", "gymnasium")
        from repscope.envs.suites.gymnasium.environment import Gymnasium

        return Gymnasium(self, split, seed, num_envs)


PRESET = Preset(
    description="The environment is a Gymnasium environment, seen through images. Its levels are "
    "its reset seeds.",
    env=_Settings,
    tasks=(),
    defaults=(
        control.MEASUREMENT,
        Rule({"evaluation.episodes": 100, "evaluation.num_envs": 16}),
        control.SHORT_HORIZON,
        control.REDUCED_PER_FRAME,
        Rule({"steps": 1_000_000, "env.num_envs": 16, "agent.rollout_length": 128}, ON_POLICY),
        Rule({"steps": 100_000}, OFF_POLICY),
    ),
    scale_caps=(
        Rule(
            {"steps": 100_000, "measurement.steps": 2**14, "measurement.rows": 2048},
            SMALL | ON_POLICY,
        ),
        control.SMALL_OFF_POLICY,
    ),
)
