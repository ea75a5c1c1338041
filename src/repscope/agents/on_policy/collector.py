"""Playing the policy for one rollout after another."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from repscope.agents.collector import Collector
from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.model import ActorCritic
from repscope.agents.on_policy.reward_scaling import RewardScaler
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.envs.contract import Environment, Images
from repscope.networks.chunks import in_chunks
from repscope.state import State

_COLUMNS = ("latents", "actions", "log_probabilities", "rewards", "terminated", "ended")
_RECENT_EPISODES = 100


class RolloutCollector(Collector):
    """Also scales rewards."""

    def __init__(self, env: Environment, settings: OnPolicySettings, seed: int) -> None:
        super().__init__(env, seed, _RECENT_EPISODES)
        self._settings = settings
        self._scaler = RewardScaler(env.num_envs, settings.discount, settings.reward_clip)

    @torch.no_grad()
    def collect(
        self, model: ActorCritic, chunk_size: int, tick: Callable[[int], None]
    ) -> Experience:
        """The next rollout, with rewards scaled. `tick` is told of the images encoded."""
        num_envs, length, device = self.env.num_envs, self._settings.rollout_length, model.device
        shape = (num_envs, length, *self.env.observation_shape)
        observations = torch.empty(shape, dtype=torch.uint8, device=device)
        stops = np.zeros((num_envs, length), bool)
        last_observations, record = [], []
        for time in range(length):
            observations[:, time] = torch.from_numpy(self.observation)
            latents = in_chunks(model.acting.encoder, observations[:, time], chunk_size)
            policy = model.acting.policy(latents)
            actions = policy.sample(self.generator)
            step = self.take(actions)

            rewards = step.reward
            if self._settings.scale_rewards:
                rewards = self._scaler(rewards, step.ended)
            outcome = map(torch.from_numpy, (rewards, step.terminated, step.ended))
            record.append((latents, actions, policy.log_probability(actions), *outcome))
            stops[:, time] = step.ended | (time == length - 1)
            last_observations.append(step.last_observation[stops[:, time]])
            tick(num_envs)

        by_env = np.argsort(stops.T.nonzero()[1], kind="stable")
        columns = (torch.stack(column, 1).flatten(0, 1) for column in zip(*record, strict=True))
        return Experience(
            length,
            observations.flatten(0, 1),
            torch.from_numpy(stops).flatten(),
            torch.from_numpy(np.concatenate(last_observations)[by_env]),
            dict(zip(_COLUMNS, columns, strict=True)),
        ).to(device)

    def begin_again(self, num_envs: NDArray[np.bool_], observation: Images) -> None:
        super().begin_again(num_envs, observation)
        self._scaler.forget(num_envs)

    def state_dict(self) -> State:
        return super().state_dict() | {"scaler": self._scaler.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self._scaler.load_state_dict(state["scaler"])
        super().load_state_dict(state)
