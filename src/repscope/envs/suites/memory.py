"""The smallest task that needs memory: see a cue, wait through noise, and then name the cue.

The right latents are known. The optimal actor holds ln 2 nats about the cue at every step. The
optimal critic needs the time that is left, and nothing about the cue.
"""

from typing import Any, Literal, final

import numpy as np
from numpy.typing import NDArray

from repscope.components.registry import Rule
from repscope.components.seeding import derive_seed
from repscope.components.settings import Count, Few
from repscope.envs.actions import Discrete
from repscope.envs.contract import Environment, Split, env_seeds, level_range
from repscope.envs.preset import ON_POLICY, Preset
from repscope.envs.replayed import Outcome, ReplayedEnvironment, ReplayedSettings, Simulator


class MemorySettings(ReplayedSettings):
    """The `env.*` keys of the memory task."""

    task: Literal["memory"] = "memory"
    """This preset has only one task."""
    num_levels: Count = 200
    """Training levels, with ids from 0. A level fixes the delay."""
    longest_delay: Few = 8
    """The most steps from the cue to the choice. The least is half of it, rounded up."""
    frame_stack: Few = 1
    """Steps in an observation, oldest first."""

    def observation_kind(self) -> Literal["vector"]:
        return "vector"

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        levels = level_range(self.num_levels, split)
        trials = [Trial(levels, self.longest_delay) for _ in range(num_envs)]
        return Memory(trials, env_seeds(seed, split, num_envs), self)


@final
class Trial(Simulator):
    """One env. Naming the cue at the last step earns 1, and no other action matters."""

    actions = Discrete(2)

    def __init__(self, levels: range, longest_delay: int) -> None:
        self.levels, self._longest = levels, longest_delay

    def reset(self, seed: int) -> int:
        generator = np.random.default_rng(seed)
        level = self.levels[generator.integers(len(self.levels))]
        delay = self._longest - derive_seed(level, "delay") % (self._longest // 2 + 1)
        self.cue, self.time_left = int(generator.integers(2)), delay

        # The entries are: whether this is the first step, the cue, the delay, and whether it is
        # the last step. After the first step, noise stands in the place of the cue and the delay.
        self._observations = np.zeros((delay + 1, 4), np.float32)
        self._observations[:, 1] = generator.choice([-1, 1], delay + 1)
        self._observations[:, 2] = generator.random(delay + 1)
        self._observations[0, :3] = 1, 2 * self.cue - 1, delay / self._longest
        self._observations[-1, 3] = 1
        return level

    def step(self, action: NDArray[Any]) -> Outcome:
        if self.time_left == 0:
            return Outcome(float(action == self.cue), True, False)
        self.time_left -= 1
        return Outcome(0.0, False, False)

    def observation(self) -> NDArray[np.float32]:
        return np.asarray(self._observations[-1 - self.time_left])


@final
class Memory(ReplayedEnvironment[Trial]):
    """A batch of trials. Its score is its return: 0.5 by chance, and 1 at best."""

    @property
    def num_levels(self) -> int:  # type: ignore[override]
        return len(self.simulators[0].levels)

    def observe(self, simulators: list[Trial]) -> NDArray[np.float32]:
        return np.array([trial.observation() for trial in simulators])

    def score(self, returns: NDArray[np.float64], levels: NDArray[np.int64]) -> NDArray[np.float64]:
        return returns

    def _true_state(self) -> dict[str, NDArray[Any]]:
        return {
            "cue": np.array([trial.cue for trial in self.simulators]),
            "time_left": np.array([trial.time_left for trial in self.simulators]),
        }


PRESET = Preset(
    description="The agent sees a cue at the first step, and then only noise. At the last step it "
    "is rewarded for naming the cue. A level fixes the delay.",
    env=MemorySettings,
    tasks=("memory",),
    defaults=(
        Rule({"steps": 100_000, "measurement.steps": 2**14}),
        Rule(
            {
                "agent.rollout_length": 16,
                "agent.minibatches": 4,
                "agent.discount": 0.9,
                "agent.scale_rewards": False,
                "agent.auxiliary_period": 4,
                "agent.auxiliary_rollouts": 4,
                "agent.auxiliary_epochs": 3,
                "agent.auxiliary_minibatch_rollouts": 16,
                "actor.learning_rate": 3e-3,
                "critic.learning_rate": 3e-3,
            },
            ON_POLICY,
        ),
    ),
)
