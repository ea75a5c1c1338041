"""The one on-policy learner. PPG is PPO with an auxiliary phase, and DCPG delays PPG's value."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from repscope.agents.blocks import storage_device
from repscope.agents.graphs.replaying import EAGER, Replay, Replayed
from repscope.agents.learner import Learner
from repscope.agents.objectives import Objectives
from repscope.agents.on_policy.auxiliary import auxiliary_phase
from repscope.agents.on_policy.buffer import AuxiliaryBuffer
from repscope.agents.on_policy.collector import RolloutCollector, choose
from repscope.agents.on_policy.equations import explained_variance, gae
from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.losses import auxiliary_phase_terms, policy_phase_terms
from repscope.agents.on_policy.model import ActorCritic, Network
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.agents.on_policy.trainer import Trainer
from repscope.agents.sample import Sampling
from repscope.agents.settings import NetworkSettings
from repscope.agents.terms import TermRecord, standardise
from repscope.envs.contract import Environment
from repscope.networks.chunks import in_chunks
from repscope.networks.targets import frozen_copy
from repscope.objectives.interface import Role
from repscope.seeding import derive_seed
from repscope.state import Stateful


class OnPolicyLearner(Learner):
    """Plays a rollout, trains each network on it, and now and then on the buffer."""

    model: ActorCritic
    collector: RolloutCollector

    def __init__(
        self,
        env: Environment,
        model: ActorCritic,
        *,
        agent: OnPolicySettings,
        actor: NetworkSettings,
        critic: NetworkSettings,
        seed: int,
        chunk_size: int,
        replay: Replay = EAGER,
    ) -> None:
        super().__init__(seed)
        self.model = model
        self.collector = RolloutCollector(env, agent, derive_seed(seed, "actions"))
        self._agent, self._chunk_size, self._replay = agent, chunk_size, replay
        self._policy_loss = partial(policy_phase_terms, agent)
        self._auxiliary_loss = partial(auxiliary_phase_terms, agent)
        self.act = Replayed("acting", partial(choose, model.acting, chunk_size), [model], replay)
        self.trainers = {
            name: self._trainer(network, {"actor": actor, "critic": critic}, seed)
            for name, network in model.networks.items()
        }
        self._frozen = frozen_copy(model.acting) if agent.algorithm == "dcpg" else None
        self._buffer = None
        if agent.has_auxiliary_phase:
            size = agent.buffer_rows(env.num_envs) * math.prod(env.observation_shape)
            device = storage_device(size, model.device)
            self._buffer = AuxiliaryBuffer(agent.auxiliary_rollouts, agent.auxiliary_period, device)

    def advance(self, on_progress: Callable[[float], None] = lambda step: None) -> dict[str, float]:
        self._newest = torch.empty(0)  # so that two rollouts are not held at once
        agent, env, position = self._agent, self.collector.env, float(self.step)
        passes = 1 + 3 * sum(trainer.settings.epochs for trainer in self.trainers.values())

        def tick(images: int) -> None:  # a backward pass counts as two forward ones
            nonlocal position
            position += env.steps_per_action * images / passes
            on_progress(position)

        rollout = self.with_targets(self.collector.collect(self.act, self.model.device, tick))
        self._newest = rollout.observations
        loss, record = self._policy_loss, TermRecord()
        for trainer in self.trainers.values():
            if agent.anneal_steps:
                trainer.anneal(1 - self.step / agent.anneal_steps)
            for rows in self._minibatches(trainer, rollout):
                record.add(trainer.step(loss, rollout, rows, with_objectives=not self._buffer))
                tick(3 * len(rows))
        record.add(
            {"explained_variance": explained_variance(rollout["advantages"], rollout["returns"])}
        )
        metrics = record.means() | self._after_policy_phase(rollout)
        self.step += env.steps_per_action * len(rollout)
        return metrics

    @torch.no_grad()
    def with_targets(self, rollout: Experience) -> Experience:
        """A rollout with its advantages, and each value head's target."""
        acting, valuing = self.model.acting, self.model.valuing
        advantages, returns = self._advantages_and_returns(valuing, rollout)
        columns = {"advantages": advantages, "returns": returns}
        if self._frozen:
            features = in_chunks(self._frozen.features, rollout.observations, self._chunk_size)
            columns["frozen_values"] = self._frozen.value(features, rollout.states)
        if self._buffer and acting is not valuing:
            own = self._advantages_and_returns(acting, rollout)[1] if self._frozen else returns
            columns["actor_returns"] = own
        return rollout.with_columns(standardised_advantages=standardise(advantages), **columns)

    def observations(self, count: int) -> Tensor:
        rows = len(self._newest)
        return self._newest[torch.linspace(0, rows - 1, min(count, rows)).long()]

    def parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful] = {
            "model": self.model,
            "player": self.collector,
            **self.trainers,
        }
        return parts | {k: v for k, v in [("frozen", self._frozen), ("buffer", self._buffer)] if v}

    def _trainer(
        self, network: Network, settings: dict[Role, NetworkSettings], seed: int
    ) -> Trainer:
        """A shared network takes both roles' objectives, and the actor's optimiser settings."""
        own = {role: each for role, each in settings.items() if network.name in (role, "shared")}
        objectives = Objectives(
            {role: each.objectives for role, each in own.items()},
            seed,
            encoder=network.encoder,
            latent_size=network.encoder.latent_size,
            actions=self.collector.env.actions,
            discount=self._agent.discount,
        )
        objectives.to(next(network.parameters()))
        env, agent = self.collector.env, self._agent
        padding = agent.view_padding or max(1, round(min(env.observation_shape[1:]) / 21))
        own_seed = derive_seed(seed, network.name)
        return Trainer(
            network,
            objectives,
            own.get("actor") or own["critic"],
            Sampling(env.actions, env.frame_channels, padding, env.records_states, own_seed),
            target_rate=agent.target_rate,
            chunk_size=self._chunk_size,
            replay=self._replay,
        )

    def _advantages_and_returns(
        self, network: Network, rollout: Experience
    ) -> tuple[Tensor, Tensor]:
        """A and R = A + V, from one network's value head."""
        encode = partial(in_chunks, network.features, chunk_size=self._chunk_size)
        acted, states = network is self.model.acting, rollout.states
        features = rollout["features"] if acted else encode(rollout.observations)
        if states is not None:
            states = torch.cat([states, rollout["next_states"][rollout.stops]])
        all_values = network.value(torch.cat([features, encode(rollout.last_observations)]), states)
        values, by_env = all_values[: len(rollout)], (-1, rollout.length)
        advantages = gae(
            rewards=rollout["rewards"].view(by_env),
            values=values.view(by_env),
            next_values=all_values[rollout.successors].view(by_env),
            terminated=rollout["terminated"].view(by_env),
            ended=rollout["ended"].view(by_env),
            discount=self._agent.discount,
            gae_lambda=self._agent.gae_lambda,
        ).flatten()
        return advantages, advantages + values

    def _minibatches(self, trainer: Trainer, rollout: Experience) -> Iterator[Tensor]:
        """Row numbers for all of a network's epochs. A critic takes envs' rollouts whole."""
        whole = trainer.network.name == "critic"
        pieces = torch.arange(len(rollout)).view(-1, rollout.length if whole else 1)
        for _ in range(trainer.settings.epochs):
            shuffled = pieces[torch.randperm(len(pieces), generator=self.generator)]
            yield from shuffled.view(self._agent.minibatches, -1)

    def _after_policy_phase(self, rollout: Experience) -> dict[str, float]:
        """Keep the rollout, run the auxiliary phase if it is due, and renew the frozen copy."""
        if not (buffer := self._buffer):
            return {}
        buffer.add(rollout)
        metrics = {}
        if due := buffer.phase_is_due:
            trainers = list(self.trainers.values())
            metrics = auxiliary_phase(
                buffer.rollouts(),
                self.model,
                trainers,
                self._auxiliary_loss,
                self._agent,
                self.generator,
                self._chunk_size,
            )
            buffer.end_phase()
        if self._frozen and (due or self._agent.delay_refresh == "rollout"):
            self._frozen.load_state_dict(self.model.acting.state_dict())
        return metrics
