"""Collecting an agent's steps. Its updates mostly fall in the middle of episodes."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.envs.contract import Environment, Images, Step
from repscope.envs.episodes import EpisodeTally, summarise
from repscope.envs.stillness import Stillness
from repscope.errors import DivergedError
from repscope.state import State


class Collector:
    """The environments, what they show now, and the episodes that they have finished."""

    def __init__(self, env: Environment, seed: int, recent_episodes: int) -> None:
        self.env, self.observation = env, env.reset()
        self.episodes = EpisodeTally(env.num_envs, recent_episodes)
        self.generator = torch.Generator().manual_seed(seed)
        self.stillness = Stillness(env.num_envs)
        self.restarted = 0
        """Envs whose episodes could not be restored from the last state loaded."""

    def take(self, actions: Tensor) -> Step:
        """One step of every env."""
        if not np.isfinite(chosen := actions.cpu().numpy()).all():
            raise DivergedError("the policy's actions became nan")
        step = self.env.step(chosen)
        self.episodes.add(step)
        self.stillness.add(self.observation, step)
        self.observation = step.observation
        return step

    def move_to(self, env: Environment) -> None:
        """Go on in another environment. Unfinished episodes are cut short, as by a time limit."""
        self.env = env
        self.begin_again(np.ones(env.num_envs, bool), env.reset())

    def begin_again(self, envs: NDArray[np.bool_], observation: Images) -> None:
        """Forget these envs' episodes. `observation` is what every env sees now."""
        self.observation = observation
        self.episodes.forget(envs)

    def metrics(self) -> dict[str, float]:
        """The count of episodes, and the means of the latest."""
        return {"episodes": self.episodes.count, **summarise(list(self.episodes.recent), self.env)}

    def state_dict(self) -> State:
        return {
            "env": self.env.state_dict(),
            "observation": self.observation.copy(),
            "episodes": self.episodes.state_dict(),
            "generator": self.generator.get_state(),
            "stillness": self.stillness.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self.observation = state["observation"]
        self.episodes.load_state_dict(state["episodes"])
        self.generator.set_state(state["generator"])
        self.stillness.load_state_dict(state.get("stillness", {}))
        if restart := self.env.load_state_dict(state["env"]):
            self.restarted = int(restart.envs.sum())
            self.begin_again(*restart)
