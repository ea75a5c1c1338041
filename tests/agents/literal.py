"""PPO, PPG and DCPG written out row by row, to repeat a learner's updates from its raw steps."""

import math
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import torch
from torch.distributions import Categorical, Independent, Normal, kl_divergence

from tests.counting import read


def h(x, y):
    return 0.5 * ((x - y) ** 2).mean()


def value(network, z):
    return network.value_head(z)[:, 0]


def policy(network, z, continuous):
    if not continuous:
        return Categorical(logits=network.policy_head(z))
    mean, scale = network.policy_head(z).chunk(2, dim=1)
    scale = torch.log(1 + torch.exp(torch.clip(scale, -10, 2))) + 0.001
    return Independent(Normal(torch.tanh(mean), scale), 1)


class Literal:
    def __init__(self, model, config, continuous):
        self.agent, self.continuous = config.agent, continuous
        self.networks = deepcopy(model.networks)
        self.actor = self.networks.get("actor") or self.networks["shared"]
        self.critic = self.networks.get("critic") or self.networks["shared"]
        self.frozen = deepcopy(self.actor)
        self.settings = {n: config.critic if n == "critic" else config.actor for n in self.networks}
        self.adam = {
            name: torch.optim.Adam(
                network.parameters(), self.settings[name].learning_rate, eps=1e-5
            )
            for name, network in self.networks.items()
        }
        self.rollouts, self.discounted, self.seen = [], {}, []

    def take_in(self, steps):
        """One rollout, as (observation, actions, step) for each time."""
        rows = {}
        for observation, actions, step in steps:
            for m, reward in enumerate(self.scaled(step)):
                rows[tuple(read(observation)[:, m])] = SimpleNamespace(
                    env_id=m,
                    o=torch.tensor(observation[m : m + 1]),
                    a=torch.tensor(actions[m : m + 1]),
                    r=float(np.float32(reward)),
                    next=torch.tensor(step.last_observation[m : m + 1]),
                    terminated=bool(step.terminated[m]),
                    ended=bool(step.ended[m]),
                )
        if self.agent.delay_refresh == "rollout":
            self.frozen = deepcopy(self.actor)
        with torch.no_grad():
            for row, advantage, target in self.gae(self.critic, rows):
                row.advantage, row.target, row.actor_target = advantage, target, target
                row.log_probability = self.policy(self.actor, row.o).log_prob(row.a)
            if self.agent.algorithm == "dcpg":
                for row, _, target in self.gae(self.actor, rows):
                    row.actor_target = target
        advantages = [row.advantage for row in rows.values()]
        for row in rows.values():
            row.normalised = (row.advantage - np.mean(advantages)) / (np.std(advantages) + 1e-8)
        self.rollouts.append(rows)

    def scaled(self, step):
        for m, reward in enumerate(step.reward.tolist()):
            self.discounted[m] = self.agent.discount * self.discounted.get(m, 0) + reward
            self.seen.append(self.discounted[m])
            if step.ended[m]:
                self.discounted[m] = 0
        count = 1e-4 + len(self.seen)
        variance = (1e-4 + sum(g * g for g in self.seen)) / count - (sum(self.seen) / count) ** 2
        return [min(10, max(-10, r / math.sqrt(variance + 1e-8))) for r in step.reward.tolist()]

    def gae(self, network, rows):
        gamma, later = self.agent.discount, {}
        for row in reversed(rows.values()):
            v, v_next = (value(network, network.encoder(o)).item() for o in (row.o, row.next))
            delta = row.r + gamma * (1 - row.terminated) * v_next - v
            later[row.env_id] = delta + gamma * 0.95 * (1 - row.ended) * later.get(row.env_id, 0)
            yield row, later[row.env_id], later[row.env_id] + v

    def policy(self, network, o):
        return policy(network, network.encoder(o), self.continuous)

    def policy_step(self, name, keys):
        network, algorithm, loss = self.networks[name], self.agent.algorithm, 0
        for row in (self.rollouts[-1][key] for key in keys):
            z = network.encoder(row.o)
            if name != "critic":
                pi = policy(network, z, self.continuous)
                ratio = torch.exp(pi.log_prob(row.a) - row.log_probability)
                clipped = torch.clip(ratio, 0.8, 1.2)
                loss -= torch.min(ratio * row.normalised, clipped * row.normalised)
                loss -= 0.01 * pi.entropy() / row.a.numel()
            if algorithm == "ppo" and name != "actor":
                loss += 0.5 * h(value(network, z), row.target)
            if algorithm == "ppg" and name != "actor":
                loss += 0.5 * h(value(network, z.detach() if name == "shared" else z), row.target)
            if algorithm == "dcpg" and name == "critic":
                loss += h(value(network, z), row.target)
            if algorithm == "dcpg" and name != "critic":
                loss += h(
                    value(network, z), value(self.frozen, self.frozen.encoder(row.o)).detach()
                )
        self.descend(name, loss / len(keys))

    def begin_auxiliary_phase(self):
        kept = self.rollouts[-self.agent.auxiliary_rollouts :]
        self.buffer = {key: row for rows in kept for key, row in rows.items()}
        with torch.no_grad():
            for row in self.buffer.values():
                row.old = self.policy(self.actor, row.o)

    def auxiliary_step(self, name, keys):
        network, loss = self.networks[name], 0
        for row in (self.buffer[key] for key in keys):
            target = row.actor_target if name == "actor" else row.target
            loss += h(value(network, network.encoder(row.o)), target)
            if name != "critic":
                loss = loss + kl_divergence(row.old, self.policy(network, row.o))
        self.descend(name, loss / len(keys))

    def end_auxiliary_phase(self):
        self.frozen = deepcopy(self.actor)

    def descend(self, name, loss):
        self.adam[name].zero_grad()
        loss.sum().backward()
        torch.nn.utils.clip_grad_norm_(self.networks[name].parameters(), 0.5)
        self.adam[name].step()
