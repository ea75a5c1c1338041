"""A Gymnasium environment whose spaces, frames and results a test sets."""

import gymnasium
import numpy as np
from gymnasium import spaces

import repscope

GREY = spaces.Box(0, 255, (6, 6), np.uint8)
NOISE = np.random.default_rng(0).integers(256, size=(8, 6, 6), dtype=np.uint8)
TASK = "Scripted-v0"
script = {}
received = []


class Scripted(gymnasium.Env):
    """It shows its frames in turn, and an episode has eight steps."""

    def __init__(self):
        vars(self).update(script)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.show(), {}

    def step(self, action):
        received.append(action)
        self.time += 1
        return self.finish((self.show(), self.reward(action), False, self.time == 8, {}))

    def show(self):
        return self.frames[self.time % len(self.frames)]


gymnasium.register(TASK, Scripted, order_enforce=False)


def prepare(space=GREY, frames=NOISE, actions=None, reward=lambda a: 1, finish=lambda r: r):
    """The keys of a run in such an environment."""
    script.update(observation_space=space, frames=frames, reward=reward, finish=finish)
    script.update(action_space=spaces.Discrete(2) if actions is None else actions)
    received.clear()
    return {"task": TASK, "size": 0, "frame_stack": 1}


def make(space=GREY, frames=NOISE, actions=None, reward=lambda a: 1, finish=lambda r: r, **keys):
    keys = prepare(space, frames, actions, reward, finish) | {"num_envs": 1} | keys
    return repscope.make_env("gymnasium", **keys)
