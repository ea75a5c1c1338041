"""The off-policy agent: after each step of every env, it makes the updates that are due."""

import math
from functools import partial
from typing import final

import torch
from torch import Tensor

from repscope.agents.collector import Collector, PolicyInput
from repscope.agents.graphs.replaying import Replayed
from repscope.agents.interface import device_of
from repscope.agents.off_policy.model import SoftActorCritic
from repscope.agents.off_policy.trainer import Trainer
from repscope.agents.off_policy.views import Views, draw_views
from repscope.agents.replay import BufferReplay, Replay, Training
from repscope.agents.sample import Draw, Sample, Sampling
from repscope.agents.terms import TermRecord, weighted_sum
from repscope.agents.treating import BATCH_ROWS, Patient
from repscope.components.state import Stateful
from repscope.envs.actions import Box
from repscope.objectives.interface import Batch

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

    def own_loss(self, name: str, sample: Sample) -> Tensor:
        sample, generator = Sample(sample.draw, self.sampling), torch.Generator().manual_seed(0)
        given = sample, draw_views(self._settings, sample, generator), generator
        if name == "critic":
            return weighted_sum(self.trainer.critic_terms(*given, own_only=True))
        return weighted_sum(self.trainer.actor_terms(*given, own_only=True)[0])

    def patients(self, replay: Replay) -> list[Patient]:
        settings, env, trainer = self._settings, replay.collector.env, self.trainer

        def updates_at(role: str, step: int) -> int:
            updates = settings.updates_after(step // env.steps_per_action, env.num_envs)
            return math.ceil(updates / settings.actor_interval) if role == "actor" else updates

        def batch(role: str) -> Batch:
            rows = replay.spread(min(BATCH_ROWS, 2 * settings.batch_size))
            sample = Sample(Draw(replay.store, rows, 0), self.sampling)
            return trainer.batch(
                sample, Views([sample.observations], [1.0], [sample.next_observations]), role
            )

        return [
            Patient(
                role, each, trainer.adams[role], partial(updates_at, role), partial(batch, role)
            )
            for role, each in trainer.objectives.items()
        ]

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
