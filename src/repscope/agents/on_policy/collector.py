"""Playing the policy for one rollout after another."""

import math
from collections.abc import Callable
from typing import Any, final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.agents.collector import Collector, PolicyInput
from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.model import Network
from repscope.agents.on_policy.reward_scaling import RewardScaler
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.agents.replay import OnProgress, Replay
from repscope.agents.routes import Routes
from repscope.agents.sample import Numbers
from repscope.components.observations import Observations, rows_at
from repscope.components.state import State
from repscope.envs.contract import Environment
from repscope.networks.chunks import in_chunks
from repscope.networks.devices import to_device

_RECENT_EPISODES = 100
_STEPS_PER_PROGRESS_UPDATE = 128


@torch.no_grad()
def choose(
    network: Network, routes: Routes, chunk_size: int, given: PolicyInput
) -> dict[str, Tensor]:
    """Each env's action, with what the update needs to know of that choice."""
    packed, memory = given.on(network.device)
    observations = routes.space.unpack(packed)
    features = in_chunks(network.features, routes.for_encoders(observations), chunk_size)
    row = {"features": features}
    if network.memory and memory is not None:
        row["memory"] = network.memory.advance(features, memory)
        features = row["memory"][:, : network.memory.latent_size]
    row["policy"] = network.policy_outputs(features, routes.states(observations, "actor"))
    row["actions"] = network.distribution(row["policy"]).sample(given.generator)
    return row


class RolloutCollector(Collector):
    """Plays rollouts of a fixed length, and scales their rewards."""

    def __init__(self, env: Environment, settings: OnPolicySettings, seed: int) -> None:
        super().__init__(env, seed, _RECENT_EPISODES)
        self.settings = settings
        self._scaler = RewardScaler(env.num_envs, settings.discount, settings.reward_clip)
        self._previous: dict[str, Tensor] = {}
        """The last step's `observation` and `actions`."""
        self.memories: dict[str, Tensor] = {}
        """Each recurrent network's hidden state in each env, before the next rollout.

        The first entry is the policy's. The agent sets them after each rollout.
        """

    @torch.no_grad()
    def collect(
        self,
        act: Callable[[PolicyInput], dict[str, Tensor]],
        device: torch.device,
        on_rows: Callable[[int], None],
    ) -> Experience:
        """The next rollout, with rewards scaled. `on_rows` is told how many are played."""
        num_envs, length = self.env.num_envs, self.settings.rollout_length
        space, packed = self.env.observation_space, self.packed
        observations = packed.new_empty((num_envs, length, *packed.shape[1:]), device=device)
        memory = next((each.to(device) for each in self.memories.values()), None)
        choices, outcomes, last_observations = [], [], []
        for time, slot in enumerate(observations.unbind(1)):
            slot.copy_(to_device(self.packed, device))
            first = self.episodes.at_start
            if memory is not None and first.any():
                memory = memory.masked_fill(to_device(torch.from_numpy(first), device)[:, None], 0)
            choice = act(PolicyInput(slot, self.generator, memory))
            memory = choice.pop("memory", None)
            step = self.take(choice["actions"])
            # No row follows these steps in their episode, so their next observation is kept apart.
            stops = step.ended if time < length - 1 else np.ones(num_envs, bool)
            if stops.any():
                last_observations.append(space.pack(rows_at(step.last_observation, stops)))
            lost = step.terminated if step.life_lost is None else step.life_lost
            choices.append(choice)
            outcomes.append((first, stops, step.reward, step.terminated, step.truncated, lost))
            if time % max(1, _STEPS_PER_PROGRESS_UPDATE // num_envs) == 0:
                on_rows(time * num_envs)

        firsts, all_stops, *outcome = map(np.array, zip(*outcomes, strict=True))
        by_time = {"first": firsts} | self._outcomes(*outcome)
        columns = {name: torch.stack([each[name] for each in choices], 1) for name in choices[0]}
        columns |= {name: torch.from_numpy(each.T) for name, each in by_time.items()}
        columns["previous_actions"] = columns["actions"].roll(1, dims=1)
        previous = self._previous
        columns["previous_actions"][:, 0] = previous.get("actions", 0)
        self._previous = {"observation": observations[:, -1].clone(), "actions": choice["actions"]}
        # The last observations were kept in the order of time, and the rows are by env.
        by_env = np.argsort(all_stops.nonzero()[1], kind="stable")
        return Experience(
            length,
            observations.flatten(0, 1),
            torch.from_numpy(all_stops.T).flatten(),
            torch.cat(last_observations)[by_env],
            {name: column.flatten(0, 1) for name, column in columns.items()},
            previous.get("observation", observations[:, 0].clone()),
        ).to(device)

    def _outcomes(
        self,
        rewards: NDArray[np.float32],
        terminated: NDArray[np.bool_],
        truncated: NDArray[np.bool_],
        life_lost: NDArray[np.bool_],
    ) -> dict[str, NDArray[Any]]:
        """The rewards and the ends as the agent learns from them. Each is [steps, envs]."""
        settings = self.settings
        if settings.sign_rewards:
            rewards = np.sign(rewards)
        if settings.episodic_life:
            terminated = terminated | life_lost
        ended = terminated | truncated
        if settings.scale_rewards:
            rewards = self._scaler(rewards, ended)
        return {"rewards": rewards, "terminated": terminated, "ended": ended}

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
        passes_per_image: int,
    ) -> None:
        super().__init__(collector, seed)
        self._act, self._device, self._passes_per_image = act, device, passes_per_image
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
        self._rollout = self.collector.collect(self._act, self._device, self._show)
        self._passes = len(self._rollout)
        self.step += self.collector.env.steps_per_action * len(self._rollout)

    def count_passes(self, images: int) -> None:
        """Show progress through a long update, by the images that have passed through networks."""
        self._passes += images
        self._show(self._passes)

    def _show(self, passes: int) -> None:
        agent_steps = passes / self._passes_per_image
        self._on_progress(self.first_step + self.collector.env.steps_per_action * agent_steps)

    def spread(self, count: int) -> Numbers:
        """The indices of `count` evenly spaced rows. With memory, those of whole sequences."""
        rows, sequence = len(self.store), self.collector.settings.sequence
        if self.collector.memories:
            sequences = np.arange(rows).reshape(-1, sequence)
            chosen = np.linspace(0, len(sequences) - 1, math.ceil(min(count, rows) / sequence))
            return np.ravel(sequences[chosen.astype(int)])
        return torch.linspace(0, rows - 1, min(count, rows)).long().numpy()

    def _newest_numbers(self) -> Numbers:
        return np.arange(len(self.store)).reshape(-1, self.store.length).T
