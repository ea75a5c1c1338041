"""PPO, shared or decoupled."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from repscope.agents.on_policy.equations import (
    clipped_policy_loss,
    generalised_advantages,
    half_squared_error,
    standardise,
)
from repscope.agents.on_policy.model import ActorCritic
from repscope.agents.on_policy.optimiser import Optimiser
from repscope.agents.on_policy.rollout import Player, Rollout
from repscope.agents.on_policy.settings import NetworkSettings, OnPolicySettings
from repscope.agents.terms import Term, TermRecord, Terms
from repscope.envs.contract import Environment
from repscope.envs.episodes import summarise
from repscope.networks.chunks import in_chunks
from repscope.seeding import derive_seed


class OnPolicyLearner:
    """Plays a rollout, estimates advantages, and takes each network through its epochs."""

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
    ) -> None:
        self.model = model
        self.step = 0
        self._agent, self._chunk_size = agent, chunk_size
        self._player = Player(env, agent, derive_seed(seed, "actions"))
        self._generator = torch.Generator().manual_seed(derive_seed(seed, "minibatches"))
        self._settings = {name: critic if name == "critic" else actor for name in model.networks}
        self._optimisers = {
            name: Optimiser(name, network, self._settings[name], chunk_size)
            for name, network in model.networks.items()
        }

    def advance(self, on_progress: Callable[[float], None] = lambda step: None) -> dict[str, float]:
        """One rollout and its update, giving the figures to log. A checkpoint may follow.

        `on_progress` is told how far the work has come, in environment steps.
        """
        passes = 1 + 3 * sum(settings.epochs for settings in self._settings.values())
        position = float(self.step)

        def tick(pictures: int) -> None:  # a backward pass counts as two forward ones
            nonlocal position
            position += pictures / passes
            on_progress(position)

        rollout = self._player.play(self.model, self._chunk_size, tick)
        advantages, returns = self.targets(rollout)
        record = TermRecord()
        for name, optimiser in self._optimisers.items():
            loss = partial(self.terms, name, rollout, standardise(advantages), returns)
            for rows in self._minibatches(name, rollout):
                record.add(optimiser.step(loss, rows))
                tick(3 * len(rows))
        figures = record.means()
        self.step += len(rollout)
        episodes = self._player.episodes
        summary = summarise(list(episodes.recent), self._player.env)
        return {"episodes": episodes.count, **summary, **figures}

    @torch.no_grad()
    def targets(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Each row's raw advantage A, and its value target R = A + V."""
        network = self.model.valuing
        encode = partial(in_chunks, network.encoder, chunk_size=self._chunk_size)
        latents = rollout.latents if network is self.model.acting else encode(rollout.observations)
        all_values = network.value(torch.cat([latents, encode(rollout.last_observations)]))
        values, by_member = all_values[: len(rollout)], (-1, rollout.length)
        advantages = generalised_advantages(
            rewards=rollout.rewards.view(by_member),
            values=values.view(by_member),
            next_values=all_values[rollout.successors].view(by_member),
            terminated=rollout.terminated.view(by_member),
            ended=rollout.ended.view(by_member),
            discount=self._agent.discount,
            gae_lambda=self._agent.gae_lambda,
        ).flatten()
        return advantages, advantages + values

    def terms(
        self, name: str, rollout: Rollout, advantages: Tensor, returns: Tensor, rows: Tensor
    ) -> Terms:
        """The loss of the network called `name` on some rows. A shared one takes both parts."""
        network, agent = self.model.networks[name], self._agent
        latent = network.encoder(rollout.observations[rows])
        terms = {}
        if network is self.model.acting:
            policy = network.policy(latent)
            log_ratio = (
                policy.log_probability(rollout.actions[rows]) - rollout.log_probabilities[rows]
            )
            surrogate = clipped_policy_loss(log_ratio, advantages[rows], agent.clip_range)
            change = log_ratio.detach().expm1()
            terms["policy_loss"] = Term(surrogate, 1.0)
            terms["entropy"] = Term(policy.entropy().mean(), -agent.entropy_weight)
            terms["approximate_kl"] = Term((change - log_ratio.detach()).mean())
            terms["clip_fraction"] = Term((change.abs() > agent.clip_range).float().mean())
        if network is self.model.valuing:
            error = half_squared_error(network.value(latent), returns[rows])
            terms["value_loss"] = Term(error, agent.value_weight)
        return terms

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "model": self.model.state_dict(),
            "optimisers": {name: each.adam.state_dict() for name, each in self._optimisers.items()},
            "generator": self._generator.get_state(),
            "player": self._player.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.model.load_state_dict(state["model"])
        for name, optimiser in self._optimisers.items():
            optimiser.adam.load_state_dict(state["optimisers"][name])
        self._generator.set_state(state["generator"])
        self._player.load_state_dict(state["player"])

    def _minibatches(self, name: str, rollout: Rollout) -> Iterator[Tensor]:
        """Row numbers for all of a network's epochs. A critic takes members' rollouts whole."""
        pieces = torch.arange(len(rollout)).view(-1, rollout.length if name == "critic" else 1)
        for _ in range(self._settings[name].epochs):
            shuffled = pieces[torch.randperm(len(pieces), generator=self._generator)]
            yield from shuffled.view(self._agent.minibatches, -1).to(self.model.device)
