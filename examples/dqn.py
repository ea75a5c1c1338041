"""An algorithm of your own: DQN (Mnih et al., 2015), for discrete actions."""

import torch
from torch import nn

import repscope
from repscope.toolkit import frozen_copy, polyak_update


class Dqn(repscope.Agent):
    class Settings(repscope.Agent.Settings):
        learning_rate: float = 2e-3
        epsilon: float = 0.1
        updates: int = 32  # after each rollout
        batch_size: int = 128
        target_rate: float = 0.02

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.q = nn.Sequential(self.actor_encoder, nn.Linear(setup.latent_size, setup.actions.size))
        self.target = frozen_copy(self.q)
        self.adam = torch.optim.Adam(self.q.parameters(), settings.learning_rate)

    def act(self, images, generator, *, evaluating):
        greedy = self.q(images).argmax(dim=1).cpu()
        if evaluating:
            return greedy
        explores = torch.rand(len(images), generator=generator) < self.settings.epsilon
        random = torch.randint(self.setup.actions.size, greedy.shape, generator=generator)
        return torch.where(explores, random, greedy)

    def learn(self, replay):
        for _ in range(self.settings.updates):
            batch = replay.sample(self.settings.batch_size)
            later = self.target(batch.next_observations).amax(dim=1) * ~batch.terminated
            values = self.q(batch.observations).gather(1, batch.actions[:, None])[:, 0]
            loss = nn.functional.huber_loss(values, batch.rewards + self.setup.discount * later)
            self.adam.zero_grad()
            loss.backward()
            self.adam.step()
            polyak_update(self.target, self.q, self.settings.target_rate)
        return {"loss": loss, "value": values.mean()}
