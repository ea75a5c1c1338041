"""Playing the policy for one rollout after another."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.model import ActorCritic
from repscope.agents.on_policy.reward_scaling import RewardScaler
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.envs.contract import Environment
from repscope.envs.episodes import EpisodeTally
from repscope.errors import DivergedError
from repscope.networks.chunks import in_chunks

_COLUMNS = ("latents", "actions", "log_probabilities", "rewards", "terminated", "ended")


class Player:
    """Holds the environment between rollouts, which mostly end in the middle of episodes."""

    def __init__(self, env: Environment, settings: OnPolicySettings, seed: int) -> None:
        self.env = env
        self.episodes = EpisodeTally(env.num_envs)
        self.restarted = 0
        """Members whose episodes could not be restored from the last state loaded."""
        self._settings = settings
        self._scaler = RewardScaler(env.num_envs, settings.discount, settings.reward_clip)
        self._generator = torch.Generator().manual_seed(seed)
        self._observation = env.reset()

    @torch.no_grad()
    def play(self, model: ActorCritic, chunk_size: int, tick: Callable[[int], None]) -> Experience:
        """The next rollout, with rewards scaled. `tick` is told of the pictures encoded."""
        members, length, device = self.env.num_envs, self._settings.rollout_length, model.device
        shape = (members, length, *self.env.observation_shape)
        observations = torch.empty(shape, dtype=torch.uint8, device=device)
        stops = np.zeros((members, length), bool)
        last_observations, record = [], []
        for time in range(length):
            observations[:, time] = torch.from_numpy(self._observation)
            latents = in_chunks(model.acting.encoder, observations[:, time], chunk_size)
            policy = model.acting.policy(latents)
            actions = policy.sample(self._generator)
            if not np.isfinite(chosen := actions.cpu().numpy()).all():
                raise DivergedError("the policy's actions became nan")
            step = self.env.step(chosen)
            self.episodes.add(step)
            self._observation = step.observation

            rewards = step.reward
            if self._settings.scale_rewards:
                rewards = self._scaler(rewards, step.ended)
            outcome = map(torch.from_numpy, (rewards, step.terminated, step.ended))
            record.append((latents, actions, policy.log_probability(actions), *outcome))
            stops[:, time] = step.ended | (time == length - 1)
            last_observations.append(step.last_observation[stops[:, time]])
            tick(members)

        by_member = np.argsort(stops.T.nonzero()[1], kind="stable")
        columns = (torch.stack(column, 1).flatten(0, 1) for column in zip(*record, strict=True))
        return Experience(
            length,
            observations.flatten(0, 1),
            torch.from_numpy(stops).flatten(),
            torch.from_numpy(np.concatenate(last_observations)[by_member]),
            dict(zip(_COLUMNS, columns, strict=True)),
        ).to(device)

    def state_dict(self) -> dict[str, Any]:
        return {
            "env": self.env.state_dict(),
            "observation": self._observation.copy(),
            "episodes": self.episodes.state_dict(),
            "scaler": self._scaler.state_dict(),
            "generator": self._generator.get_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._observation = state["observation"]
        self.episodes.load_state_dict(state["episodes"])
        self._scaler.load_state_dict(state["scaler"])
        self._generator.set_state(state["generator"])
        if restart := self.env.load_state_dict(state["env"]):
            self._observation, self.restarted = restart.observation, int(restart.members.sum())
            self.episodes.forget(restart.members)
            self._scaler.forget(restart.members)
