"""An environment and algorithms, as a user's file would hold them."""

import gymnasium
import numpy as np
import torch

import repscope


class Told(gymnasium.Env):
    """The image is noise. Only the state says where to push, and how far the episode has come."""

    observation_space = gymnasium.spaces.Dict(
        goal=gymnasium.spaces.Box(-1, 1, (1,)),
        image=gymnasium.spaces.Box(0, 255, (16, 16, 3), np.uint8),
        time=gymnasium.spaces.Discrete(4),
    )
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.time = 1 - abs(action[0] - self.goal), self.time + 1
        return self.observe(), reward, False, self.time == 3, {}

    def observe(self):
        self.goal = self.np_random.choice([-0.75, 0.75])
        image = self.np_random.integers(8, size=(16, 16, 3), dtype=np.uint8)
        return {"goal": np.float32([self.goal]), "image": image, "time": self.time}


class Watcher(repscope.Agent):
    def act(self, images, generator, *, evaluating):
        return torch.randint(2, (len(images),), generator=generator)

    def learn(self, replay):
        steps = replay.rollout()
        follows = (steps.next_observations[:-1] == steps.observations[1:]).flatten(2).all(dim=2)
        return {
            "wrong": (follows == steps.ended[:-1]).sum(),
            "steps": torch.tensor(len(steps.ended)),
        }


class Mute(repscope.Agent):
    pass
