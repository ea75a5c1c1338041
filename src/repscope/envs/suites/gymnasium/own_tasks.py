"""The ids that repscope adds to Gymnasium's. Each is a stock task with a small change."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

Env = gymnasium.Env[Any, Any]

_POSITIONS = [0, 2]  # of the cart and of the pole


def blind_cartpole(**arguments: Any) -> Env:
    """CartPole without its two velocities, the usual first test of an agent with memory."""
    env = gymnasium.make("CartPole-v1", disable_env_checker=True, **arguments)
    space = gymnasium.spaces.Box(-np.inf, np.inf, (len(_POSITIONS),))
    return wrappers.TransformObservation(env, lambda seen: seen[_POSITIONS], space)


def timed_hopper(*, squash: bool = False, **arguments: Any) -> Env:
    """Hopper, whose observation ends with the share of its time limit that has passed.

    With `squash`, an action may be any numbers, and the motors get their tanh.
    """
    env = gymnasium.make("Hopper-v4", disable_env_checker=True, **arguments)
    env = wrappers.TimeAwareObservation(env, normalize_time=True)
    if not squash:
        return env
    unbounded = gymnasium.spaces.Box(-np.inf, np.inf, env.action_space.shape)
    return wrappers.TransformAction(env, np.tanh, unbounded)


gymnasium.register("BlindCartPole-v1", blind_cartpole)
gymnasium.register("TimedHopper-v4", timed_hopper)
