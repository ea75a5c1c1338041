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
        """Take in one step of every env, and give its scaled rewards."""
        self._returns = self._discount * self._returns + rewards
        self._take_in(self._returns)
        self.forget(ended)
        scaled = rewards / np.sqrt(self._variance + 1e-8)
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

    def _take_in(self, values: NDArray[np.float64]) -> None:
        """Merge a batch's mean and variance into the running ones."""
        self._count += len(values)
        new, shift = len(values) / self._count, float(values.mean()) - self._mean
        self._mean += new * shift
        self._variance = (1 - new) * (self._variance + new * shift**2) + new * float(values.var())
