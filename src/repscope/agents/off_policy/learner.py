"""The one off-policy learner: a step in the environment, then an update."""

from collections.abc import Callable
from typing import final

import numpy as np
import torch
from torch import Tensor

from repscope.agents.collector import Collector
from repscope.agents.learner import Learner
from repscope.agents.off_policy.batch import Sample
from repscope.agents.off_policy.model import SoftActorCritic
from repscope.agents.off_policy.replay import ReplayBuffer
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.agents.off_policy.trainer import Trainer
from repscope.agents.settings import NetworkSettings
from repscope.agents.terms import TermRecord
from repscope.envs.contract import Environment
from repscope.seeding import derive_seed
from repscope.state import Stateful

_RECENT_EPISODES = 10


@final
class OffPolicyLearner(Learner):
    """Acts at random at first. From then on it samples its policy, and updates once a step."""

    model: SoftActorCritic

    def __init__(
        self,
        env: Environment,
        model: SoftActorCritic,
        *,
        agent: OffPolicySettings,
        actor: NetworkSettings,
        critic: NetworkSettings,
        seed: int,
        chunk_size: int = 0,  # unused, as its minibatches are small
    ) -> None:
        super().__init__(seed)
        self.model, self._agent = model, agent
        self.collector = Collector(env, derive_seed(seed, "actions"), _RECENT_EPISODES)
        self.buffer = ReplayBuffer(agent.buffer_size, env.spaces, model.device)
        self.trainer = Trainer(
            model, agent, {"actor": actor, "critic": critic}, env.actions.size, seed
        )

    def advance(self, on_progress: Callable[[float], None] = lambda step: None) -> dict[str, float]:
        number = self.buffer.count - self._agent.random_steps
        self._play(at_random=number < 0)
        self.step += self.collector.env.steps_per_action
        if number < 0:
            return {}
        record, sample = TermRecord(), Sample(self.buffer, self._agent, number, self.generator)
        record.add(self.trainer.update(sample, self.generator))
        return record.means()

    def observations(self, count: int) -> Tensor:
        oldest, stop = self.buffer.oldest, self.buffer.count
        return self.buffer.observations(
            np.linspace(oldest, stop - 1, min(count, stop - oldest), dtype=int)
        )

    def parts(self) -> dict[str, Stateful]:
        own: dict[str, Stateful] = {
            "model": self.model,
            "player": self.collector,
            "buffer": self.buffer,
        }
        return own | self.trainer.parts()

    @torch.no_grad()
    def _play(self, *, at_random: bool) -> None:
        collector, model = self.collector, self.model
        o, first = torch.from_numpy(collector.observation), bool(collector.episodes.at_start[0])
        if at_random:
            draws = torch.rand(1, collector.env.actions.size, generator=collector.generator)
            action = (2 * draws - 1).to(model.log_temperature)
        else:
            action, _ = model.policy(model.actor_encoder.whole(o)).sample(collector.generator)
        step = collector.take(model.in_range(action))
        reward, terminated = float(step.reward[0]), bool(step.terminated[0])
        o_next = torch.from_numpy(step.last_observation[0])
        self.buffer.add(o[0], action[0], reward, terminated, o_next, first=first)
