"""Small learners in float64, on the counting environment."""

import torch

from repscope.agents.interface import device_of
from repscope.agents.learner import Learner
from repscope.agents.on_policy.agent import OnPolicyAgent
from repscope.agents.replay import Training
from repscope.config.experiment import resolve
from repscope.config.keys import read_overrides
from tests.counting import Counting

SETTINGS = {"env.num_envs": 4, "agent.rollout_length": 6, "agent.minibatches": 2}
AUXILIARY = {
    "agent.auxiliary_period": 2,
    "agent.auxiliary_rollouts": 2,
    "agent.auxiliary_epochs": 2,
    "agent.auxiliary_minibatch_rollouts": 4,
}
PAIRS = [(algorithm, shared) for algorithm in ("ppo", "ppg", "dcpg") for shared in (True, False)]


def make_learner(
    algorithm, shared, *overrides, env=None, chunk_size=5, dtype=torch.float64, device="cpu"
):
    """A learner and its configuration."""
    keys = {"preset": "assembly", "agent.algorithm": algorithm, "agent.shared_encoder": shared}
    keys |= SETTINGS | ({} if algorithm == "ppo" else AUXILIARY)
    config = resolve(keys, "paper", read_overrides(overrides)).config
    env = env or Counting([2, 3, 5, 9])
    agent = OnPolicyAgent(config.agent, env.spaces, config.seed).to(device, dtype)
    learner = Learner(agent, Training(env, config.agent, config.networks, config.seed, chunk_size))
    return learner, config


def collect(learner):
    return learner.collector.collect(
        learner.agent.sample_actions, device_of(learner.agent), lambda count: None
    )


def play(learner):
    """The next rollout, with its targets."""
    return learner.agent.with_targets(collect(learner))


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])
