"""One update of SAC: the critic, the actor and temperature, the targets, and then objectives."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import Adam

from repscope.agents.objectives import HostAdam, Objectives
from repscope.agents.off_policy import equations
from repscope.agents.off_policy.batch import ReplayBatch, Sample
from repscope.agents.off_policy.model import SoftActorCritic
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.agents.settings import NetworkSettings
from repscope.agents.terms import Term, Terms, backward
from repscope.envs.actions import Box
from repscope.networks.targets import frozen_copy, polyak_update
from repscope.objectives.interface import Role
from repscope.state import Stateful

_TEMPERATURE_BETAS = (0.5, 0.999)


class Trainer:
    """The target critic, the three optimisers, and each network's objectives."""

    def __init__(
        self,
        model: SoftActorCritic,
        agent: OffPolicySettings,
        networks: dict[Role, NetworkSettings],
        action_size: int,
        seed: int,
    ) -> None:
        self.model, self.target, self._agent = model, frozen_copy(model.critic), agent
        self._encoders = {"actor": model.actor_encoder, "critic": model.critic.encoder}
        own = {"actor": model.actor_parameters(), "critic": list(model.critic.parameters())}
        self.objectives: dict[str, Objectives] = {}
        self.adams: dict[str, Adam] = {}
        for role, settings in networks.items():
            self.objectives[role] = objectives = Objectives(
                {role: settings.objectives},
                seed,
                encoder=self._encoders[role],
                latent_size=agent.latent_size,
                actions=Box((-1.0,) * action_size, (1.0,) * action_size),
                discount=agent.discount,
            )
            objectives.to(model.log_temperature)
            self.adams[role] = HostAdam(own[role], objectives, settings)
        self.adams["temperature"] = Adam(
            [model.log_temperature], agent.temperature_learning_rate, _TEMPERATURE_BETAS, fused=True
        )

    def update(self, sample: Sample, generator: torch.Generator) -> dict[str, Tensor]:
        """All of one update. Gives the terms' values."""
        agent, critic, stepped = self._agent, self.model.critic, ["critic"]
        values = self._step("critic", self.critic_terms(sample, generator))
        if sample.number % agent.actor_interval == 0:
            actor_terms, temperature_terms = self.actor_terms(sample, generator)
            values |= self._step("actor", actor_terms) | self._step(
                "temperature", temperature_terms
            )
            stepped.append("actor")
        if sample.number % agent.target_interval == 0:
            polyak_update(self.target.heads, critic.heads, agent.head_target_rate)
            polyak_update(self.target.encoder, critic.encoder, agent.encoder_target_rate)
        for role in stepped:
            values |= self.objectives[role].update(partial(self._batch, sample, role))
        return values

    def critic_terms(self, sample: Sample, generator: torch.Generator) -> Terms:
        """The loss on every view of o, against one target; and the critic's objectives."""
        critic, views, batch = self.model.critic, sample.views, self._batch(sample, "critic")
        with torch.no_grad():
            next_features = [self.target.encoder.whole(view) for view in views.next]
            targets = map(partial(self._target, sample, generator), views.next, next_features)
            target = torch.stack(list(targets)).mean(dim=0)
        features = [critic.encoder.whole(view) for view in views.current]
        losses = [
            weight * equations.critic_loss(critic.q(each, sample.actions), target)
            for weight, each in zip(views.weights, features, strict=True)
        ]
        batch.view_latents = torch.stack([critic.encoder.newest(each) for each in features])
        batch.latents = batch.view_latents[0]
        batch.target_next_latents = critic.encoder.newest(next_features[0])
        return {
            "critic_loss": Term(torch.stack(losses).sum(), 1),
            "target_value": Term(target.mean()),
            "feature_deviation": Term(batch.latents.detach().std(dim=0).mean()),
            **self.objectives["critic"].terms(batch),
        }

    def actor_terms(self, sample: Sample, generator: torch.Generator) -> tuple[Terms, Terms]:
        """The actor's loss with its objectives, and the temperature's, on the stepped critic."""
        model, view, batch = self.model, sample.views.current[0], self._batch(sample, "actor")
        actor, critic = model.actor_encoder, model.critic.encoder
        with torch.no_grad():
            critics_features = critic.project(seen := critic.trunk_output(view))
        if actor is critic:
            features = critics_features
        else:
            features = actor.project(
                seen if actor.trunk is critic.trunk else actor.trunk_output(view)
            )
        batch.latents = actor.newest(features)
        actions, log_probability = model.policy(features).sample(generator)
        q, temperature = model.critic.q(critics_features, actions), model.log_temperature.exp()
        tuning = equations.temperature_loss(log_probability, temperature, actions.shape[1])
        return {
            "actor_loss": Term(equations.actor_loss(q, log_probability, temperature), 1),
            "entropy": Term(-log_probability.detach().mean()),
            **self.objectives["actor"].terms(batch),
        }, {"temperature_loss": Term(tuning, 1), "temperature": Term(temperature.detach())}

    def parts(self) -> dict[str, Stateful]:
        """All that has a state, but for the model."""
        adams = {f"{name} adam": adam for name, adam in self.adams.items()}
        objectives = {f"{name} objectives": each for name, each in self.objectives.items()}
        return {"target": self.target, **adams, **objectives}

    def _target(
        self, sample: Sample, generator: torch.Generator, view: Tensor, features: Tensor
    ) -> Tensor:
        """y for one view of o′, with a′ from the live actor. `features` are the target's."""
        model = self.model
        actions, log_probability = model.policy(model.actor_encoder.whole(view)).sample(generator)
        return equations.soft_target(
            sample.rewards,
            sample.terminated,
            self.target.q(features, actions),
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

    def _batch(self, sample: Sample, role: str) -> ReplayBatch:
        return ReplayBatch(sample, self._encoders[role], self.target.encoder)
