"""Playing the policy for a fixed number of steps, and what is kept of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repscope.agents.on_policy.model import ActorCritic
from repscope.agents.on_policy.reward_scaling import RewardScaler
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.envs.contract import Environment
from repscope.envs.episodes import EpisodeTally
from repscope.networks.chunks import in_chunks


@dataclass(frozen=True)
class Rollout:
    """Every member's steps, one member after another: row m·length + t is member m's step t."""

    length: int
    observations: Tensor
    """[rows, channels, height, width], uint8."""
    last_observations: Tensor
    """The pictures that follow a row but are no row: where an episode or the rollout ended."""
    successors: Tensor
    """Each row's true next picture, as an index into `observations` then `last_observations`."""
    latents: Tensor
    """The acting network's Z at the time of acting."""
    actions: Tensor
    log_probabilities: Tensor
    rewards: Tensor
    """As the agent learns from them: scaled, if it scales."""
    terminated: Tensor
    ended: Tensor

    def __len__(self) -> int:
        return len(self.actions)


class Player:
    """Holds the environment between rollouts, which mostly fall in the middle of episodes."""

    def __init__(self, env: Environment, settings: OnPolicySettings, seed: int) -> None:
        self.env = env
        self.episodes = EpisodeTally(env.num_envs)
        self._settings = settings
        self._scaler = RewardScaler(env.num_envs, settings.discount, settings.reward_clip)
        self._generator = torch.Generator().manual_seed(seed)
        self._observation = env.reset()

    @torch.no_grad()
    def play(self, model: ActorCritic, chunk_size: int, tick: Callable[[int], None]) -> Rollout:
        """The next rollout. `tick` is told of the pictures encoded, as they are."""
        members, length, device = self.env.num_envs, self._settings.rollout_length, model.device
        shape = (members, length, *self.env.observation_shape)
        observations = torch.empty(shape, dtype=torch.uint8, device=device)
        successors = np.arange(1, members * length + 1).reshape(members, length)
        last_observations, pictures = [], members * length
        decisions, outcomes = [], []
        for time in range(length):
            observations[:, time] = torch.from_numpy(self._observation)
            latents = in_chunks(model.acting.encoder, observations[:, time], chunk_size)
            policy = model.acting.policy(latents)
            actions = policy.sample(self._generator)
            step = self.env.step(actions.cpu().numpy())
            self.episodes.add(step)
            self._observation = step.observation

            rewards = step.reward
            if self._settings.scale_rewards:
                rewards = self._scaler(rewards, step.ended)
            decisions.append((latents, actions, policy.log_probability(actions)))
            outcomes.append((rewards, step.terminated, step.ended))
            stops = np.flatnonzero(step.ended | (time == length - 1))
            last_observations.append(step.last_observation[stops])
            successors[stops, time] = pictures + np.arange(len(stops))
            pictures += len(stops)
            tick(members)

        return Rollout(
            length,
            observations.flatten(0, 1),
            torch.from_numpy(np.concatenate(last_observations)).to(device),
            torch.from_numpy(successors).flatten().to(device),
            *(torch.stack(column, 1).flatten(0, 1) for column in zip(*decisions, strict=True)),
            *(
                torch.from_numpy(np.stack(column, 1)).flatten().to(device)
                for column in zip(*outcomes, strict=True)
            ),
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "env": self.env.state_dict(),
            "observation": self._observation.copy(),
            "episodes": self.episodes.state_dict(),
            "scaler": self._scaler.state_dict(),
            "generator": self._generator.get_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env.load_state_dict(state["env"])
        self._observation = state["observation"]
        self.episodes.load_state_dict(state["episodes"])
        self._scaler.load_state_dict(state["scaler"])
        self._generator.set_state(state["generator"])
