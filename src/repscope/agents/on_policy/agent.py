"""The on-policy agent. PPG is PPO with an auxiliary phase, and DCPG delays PPG's value."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import final

import torch
from torch import Tensor

from repscope.agents.blocks import storage_device
from repscope.agents.graphs.replaying import Replayed
from repscope.agents.interface import device_of
from repscope.agents.objectives import Objectives
from repscope.agents.on_policy.auxiliary import auxiliary_phase
from repscope.agents.on_policy.buffer import AuxiliaryBuffer
from repscope.agents.on_policy.collector import RolloutCollector, RolloutReplay, choose
from repscope.agents.on_policy.equations import explained_variance, gae
from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.losses import auxiliary_phase_terms, policy_phase_terms
from repscope.agents.on_policy.model import ActorCritic, Network
from repscope.agents.on_policy.passes import Passes, memory_column
from repscope.agents.on_policy.trainer import Trainer
from repscope.agents.replay import Replay, Training
from repscope.agents.sample import Draw, Sample, Sampling
from repscope.agents.terms import TermRecord, standardise, weighted_sum
from repscope.agents.treating import BATCH_ROWS, Patient
from repscope.components.seeding import derive_seed
from repscope.components.state import Stateful
from repscope.networks.devices import to_device
from repscope.networks.targets import frozen_copy
from repscope.objectives.interface import Batch

_PASSES_AN_EPOCH = 3  # a backward pass takes as long as two forward ones


@dataclass
class _PhasicState:
    """What PPG and DCPG keep while they train. It stays out of the agent's own weights."""

    buffer: AuxiliaryBuffer | None = None
    frozen: Network | None = None
    """DCPG's copy of the acting network, to which the value is held between phases."""


@final
class OnPolicyAgent(ActorCritic):
    """Trains each network on the newest rollout, and now and then on a buffer of earlier ones."""

    def start_training(self, training: Training) -> Replay:
        settings, env, device = self._settings, training.env, device_of(self)
        self._passes = Passes(self.routes, training.chunk_size)
        collector = RolloutCollector(env, settings, derive_seed(training.seed, "actions"))
        self._collector = collector
        for name, network in self.networks.items():
            if network.memory:
                collector.memories[name] = torch.zeros_like(network.memory.initial).repeat(
                    env.num_envs, 1
                )
        self.trainers = {
            name: self._trainer(network, training) for name, network in self.networks.items()
        }
        self._phasic = _PhasicState()
        if settings.algorithm == "dcpg":
            self._phasic.frozen = frozen_copy(self.acting)
        if settings.has_auxiliary_phase:
            size = settings.buffer_rows(env.num_envs) * env.observation_space.row_bytes
            self._phasic.buffer = AuxiliaryBuffer(
                settings.auxiliary_rollouts, settings.auxiliary_period, storage_device(size, device)
            )
        self._policy_loss = partial(policy_phase_terms, settings)
        self._auxiliary_loss = partial(auxiliary_phase_terms, settings)
        acting = partial(choose, self.acting, self.routes, training.chunk_size)
        self.sample_actions = Replayed("acting", acting, [self], enabled=training.compiled)
        epochs = sum(trainer.settings.epochs for trainer in self.trainers.values())
        passes = 1 + _PASSES_AN_EPOCH * epochs
        return RolloutReplay(collector, self.sample_actions, device, training.seed, passes)

    def learn(self, replay: Replay) -> TermRecord:
        assert isinstance(replay, RolloutReplay)
        replay.store = rollout = self.with_targets(replay.store)
        record = TermRecord()
        anneal_steps, with_objectives = self._settings.anneal_steps, not self._phasic.buffer
        for trainer in self.trainers.values():
            if anneal_steps:
                trainer.anneal(1 - replay.first_step / anneal_steps)
            for own, rows in self._minibatches(trainer, rollout, replay.generator):
                terms = trainer.step(self._policy_loss, own, rows, with_objectives=with_objectives)
                record.add(terms)
                replay.count_passes(_PASSES_AN_EPOCH * len(rows))
        explained = explained_variance(rollout["advantages"], rollout["returns"])
        record.add({"explained_variance": explained})
        record.means()  # so that a divergence is named before an auxiliary phase hides its cause
        self._after_policy_phase(rollout, record, replay.generator)
        return record

    def own_loss(self, name: str, sample: Sample) -> Tensor:
        return weighted_sum(self._policy_loss(self.trainers[name].batch(sample.draw)))

    def patients(self, replay: Replay) -> list[Patient]:
        settings, env = self._settings, replay.collector.env
        steps_a_rollout = env.num_envs * env.steps_per_action * settings.rollout_length

        def updates_at(trainer: Trainer, step: int) -> int:
            return step // steps_a_rollout * trainer.settings.epochs * settings.minibatches

        def batch(trainer: Trainer) -> Batch:
            return trainer.batch(Draw(replay.store, replay.spread(BATCH_ROWS), 0))

        return [
            Patient(
                name, each.objectives, each.adam, partial(updates_at, each), partial(batch, each)
            )
            for name, each in self.trainers.items()
        ]

    def training_state(self) -> dict[str, Stateful]:
        phasic = {name: part for name, part in vars(self._phasic).items() if part}
        return {**self.trainers, **phasic}

    @torch.no_grad()
    def with_targets(self, rollout: Experience) -> Experience:
        """A rollout with its advantages, each value head's target, and any recurrent states."""
        acting, valuing, frozen = self.acting, self.valuing, self._phasic.frozen
        values = {}
        for name, network in self.networks.items():
            acted = network is acting
            features = (
                rollout["features"] if acted else self._passes.encode(network, rollout.observations)
            )
            after = None
            if network.memory:
                rollout, after = self._remembered(network, rollout, features)
            if network is valuing or frozen:
                values[name] = self._passes.values(network, rollout, features, after)
        advantages, returns = self._advantages_and_returns(values[valuing.name], rollout)
        columns = {"advantages": advantages, "returns": returns}
        if frozen:
            features = self._passes.head_inputs(frozen, rollout, self._settings.sequence)
            states = self._passes.states(rollout.observations)
            columns["frozen_values"] = frozen.value(features, states)
        if self._phasic.buffer and acting is not valuing:
            columns["actor_returns"] = returns
            if frozen:
                _, own_returns = self._advantages_and_returns(values[acting.name], rollout)
                columns["actor_returns"] = own_returns
        policy = acting.distribution(rollout["policy"])
        columns["log_probabilities"] = policy.log_probability(rollout["actions"])
        return rollout.with_columns(standardised_advantages=standardise(advantages), **columns)

    def _remembered(
        self, network: Network, rollout: Experience, features: Tensor
    ) -> tuple[Experience, Tensor]:
        """The rollout with a network's state before each step; and its state after each."""
        assert network.memory
        start = self._collector.memories[network.name].to(features)
        after = network.memory.unroll(features, start, rollout["first"])
        by_env = torch.unflatten(after, 0, (len(start), -1))
        self._collector.memories[network.name] = by_env[:, -1].clone()
        before = torch.cat([start[:, None], by_env[:, :-1]], dim=1).flatten(0, 1)
        before = before.masked_fill(rollout["first"][:, None], 0)
        return rollout.with_columns(**{memory_column(network): before}), after

    def _trainer(self, network: Network, training: Training) -> Trainer:
        """A shared network takes both roles' objectives, and the actor's optimiser settings."""
        env, settings = training.env, self._settings
        own = {
            role: each
            for role, each in training.networks.items()
            if network.name in (role, "shared")
        }
        objectives = Objectives(
            {role: each.objectives for role, each in own.items()},
            training.seed,
            {role: network.trained_by(role) for role in own},
            network=network,
            encoder=network.encoder,
            latent_size=network.encoder.latent_size,
            actions=env.actions,
            discount=settings.discount,
        )
        objectives.to(next(network.parameters()))
        sides = [side for each in env.observation_space.images.values() for side in each.shape[1:]]
        padding = settings.view_padding or max(1, round(min(sides, default=0) / 21))
        own_seed = derive_seed(training.seed, network.name)
        return Trainer(
            network,
            objectives,
            own.get("actor") or own["critic"],
            Sampling(env.actions, self.routes, padding, own_seed),
            sequence=settings.sequence,
            target_rate=settings.target_rate,
            chunk_size=training.chunk_size,
            compiled=training.compiled,
        )

    def _advantages_and_returns(
        self, all_values: Tensor, rollout: Experience
    ) -> tuple[Tensor, Tensor]:
        """A and R = A + V, from one network's values of the rows and the last observations."""
        values, by_env = all_values[: len(rollout)], (-1, rollout.length)
        advantages = gae(
            rewards=rollout["rewards"].view(by_env),
            values=values.view(by_env),
            next_values=all_values[rollout.successors].view(by_env),
            terminated=rollout["terminated"].view(by_env),
            ended=rollout["ended"].view(by_env),
            discount=self._settings.discount,
            gae_lambda=self._settings.gae_lambda,
        ).flatten()
        return advantages, advantages + values

    def _minibatches(
        self, trainer: Trainer, rollout: Experience, generator: torch.Generator
    ) -> Iterator[tuple[Experience, Tensor]]:
        """The rows for all of a network's epochs. A critic, or one with memory, takes sequences."""
        settings, network = self._settings, trainer.network
        together = settings.sequence if network.name == "critic" or network.memory else 1
        pieces = torch.arange(len(rollout)).view(-1, together)
        for _ in range(trainer.settings.epochs):
            shuffled = pieces[torch.randperm(len(pieces), generator=generator)]
            minibatches = shuffled.view(settings.minibatches, -1)
            if settings.standardise_advantages == "minibatch":
                rollout = _standardised_within(rollout, minibatches)
            yield from ((rollout, rows) for rows in minibatches)

    def _after_policy_phase(
        self, rollout: Experience, record: TermRecord, generator: torch.Generator
    ) -> None:
        """Keep the rollout, run the auxiliary phase if it is due, and renew the frozen copy."""
        buffer, frozen = self._phasic.buffer, self._phasic.frozen
        if not buffer:
            return
        buffer.add(rollout)
        phase_is_due = buffer.phase_is_due
        if phase_is_due:
            for terms in auxiliary_phase(
                buffer.rollouts(),
                self.acting,
                list(self.trainers.values()),
                self._auxiliary_loss,
                self._settings,
                generator,
                self._passes,
            ):
                record.add(terms)
            buffer.end_phase()
        if frozen and (phase_is_due or self._settings.delay_refresh == "rollout"):
            frozen.load_state_dict(self.acting.state_dict())


def _standardised_within(rollout: Experience, minibatches: Tensor) -> Experience:
    """With the advantages standardised in each minibatch, whose row numbers these are."""
    advantages = rollout["advantages"]
    rows = to_device(minibatches, advantages.device)
    standardised = torch.empty_like(advantages)
    standardised[rows] = standardise(advantages[rows], dim=1)
    return rollout.with_columns(standardised_advantages=standardised)
