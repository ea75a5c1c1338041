"""Collecting an agent's steps. Its updates mostly fall in the middle of episodes."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.agents.graphs.tape import fetched
from repscope.agents.replay_buffer import ReplayBuffer
from repscope.components.observations import Observations, for_each_entry
from repscope.components.state import State
from repscope.envs.contract import Environment, Step
from repscope.envs.episodes import EpisodeTally, summarise
from repscope.envs.stillness import Stillness
from repscope.errors import DivergedError
from repscope.networks.devices import to_device


class PolicyInput(NamedTuple):
    """What a policy acts on, and its random stream."""

    packed: Tensor
    generator: torch.Generator
    memory: Tensor | None = None
    """A recurrent policy's state."""

    def on(self, device: torch.device) -> tuple[Tensor, Tensor | None]:
        """The packed observations and the memory, fetched to a device."""
        packed = fetched(self, lambda given: to_device(given.packed, device).contiguous())
        return packed, None if self.memory is None else fetched(self, lambda given: given.memory)


class Collector:
    """The environments, what they show now, and the episodes that they have finished."""

    def __init__(self, env: Environment, seed: int, recent_episodes: int) -> None:
        self.env, self.observation = env, env.reset()
        self.episodes = EpisodeTally(env.num_envs, recent_episodes)
        self.generator = torch.Generator().manual_seed(seed)
        self.stillness = Stillness(env.num_envs, env.observation_space)
        self.restarted = 0
        """Envs whose episodes could not be restored from the last state loaded."""

    @property
    def packed(self) -> Tensor:
        """What the envs show now, as buffers hold it."""
        return self.env.observation_space.pack(self.observation)

    def take(self, actions: Tensor) -> Step:
        """One step of every env."""
        chosen = actions.cpu().numpy()
        if not np.isfinite(chosen).all():
            raise DivergedError("the policy's actions became nan")
        step = self.env.step(chosen)
        self.episodes.add(step)
        self.stillness.add(self.observation, step)
        self.observation = step.observation
        return step

    def take_into(self, buffer: ReplayBuffer, actions: Tensor, stored: Tensor) -> None:
        """One step of every env, kept in a buffer. `stored` stands for the actions there."""
        observations, first = self.packed, self.episodes.at_start
        step = self.take(actions)
        buffer.add(
            observations,
            self.env.observation_space.pack(step.last_observation),
            first,
            actions=stored,
            rewards=torch.from_numpy(step.reward).to(torch.get_default_dtype()),
            terminated=torch.from_numpy(step.terminated),
            ended=torch.from_numpy(step.ended),
        )

    def move_to(self, env: Environment) -> None:
        """Go on in another environment. Unfinished episodes are cut short, as by a time limit."""
        self.env = env
        self.restart_episodes(np.ones(env.num_envs, bool), env.reset())

    def restart_episodes(self, env_mask: NDArray[np.bool_], observation: Observations) -> None:
        """Forget these envs' episodes. `observation` is what every env sees now."""
        self.observation = observation
        self.episodes.forget(env_mask)

    def metrics(self) -> dict[str, float]:
        """The count of episodes, and the means of the latest."""
        return {"episodes": self.episodes.count, **summarise(list(self.episodes.recent), self.env)}

    def state_dict(self) -> State:
        return {
            "env": self.env.state_dict(),
            "observation": for_each_entry(np.copy, self.observation),
            "episodes": self.episodes.state_dict(),
            "generator": self.generator.get_state(),
            "stillness": self.stillness.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self.observation = state["observation"]
        self.episodes.load_state_dict(state["episodes"])
        self.generator.set_state(state["generator"])
        self.stillness.load_state_dict(state["stillness"])
        restart = self.env.load_state_dict(state["env"])
        if restart:
            self.restarted = int(restart.envs.sum())
            self.restart_episodes(*restart)
