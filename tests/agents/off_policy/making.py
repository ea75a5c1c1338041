"""Tiny off-policy learners, on an environment of noise that keeps its own record."""

import numpy as np

from repscope.agents.learner import Learner
from repscope.agents.off_policy.agent import OffPolicyAgent
from repscope.agents.replay import Training
from repscope.config.experiment import resolve
from repscope.config.keys import read_overrides
from repscope.envs.actions import Box
from repscope.envs.replayed import Outcome, ReplayedEnvironment, ReplayedSettings, Simulator

METHODS = {
    "sac": ["agent.algorithm=sac"],
    "drq": ["agent.algorithm=drq"],
    "svea": ["agent.algorithm=svea"],
    "curl": ["critic.objectives=curl"],
    "ted": ["critic.objectives=ted"],
    "cmid": ["critic.objectives=cmid"],
}
SIZES = {
    "preset": "correlated",
    "env.task": "walker_walk",
    "agent.convolutions": 2,
    "agent.channels": 4,
    "agent.latent_size": 4,
    "agent.hidden_size": 8,
    "agent.batch_size": 6,
    "agent.padding": 2,
    "agent.random_steps": 24,
}


class Noise(Simulator):
    """Its episodes last 1 to 6 steps, and end either way."""

    actions = Box((-1.0, -1.0), (1.0, 1.0))

    def __init__(self):
        self.history, self.episode = [], 0

    def reset(self, seed):
        self.random = np.random.default_rng(seed)
        self.left, self.episode = self.random.integers(1, 7), self.episode + 1
        self.frames, self.previous_a = [self.draw()] * 3, np.zeros(2)
        return 0

    def step(self, action):
        self.left -= 1
        reward, terminated = self.random.integers(-8, 8) / 4, not self.left and self.episode % 2
        self.frames.append(self.draw())
        self.history.append(
            {
                "o": np.concatenate(self.frames[-4:-1]),
                "o_next": np.concatenate(self.frames[-3:]),
                "previous_frame": self.frames[-3],
                "a": action.astype(float),
                "previous_a": self.previous_a,
                "r": float(reward),
                "terminated": float(terminated),
                "episode": self.episode,
            }
        )
        self.previous_a = action.astype(float)
        return Outcome(reward, bool(terminated), not self.left)

    def draw(self):
        return self.random.integers(256, size=(3, 9, 10), dtype=np.uint8)


class NoiseEnvironment(ReplayedEnvironment):
    def __init__(self):
        super().__init__([Noise()], [0], Settings(task="noise"))

    def observe(self, simulators):
        return np.stack([simulator.frames[-1] for simulator in simulators])


class Settings(ReplayedSettings):
    def build(self, split, seed, num_envs):
        return NoiseEnvironment()


def make_learner(*overrides, device="cpu"):
    """A learner that has taken its random steps, and its keys."""
    small = (
        {"critic.objectives.cmid.hidden_size": 8} if "critic.objectives=cmid" in overrides else {}
    )
    config = resolve(SIZES | small, "paper", read_overrides(overrides)).config
    env = NoiseEnvironment()
    agent = OffPolicyAgent(config.agent, env.spaces, config.seed).to(device)
    learner = Learner(agent, Training(env, config.agent, config.networks, config.seed, 0))
    for _ in range(config.agent.random_steps):
        assert not learner.collect_and_update().means()
    return learner, config.flat()
