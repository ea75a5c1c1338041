"""Sorting by a hidden rule: a task that can always be replaced by another that is as hard.

Each step shows some random numbers. The right action is the largest of a few linear functions of
them, which `env.rule` picks. An agent that learns a later rule worse has lost plasticity.
"""

from typing import Literal, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from repscope.components.observations import Numbers, ObservationSpace
from repscope.components.registry import Rule
from repscope.components.seeding import derive_seed
from repscope.components.settings import Whole
from repscope.components.state import State
from repscope.envs.actions import Discrete
from repscope.envs.contract import Environment, EnvSettings, Split, Step
from repscope.envs.preset import ON_POLICY, Preset

NUMBERS, CLASSES, LENGTH = 16, 4, 8


class SortingSettings(EnvSettings):
    """The `env.*` keys of the sorting task."""

    task: Literal["sorting"] = "sorting"
    """This preset has only one task."""
    rule: Whole = 0
    """The number of the hidden rule."""

    @property
    def test_split(self) -> str:
        return "other seeds"

    def observation_kind(self) -> Literal["vector"]:
        return "vector"

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        return Sorting(self.rule, derive_seed(seed, "sorting", split), num_envs)


@final
class Sorting(Environment):
    """A right action earns 1. The score is the share of right ones: a quarter by chance."""

    observation_space = ObservationSpace.of(Numbers((NUMBERS,)))
    actions = Discrete(CLASSES)
    num_levels = 0

    def __init__(self, rule: int, seed: int, num_envs: int) -> None:
        self.num_envs, self._seed, self._time = num_envs, seed, 0
        random = np.random.default_rng(rule).normal(size=(NUMBERS, CLASSES))
        self._rule, _ = np.linalg.qr(random)  # orthonormal, so that every rule is as hard

    def reset(self) -> NDArray[np.float32]:
        self._time += LENGTH - self._time % LENGTH
        return self._shown()

    def step(self, actions: ArrayLike) -> Step:
        right = self.actions.executed(actions, self.num_envs) == self._right_actions()
        self._time += 1
        shown, ended = self._shown(), np.full(self.num_envs, self._time % LENGTH == 0)
        levels = np.zeros(self.num_envs, np.int64)
        return Step(shown, right.astype(np.float32), ended, np.zeros_like(ended), shown, levels)

    def state_dict(self) -> State:
        return {"time": self._time}

    def load_state_dict(self, state: State) -> None:
        self._time = state["time"]

    def score(self, returns: NDArray[np.float64], levels: NDArray[np.int64]) -> NDArray[np.float64]:
        return returns / LENGTH

    def _true_state(self) -> dict[str, NDArray[np.int64]]:
        return {"right_action": self._right_actions()}

    def _right_actions(self) -> NDArray[np.int64]:
        return np.asarray((self._shown() @ self._rule).argmax(axis=1))

    def _shown(self) -> NDArray[np.float32]:
        generator = np.random.default_rng([self._seed, self._time])
        return generator.standard_normal((self.num_envs, NUMBERS), np.float32)


PRESET = Preset(
    description="The agent sorts rows of random numbers into four classes by a hidden rule, and "
    "earns 1 for each that is right.",
    env=SortingSettings,
    tasks=("sorting",),
    defaults=(
        Rule({"steps": 20_480, "measurement.steps": 2**13, "measurement.rows": 1024}),
        Rule(
            {
                "agent.shared_encoder": False,
                "agent.rollout_length": 16,
                "agent.minibatches": 4,
                "agent.sequence_length": 1,
                "agent.discount": 0.0,
                "agent.scale_rewards": False,
                "actor.learning_rate": 3e-3,
                "critic.learning_rate": 3e-3,
            },
            ON_POLICY,
        ),
    ),
)
