"""Scaling rewards by the running std of the discounted return."""

import numpy as np
from numpy.typing import NDArray

from repscope.components.state import State


class RewardScaler:
    """G ← γG + r for each env; r̃ = clip(r / √(var(G) + 1e-8), ±clip)."""

    def __init__(self, num_envs: int, discount: float, clip: float) -> None:
        self._discount, self._clip = discount, clip
        self._returns = np.zeros(num_envs)
        self._mean, self._variance, self._count = 0.0, 1.0, 1e-4

    def __call__(
        self, rewards: NDArray[np.float32], ended: NDArray[np.bool_]
    ) -> NDArray[np.float32]:
        """Take in some steps of every env, [steps, envs], and give their scaled rewards."""
        returns = np.empty(rewards.shape)
        for time, (reward, over) in enumerate(zip(rewards, ended, strict=True)):
            self._returns = returns[time] = self._discount * self._returns + reward
            self.forget(over)
        moments = zip(returns.mean(axis=1).tolist(), returns.var(axis=1).tolist(), strict=True)
        variances = np.array([self._take_in(mean, variance) for mean, variance in moments])
        scaled = rewards / np.sqrt(variances + 1e-8)[:, None]
        return np.asarray(scaled.clip(-self._clip, self._clip), np.float32)

    def forget(self, envs: NDArray[np.bool_]) -> None:
        """G ← 0, where an episode is over."""
        self._returns[envs] = 0

    def state_dict(self) -> State:
        moments = [self._mean, self._variance, self._count]
        return {"returns": self._returns.copy(), "moments": moments}

    def load_state_dict(self, state: State) -> None:
        self._returns[:] = state["returns"]
        self._mean, self._variance, self._count = state["moments"]

    def _take_in(self, mean: float, variance: float) -> float:
        """Merge one step's mean and variance into the running ones, and give the variance."""
        self._count += len(self._returns)
        new, shift = len(self._returns) / self._count, mean - self._mean
        self._mean += new * shift
        self._variance = (1 - new) * (self._variance + new * shift**2) + new * variance
        return self._variance
