"""CartPole without its two velocities, the usual first test of an agent with memory."""

from typing import Any

import gymnasium
import numpy as np

_POSITIONS = [0, 2]  # of the cart and of the pole


def blind_cartpole(**arguments: Any) -> gymnasium.Env[Any, Any]:
    """The agent must tell from its last few observations which way the pole is moving."""
    env = gymnasium.make("CartPole-v1", disable_env_checker=True, **arguments)
    space = gymnasium.spaces.Box(-np.inf, np.inf, (len(_POSITIONS),))
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen[_POSITIONS], space)


gymnasium.register("BlindCartPole-v1", blind_cartpole)
