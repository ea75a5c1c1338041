"""Playing for a user's agent, and letting it learn."""

from collections.abc import Callable
from typing import final

import torch
from torch import Tensor

from repscope import user_code
from repscope.agents.collector import Collector
from repscope.agents.holdings import Optimisers, checked_terms
from repscope.agents.learner import Learner
from repscope.agents.own.interface import Replay
from repscope.agents.own.model import OwnModel
from repscope.agents.own.settings import OwnSettings
from repscope.agents.replay import ReplayBuffer
from repscope.agents.terms import TermRecord
from repscope.envs.contract import Environment
from repscope.networks.user_encoders import track_next_pass
from repscope.seeding import derive_seed
from repscope.state import Stateful

_RECENT_EPISODES = 100


@final
class OwnLearner(Learner):
    """A rollout into the buffer, then one call of `learn`."""

    model: OwnModel

    def __init__(
        self, env: Environment, model: OwnModel, *, agent: OwnSettings, seed: int, **unused: object
    ) -> None:
        super().__init__(seed)
        self.model, self._settings = model, agent
        self.collector = Collector(env, derive_seed(seed, "actions"), _RECENT_EPISODES)
        capacity = agent.capacity(env.num_envs)
        self._buffer = ReplayBuffer(capacity, env.spaces, model.device, env.num_envs)
        self._optimisers = Optimisers(model.agent, agent.reference)

    def advance(self, on_progress: Callable[[float], None] = lambda step: None) -> dict[str, float]:
        collector, settings, record = self.collector, self._settings, TermRecord()
        for _ in range(settings.rollout_length):
            images = torch.tensor(collector.observation)  # a copy, which the agent may write to
            actions = self.model.act(images, collector.generator, evaluating=False)
            collector.take_into(self._buffer, actions, actions, with_ended=True)
            self.step += collector.env.num_envs * collector.env.steps_per_action
        track_next_pass(self.model)
        replay = Replay(self._buffer, settings.rollout_length, self.step, self.generator)
        with user_code.blamed(settings.reference, "learn"):
            terms = self.model.agent.learn(replay) or {}
        checked = checked_terms(terms, f"learn of {settings.reference}")
        record.add({name: value.detach().to(self.model.device) for name, value in checked.items()})
        return record.means()

    def observations(self, count: int) -> Tensor:
        return self._buffer.spread(count)

    def parts(self) -> dict[str, Stateful]:
        return {
            "model": self.model,
            "player": self.collector,
            "buffer": self._buffer,
            "optimisers": self._optimisers,
        }
