"""Adding up episodes from steps."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from repscope.components.state import State
from repscope.envs.contract import Environment, Step


class Episode(NamedTuple):
    """A finished episode, with its raw, undiscounted return."""

    env_id: int
    level: int
    length: int
    total_reward: float


class EpisodeTally:
    """The running return and length of each env, and the episodes that finished last."""

    def __init__(self, num_envs: int, keep: int = 100) -> None:
        self.recent: deque[Episode] = deque(maxlen=keep)
        self.count = 0
        self._returns = np.zeros(num_envs)
        self._lengths = np.zeros(num_envs, np.int64)

    def add(self, step: Step) -> list[Episode]:
        """Take in a step, and give the episodes that it ended."""
        self._returns += step.reward
        self._lengths += 1
        (envs,) = step.ended.nonzero()
        if not len(envs):
            return []
        columns = envs, step.level[envs], self._lengths[envs], self._returns[envs]
        finished = [Episode(*row) for row in zip(*(c.tolist() for c in columns), strict=True)]
        self.forget(step.ended)
        self.recent.extend(finished)
        self.count += len(finished)
        return finished

    @property
    def at_start(self) -> NDArray[np.bool_]:
        """The envs that have yet to take a step in their episode."""
        return np.asarray(self._lengths == 0)

    def forget(self, envs: NDArray[np.bool_]) -> None:
        """Start these envs' sums again."""
        self._returns[envs] = self._lengths[envs] = 0

    def state_dict(self) -> State:
        return {
            "recent": [list(episode) for episode in self.recent],
            "count": self.count,
            "returns": self._returns.copy(),
            "lengths": self._lengths.copy(),
        }

    def load_state_dict(self, state: State) -> None:
        self.recent = deque((Episode(*row) for row in state["recent"]), self.recent.maxlen)
        self.count = state["count"]
        self._returns[:], self._lengths[:] = state["returns"], state["lengths"]


def summarise(episodes: list[Episode], env: Environment) -> dict[str, float]:
    """The mean return and length of some episodes, and their mean score where there is one."""
    if not episodes:
        return {}
    _, levels, lengths, returns = map(np.array, zip(*episodes, strict=True))
    summary = {"mean_return": float(returns.mean()), "mean_length": float(lengths.mean())}
    scores = env.score(returns, levels)
    if scores is not None:
        summary["score"] = float(scores.mean())
    return summary
