"""Small Gymnasium environments with each kind of observation."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Reach(gymnasium.Env):
    """A goal from −1 to 1 is shown in the entry `shown_in`. The action should equal it."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (16, 16, 3), np.uint8),
        depth=spaces.Box(0, 1, (1, 16, 16)),
        arm=spaces.Dict(angles=spaces.Box(-100, 100, (2,)), time=spaces.Discrete(5, start=1)),
        switches=spaces.MultiBinary(2),
    )

    def __init__(self, shown_in="angles"):
        self.shown_in = shown_in

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show()

    def step(self, action):
        self.time += 1
        reward = 1 - abs(float(action[0]) - self.goal)
        observation, info = self.show()
        return observation, reward, False, self.time == 4, info

    def show(self):
        self.goal = self.np_random.choice([-0.75, 0.75])
        camera = self.np_random.integers(40, size=(16, 16, 3), dtype=np.uint8)
        angles = self.np_random.normal(50, 1, 2).astype(np.float32)
        if self.shown_in == "camera":
            camera[:8] += np.uint8(200 * (self.goal > 0))
        else:
            angles[0] += 8 * self.goal
        observation = {
            "camera": camera,
            "depth": self.np_random.random((1, 16, 16), np.float32),
            "arm": {"angles": angles, "time": self.time + 1},
            "switches": self.np_random.integers(2, size=2, dtype=np.int8),
        }
        return observation, {"targets": {"side": int(self.goal > 0)}}
