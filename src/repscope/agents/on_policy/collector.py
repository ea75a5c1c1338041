"""Playing the policy for one rollout after another."""

from collections.abc import Callable
from typing import final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.agents.collector import Collector, PolicyInput
from repscope.agents.interface import device_of
from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.model import Network
from repscope.agents.on_policy.reward_scaling import RewardScaler
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.agents.replay import OnProgress, Replay
from repscope.agents.routes import Routes
from repscope.agents.sample import Numbers
from repscope.components.observations import Observations, rows_at
from repscope.components.state import State
from repscope.envs.contract import Environment, Step
from repscope.networks.chunks import in_chunks
from repscope.networks.devices import to_device

_RECENT_EPISODES = 100


@torch.no_grad()
def choose(
    network: Network, routes: Routes, chunk_size: int, given: PolicyInput
) -> dict[str, Tensor]:
    """Each env's action, with what the update needs to know of that choice."""
    packed, memory = given.on(device_of(network))
    observations = routes.space.unpack(packed)
    features = in_chunks(network.features, routes.for_encoders(observations), chunk_size)
    row = {"features": features}
    if network.memory and memory is not None:
        row["memory"] = network.memory.advance(features, memory)
        features = row["memory"][:, : network.memory.latent_size]
    policy = network.policy(features, routes.states(observations, "actor"))
    actions = policy.sample(given.generator)
    return row | {"actions": actions, "log_probabilities": policy.log_probability(actions)}


class RolloutCollector(Collector):
    """Also scales rewards."""

    def __init__(self, env: Environment, settings: OnPolicySettings, seed: int) -> None:
        super().__init__(env, seed, _RECENT_EPISODES)
        self._settings = settings
        self._scaler = RewardScaler(env.num_envs, settings.discount, settings.reward_clip)
        self._previous: dict[str, Tensor] = {}
        """The last step's `observation` and `actions`."""
        self.memories: dict[str, Tensor] = {}
        """By recurrent network, acting one first: each env's state before the next rollout."""

    @torch.no_grad()
    def collect(
        self,
        act: Callable[[PolicyInput], dict[str, Tensor]],
        device: torch.device,
        tick: Callable[[int], None],
    ) -> Experience:
        """The next rollout, with rewards scaled. `tick` is told of the images encoded."""
        num_envs, length = self.env.num_envs, self._settings.rollout_length
        space, packed = self.env.observation_space, self.packed
        observations = packed.new_empty((num_envs, length, *packed.shape[1:]), device=device)
        memory = next((each.to(device) for each in self.memories.values()), None)
        stops = np.zeros((num_envs, length), bool)
        last_observations, record, previous = [], [], self._previous
        for time in range(length):
            observations[:, time] = to_device(self.packed, device)
            first = torch.from_numpy(self.episodes.at_start)
            if memory is not None:
                memory = memory.masked_fill(to_device(first, device)[:, None], 0)
            row = act(PolicyInput(observations[:, time], self.generator, memory))
            actions, memory = row["actions"], row.pop("memory", None)
            step = self.take(actions)
            record.append(row | {"first": first} | self._outcome(step))
            stops[:, time] = step.ended | (time == length - 1)
            if stops[:, time].any():
                last_observations.append(space.pack(rows_at(step.last_observation, stops[:, time])))
            tick(num_envs)

        columns = {name: torch.stack([row[name] for row in record], 1) for name in record[0]}
        columns["previous_actions"] = columns["actions"].roll(1, dims=1)
        columns["previous_actions"][:, 0] = previous.get("actions", 0)
        self._previous = {"observation": observations[:, -1].clone(), "actions": actions}
        by_env = np.argsort(stops.T.nonzero()[1], kind="stable")
        return Experience(
            length,
            observations.flatten(0, 1),
            torch.from_numpy(stops).flatten(),
            torch.cat(last_observations)[by_env],
            {name: column.flatten(0, 1) for name, column in columns.items()},
            previous.get("observation", observations[:, 0].clone()),
        ).to(device)

    def _outcome(self, step: Step) -> dict[str, Tensor]:
        """The reward and the ends, as the agent learns from them."""
        settings, terminated = self._settings, step.terminated
        rewards = np.sign(step.reward) if settings.sign_rewards else step.reward
        if settings.episodic_life and step.life_lost is not None:
            terminated = terminated | step.life_lost
        ended = terminated | step.truncated
        if settings.scale_rewards:
            rewards = self._scaler(rewards, ended)
        outcome = {"rewards": rewards, "terminated": terminated, "ended": ended}
        return {name: torch.from_numpy(each) for name, each in outcome.items()}

    def restart_episodes(self, env_mask: NDArray[np.bool_], observation: Observations) -> None:
        super().restart_episodes(env_mask, observation)
        self._scaler.forget(env_mask)

    def state_dict(self) -> State:
        return super().state_dict() | {
            "scaler": self._scaler.state_dict(),
            "previous": self._previous,
            "memories": dict(self.memories),
        }

    def load_state_dict(self, state: State) -> None:
        self._scaler.load_state_dict(state["scaler"])
        self._previous = state["previous"]
        self.memories = dict(state["memories"])
        super().load_state_dict(state)


@final
class RolloutReplay(Replay):
    """Holds the newest rollout alone, with the rewards as the agent learns from them."""

    collector: RolloutCollector

    def __init__(
        self,
        collector: RolloutCollector,
        act: Callable[[PolicyInput], dict[str, Tensor]],
        device: torch.device,
        seed: int,
        passes_an_image: int,
    ) -> None:
        super().__init__(collector, seed)
        self._act, self._device, self._passes_an_image = act, device, passes_an_image
        self._rollout: Experience | None = None

    @property
    def store(self) -> Experience:
        assert self._rollout
        return self._rollout

    @store.setter
    def store(self, rollout: Experience) -> None:
        self._rollout = rollout

    def collect(self, on_progress: OnProgress) -> None:
        self._rollout = None  # so that two rollouts are not held at once
        self.first_step, self._passes, self._on_progress = self.step, 0, on_progress
        self._rollout = self.collector.collect(self._act, self._device, self.count_passes)
        self.step += self.collector.env.steps_per_action * len(self._rollout)

    def count_passes(self, images: int) -> None:
        """Show progress through a long update, by the images that have passed through networks."""
        self._passes += images
        agent_steps = self._passes / self._passes_an_image
        self._on_progress(self.first_step + self.collector.env.steps_per_action * agent_steps)

    def spread(self, count: int) -> Numbers:
        rows = len(self.store)
        return torch.linspace(0, rows - 1, min(count, rows)).long().numpy()

    def _newest_numbers(self) -> Numbers:
        return np.arange(len(self.store)).reshape(-1, self.store.length).T
