"""The one off-policy learner: a step of every env, then the updates that are due."""

from collections.abc import Callable
from functools import partial
from typing import final

import torch
from torch import Tensor

from repscope.agents.collector import Collector, Seen
from repscope.agents.graphs.replaying import EAGER, Replay, Replayed
from repscope.agents.learner import Learner
from repscope.agents.off_policy.model import SoftActorCritic
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.agents.off_policy.trainer import Trainer
from repscope.agents.replay import ReplayBuffer
from repscope.agents.sample import Draw, Sample, Sampling
from repscope.agents.settings import NetworkSettings
from repscope.agents.terms import TermRecord
from repscope.envs.actions import Box
from repscope.envs.contract import Environment
from repscope.seeding import derive_seed
from repscope.state import Stateful

_RECENT_EPISODES = 10


@final
class OffPolicyLearner(Learner):
    """Acts at random at first. From then on it samples its policy, and makes updates."""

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
        replay: Replay = EAGER,
    ) -> None:
        super().__init__(seed)
        self.model, self._agent = model, agent
        with_states = agent.state_vector != "none"
        self.collector = Collector(
            env, derive_seed(seed, "actions"), _RECENT_EPISODES, with_states=with_states
        )
        self.buffer = ReplayBuffer(agent.buffer_size, env.spaces, model.device, env.num_envs)
        actions = Box((-1.0,) * env.actions.size, (1.0,) * env.actions.size)
        self._sampling = Sampling(actions, env.frame_channels, agent.padding, with_states, seed)
        self.trainer = Trainer(model, agent, {"actor": actor, "critic": critic}, actions, seed)
        self.update = Replayed("the update", self._update, self.trainer.owners(), replay)
        self.act = Replayed("acting", self._act, [model], replay)

    def advance(self, on_progress: Callable[[float], None] = lambda step: None) -> dict[str, float]:
        return self.advance_unread(on_progress).means()

    def advance_unread(self, on_progress: Callable[[float], None]) -> TermRecord:
        agent, buffer, env, record = self._agent, self.buffer, self.collector.env, TermRecord()
        counts = buffer.count, buffer.count + env.num_envs
        due = range(*(agent.updates_after(count, env.num_envs) for count in counts))
        chosen = self._choose(at_random=buffer.count < agent.random_steps)
        play = partial(self.collector.take_into, buffer, chosen["actions"].cpu(), chosen["stored"])
        if not (overlapped := agent.overlap and buffer.count > 0):
            play()
        for number in due:
            rows = buffer.draw(agent.batch_size, self.generator)
            record.add(self.update(Draw(buffer, rows, number)))
        if overlapped:
            play()
        self.step += env.steps_per_action * env.num_envs
        return record

    def observations(self, count: int) -> Tensor:
        return self.buffer.spread(count)

    def parts(self) -> dict[str, Stateful]:
        own: dict[str, Stateful] = {
            "model": self.model,
            "player": self.collector,
            "buffer": self.buffer,
        }
        return own | self.trainer.parts()

    def _update(self, draw: Draw) -> dict[str, Tensor]:
        return self.trainer.update(Sample(draw, self._sampling), self.generator)

    @torch.no_grad()
    def _act(self, seen: Seen) -> dict[str, Tensor]:
        model, (images, states) = self.model, seen.on(self.model.device)
        actions = model.policy(model.actor_encoder.whole(images), states).sample(seen.generator)
        return {"actions": model.in_range(actions), "stored": actions}

    def _choose(self, *, at_random: bool) -> dict[str, Tensor]:
        collector, model = self.collector, self.model
        if not at_random:
            images = torch.from_numpy(collector.observation)
            return self.act(Seen(images, collector.states(), collector.generator))
        shape = collector.env.num_envs, collector.env.actions.size
        stored = (2 * torch.rand(shape, generator=collector.generator) - 1).to(
            model.log_temperature
        )
        return {"actions": model.in_range(stored), "stored": stored}
