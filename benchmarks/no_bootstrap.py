"""Two MuJoCo tasks whose time limit counts as a true end, which is how CleanRL's PPO treats it.

The study no_bootstrap.toml trains on them.
"""

from typing import Any

import gymnasium


class FinalTimeLimit(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Reports a truncation as a termination, so that no value is bootstrapped after it."""

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """One step of the wrapped task."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated or truncated, False, info


def walker() -> FinalTimeLimit:
    """Walker2d, in the version that CleanRL reports."""
    return FinalTimeLimit(gymnasium.make("Walker2d-v4"))


def cheetah() -> FinalTimeLimit:
    """HalfCheetah, in the version that CleanRL reports."""
    return FinalTimeLimit(gymnasium.make("HalfCheetah-v4"))
