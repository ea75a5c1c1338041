"""An environment of your own: point at a bar that jumps about. The best return is `length`."""

import gymnasium
import numpy as np


class Aim(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    action_space = gymnasium.spaces.Box(-4, 11, (1,), np.float32)

    def __init__(self, length=10, colour=(255, 0, 0)):
        self.length, self.colour = length, colour

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # the seed is the level, so draw only from self.np_random
        self.time = 0
        return self.jump(), {}

    def step(self, action):
        reward = 1 - abs(action[0] - self.column) / 4
        self.time += 1
        return self.jump(), reward, False, self.time == self.length, {}

    def jump(self):
        self.column = self.np_random.integers(8)
        image = self.np_random.integers(32, size=(8, 8, 3), dtype=np.uint8)
        image[:, self.column] = self.colour
        return image
