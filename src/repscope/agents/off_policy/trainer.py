"""One update of SAC: the critic, the actor and temperature, the targets, and then objectives."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from repscope.agents.objectives import HostAdam, Objectives
from repscope.agents.off_policy import equations
from repscope.agents.off_policy.batch import ReplayBatch
from repscope.agents.off_policy.model import SoftActorCritic
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.agents.off_policy.views import Views, draw_views
from repscope.agents.sample import Sample
from repscope.agents.settings import NetworkSettings
from repscope.agents.terms import Term, Terms, backward
from repscope.components.observations import Tensors
from repscope.components.state import Stateful
from repscope.envs.actions import Box
from repscope.networks.targets import frozen_copy, polyak_update
from repscope.networks.user_encoders import track_next_pass
from repscope.objectives.interface import Role

_TEMPERATURE_BETAS = (0.5, 0.999)


class Trainer:
    """The target critic, the three optimisers, and each network's objectives."""

    def __init__(
        self,
        model: SoftActorCritic,
        agent: OffPolicySettings,
        networks: dict[Role, NetworkSettings],
        actions: Box,
        seed: int,
    ) -> None:
        self.model, self.target, self._agent = model, frozen_copy(model.critic), agent
        self._encoders = {"actor": model.actor_encoder, "critic": model.critic.encoder}
        own = {"actor": model.actor_parameters(), "critic": list(model.critic.parameters())}
        self.objectives: dict[str, Objectives] = {}
        self.adams: dict[str, Adam] = {}
        for role, settings in networks.items():
            network, trained = (
                model.whole_networks()[role],
                {p for p in own[role] if p.requires_grad},
            )
            self.objectives[role] = objectives = Objectives(
                {role: settings.objectives},
                seed,
                {
                    role: {
                        name: each for name, each in network.named_parameters() if each in trained
                    }
                },
                network=network,
                encoder=self._encoders[role],
                latent_size=self._encoders[role].latent_size,
                actions=actions,
                discount=agent.discount,
            )
            objectives.to(model.log_temperature)
            self.adams[role] = HostAdam(own[role], objectives, settings)
        own_target = self.objectives["actor"].need_target
        self.actor_target = frozen_copy(model.actor_encoder) if own_target else None
        self.adams["temperature"] = Adam(
            [model.log_temperature], agent.temperature_learning_rate, _TEMPERATURE_BETAS, fused=True
        )

    def update(self, sample: Sample, generator: torch.Generator) -> dict[str, Tensor]:
        """All of one update. Gives the terms' values."""
        agent, model, stepped = self._agent, self.model, ["critic"]
        views = draw_views(agent, sample, generator)
        values = self._step("critic", self.critic_terms(sample, views, generator))
        if sample.every(agent.actor_interval):
            actor_terms, temperature_terms = self.actor_terms(sample, views, generator)
            values |= self._step("actor", actor_terms)
            values |= self._step("temperature", temperature_terms)
            stepped.append("actor")
        if sample.every(agent.target_interval):
            polyak_update(self.target.heads, model.critic.heads, agent.head_target_rate)
            polyak_update(self.target.encoder, model.critic.encoder, agent.encoder_target_rate)
            if self.actor_target:
                polyak_update(self.actor_target, model.actor_encoder, agent.encoder_target_rate)
        for role in stepped:
            values |= self.objectives[role].update(partial(self.batch, sample, views, role))
        return values

    def critic_terms(
        self, sample: Sample, views: Views, generator: torch.Generator, *, own_only: bool = False
    ) -> Terms:
        """The loss on every view of o, against one target; and the critic's objectives."""
        critic, batch = self.model.critic, self.batch(sample, views, "critic")
        with torch.no_grad():
            next_features = [self.target.encoder.whole(view) for view in views.next]
            targets = map(partial(self._target, sample, generator), views.next, next_features)
            target = torch.stack(list(targets)).mean(dim=0)
        track_next_pass(critic.encoder.trunk)
        features = [critic.encoder.whole(view) for view in views.current]
        losses = [
            weight * equations.critic_loss(critic.q(each, batch.actions, sample.states), target)
            for weight, each in zip(views.weights, features, strict=True)
        ]
        terms = {
            "critic_loss": Term(torch.stack(losses).sum(), 1),
            "target_value": Term(target.mean()),
        }
        batch.features = features[0]
        if not self._agent.is_plain_mlp:  # whose latents would take another pass
            batch.view_latents = torch.stack([critic.encoder.newest(each) for each in features])
            for view, latents in zip(views.current, batch.view_latents, strict=True):
                batch.remember(view, latents)
            batch.remember(views.next[0], critic.encoder.newest(next_features[0]), target=True)
            terms["feature_deviation"] = Term(batch.latents.detach().std(dim=0).mean())
        return terms if own_only else terms | self._of_objectives("critic", batch)

    def actor_terms(
        self, sample: Sample, views: Views, generator: torch.Generator, *, own_only: bool = False
    ) -> tuple[Terms, Terms]:
        """The actor's loss with its objectives, and the temperature's, on the stepped critic."""
        model, view, batch = self.model, views.current[0], self.batch(sample, views, "actor")
        actor, critic = model.actor_encoder, model.critic.encoder
        with torch.no_grad():
            seen = critic.trunk_output(view)
            critics_features = critic.project(seen)
        if actor.trunk is not critic.trunk:
            track_next_pass(actor.trunk)
            seen = actor.trunk_output(view)
        batch.features = features = critics_features if actor is critic else actor.project(seen)
        batch.remember(view, actor.newest(features))
        actions, log_probability = model.policy(features, sample.states).reparameterised(generator)
        q = model.critic.q(critics_features, actions, sample.states)
        temperature = model.log_temperature.exp()
        tuning = equations.temperature_loss(log_probability, temperature, actions.shape[1])
        return {
            "actor_loss": Term(equations.actor_loss(q, log_probability, temperature), 1),
            "entropy": Term(-log_probability.detach().mean()),
            **({} if own_only else self._of_objectives("actor", batch)),
        }, {"temperature_loss": Term(tuning, 1), "temperature": Term(temperature.detach())}

    def owners(self) -> list[nn.Module | Optimizer]:
        """All that an update may change."""
        objectives = (each for own in self.objectives.values() for each in own.attached.values())
        return [self.model, *self.adams.values(), *objectives]

    def parts(self) -> dict[str, Stateful]:
        """All that has a state, but for the model."""
        adams = {f"{name} adam": adam for name, adam in self.adams.items()}
        objectives = {f"{name} objectives": each for name, each in self.objectives.items()}
        actors = {"actor target": self.actor_target} if self.actor_target else {}
        return {"target": self.target, **actors, **adams, **objectives}

    def _of_objectives(self, role: str, batch: ReplayBatch) -> Terms:
        return self.objectives[role].terms(batch) | self.objectives[role].penalties(batch)

    def _target(
        self, sample: Sample, generator: torch.Generator, view: Tensors, features: Tensor
    ) -> Tensor:
        """y for one view of o′, with a′ from the live actor. `features` are the target's."""
        model, states = self.model, sample.next_states
        policy = model.policy(model.actor_encoder.whole(view), states)
        actions, log_probability = policy.reparameterised(generator)
        return equations.soft_target(
            sample["rewards"],
            sample["terminated"],
            self.target.q(features, actions, states),
            log_probability,
            model.log_temperature.exp(),
            self._agent.discount,
        )

    def _step(self, name: str, terms: Terms) -> dict[str, Tensor]:
        """One optimiser's step. No gradient is computed for what it does not train."""
        adam = self.adams[name]
        trained: list[nn.Parameter] = adam.param_groups[0]["params"]
        adam.zero_grad()
        values = backward(terms, inputs=[each for each in trained if each.requires_grad])
        adam.step()
        if name in self.objectives:
            self.objectives[name].after_step()
        return values

    def batch(self, sample: Sample, views: Views, role: str) -> ReplayBatch:
        target = (self.actor_target if role == "actor" else None) or self.target.encoder
        return ReplayBatch(sample, views, self.model, self._encoders[role], target)
