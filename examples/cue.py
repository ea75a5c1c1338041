"""A correlation shift of your own: push left or right, as the bar leans. Its colour agrees."""

import gymnasium
import numpy as np


class Cue(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (16, 16, 3), np.uint8)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, agreement=0.95):
        self.agreement = agreement

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.lean = 0, self.np_random.choice([-1, 1])
        self.red = (self.lean == 1) == (self.np_random.random() < self.agreement)
        return self.draw(), {"factors": {"lean": self.lean, "red": self.red}}

    def step(self, action):
        self.time += 1
        return self.draw(), float(self.lean * action[0]), False, self.time == 5, {}

    def draw(self):
        image = self.np_random.integers(32, size=(16, 16, 3), dtype=np.uint8)
        along = np.arange(4, 12)
        image[along, along[:: self.lean], 0 if self.red else 1] = 255
        return image
