"""An environment whose image says exactly where it came from."""

import numpy as np

from repscope.components.observations import Image, ObservationSpace
from repscope.envs.actions import Discrete
from repscope.envs.contract import Environment, Step

ENV_ID, EPISODE, TIME = range(3)


class Counting(Environment):
    """The three channels hold the env's id, its episode's number and the step within it.

    Env m's episodes last `lengths[m]` steps. Even episodes end at a time limit, and odd ones
    terminate. The reward is the time at which the action was taken, plus 1.
    """

    observation_space = ObservationSpace.of(Image((3, 2, 2)))
    num_levels = 1000

    def __init__(self, lengths, actions=None):
        self.actions = actions or Discrete(3)
        self.lengths = np.array(lengths)
        self.num_envs = len(lengths)
        self.counters = np.zeros((self.num_envs, 3), np.uint8)
        self.counters[:, ENV_ID] = np.arange(self.num_envs)

    def reset(self):
        self.counters[:, [EPISODE, TIME]] = 0
        return self._draw()

    def step(self, actions):
        self.actions.executed(actions, self.num_envs)
        self.counters[:, TIME] += 1
        env_id, episode, time = self.counters.T.astype(np.int64)
        ended, last = time == self.lengths, self._draw()
        self.counters[ended, EPISODE] += 1
        self.counters[ended, TIME] = 0
        return Step(
            observation=self._draw(),
            reward=time.astype(np.float32),
            terminated=ended & (episode % 2 == 1),
            truncated=ended & (episode % 2 == 0),
            last_observation=last,
            level=env_id * 100 + episode,
        )

    def state_dict(self):
        return {"counters": self.counters.copy()}

    def load_state_dict(self, state):
        self.counters[:] = state["counters"]

    def _draw(self):
        return np.tile(self.counters[:, :, None, None], (1, 1, 2, 2))


def read(images):
    """The env, the episode and the time in each image."""
    return np.asarray(images)[:, :, 0, 0].astype(np.int64).T
