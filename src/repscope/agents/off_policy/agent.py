"""The off-policy agent: after each step of every env, it makes the updates that are due."""

from typing import final

import torch
from torch import Tensor

from repscope.agents.collector import Collector, PolicyInput
from repscope.agents.graphs.replaying import Replayed
from repscope.agents.interface import device_of
from repscope.agents.off_policy.model import SoftActorCritic
from repscope.agents.off_policy.trainer import Trainer
from repscope.agents.replay import BufferReplay, Replay, Training
from repscope.agents.sample import Draw, Sample, Sampling
from repscope.agents.terms import TermRecord
from repscope.components.state import Stateful
from repscope.envs.actions import Box

_RECENT_EPISODES = 10


@final
class OffPolicyAgent(SoftActorCritic):
    """SAC, DrQ or SVEA. It acts at random at first, and from then on samples its policy."""

    def start_training(self, training: Training) -> Replay:
        env, settings, seed = training.env, self._settings, training.seed
        self._replay = BufferReplay(
            training,
            self._choose,
            device_of(self),
            recent_episodes=_RECENT_EPISODES,
            overlap=settings.overlap,
        )
        actions = Box((-1.0,) * env.actions.size, (1.0,) * env.actions.size)
        self.sampling = Sampling(actions, self.routes, settings.padding, seed)
        self.trainer = Trainer(self, settings, training.networks, actions, seed)
        self.update = Replayed(
            "the update", self._update, self.trainer.owners(), enabled=training.compiled
        )
        self.sample_actions = Replayed(
            "acting", self._sample_actions, [self], enabled=training.compiled
        )
        return self._replay

    def learn(self, replay: Replay) -> TermRecord:
        settings, env, record = self._settings, replay.collector.env, TermRecord()
        agent_steps = replay.step // env.steps_per_action
        first = settings.updates_after(agent_steps - env.num_envs, env.num_envs)
        for number in range(first, settings.updates_after(agent_steps, env.num_envs)):
            rows = replay.store.draw(settings.batch_size, replay.generator)
            record.add(self.update(Draw(replay.store, rows, number)))
        return record

    def training_state(self) -> dict[str, Stateful]:
        return self.trainer.parts()

    def _update(self, draw: Draw) -> dict[str, Tensor]:
        return self.trainer.update(Sample(draw, self.sampling), self._replay.generator)

    def _choose(self, collector: Collector) -> tuple[Tensor, Tensor]:
        """The actions on the environment's range, and from −1 to 1 as the buffer stores them."""
        if self._replay.buffer.count < self._settings.random_steps:
            shape = collector.env.num_envs, collector.env.actions.size
            uniform = 2 * torch.rand(shape, generator=collector.generator) - 1
            stored = uniform.to(self.log_temperature)
            return self.in_range(stored).cpu(), stored
        chosen = self.sample_actions(PolicyInput(collector.packed, collector.generator))
        return chosen["actions"].cpu(), chosen["stored"]

    @torch.no_grad()
    def _sample_actions(self, given: PolicyInput) -> dict[str, Tensor]:
        packed, _ = given.on(device_of(self))
        actions = self.policy_at(self.routes.space.unpack(packed)).sample(given.generator)
        return {"actions": self.in_range(actions), "stored": actions}
