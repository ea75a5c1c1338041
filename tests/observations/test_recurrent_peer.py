"""From equal weights and on equal steps, recurrent PPO learns what sb3-contrib's does."""

import gymnasium
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from repscope.config.experiment import resolve
from repscope.config.keys import read_overrides

ENVS, LENGTH, ROLLOUTS, EPOCHS = 4, 16, 4, 3
KEYS = f"""
    env.task=BlindCartPole-v1 env.num_envs={ENVS} env.time_limit=20 agent.rollout_length={LENGTH}
    agent.memory=lstm agent.sequence_length={LENGTH} agent.minibatches=1 agent.encoder=none
    agent.initialisation=pytorch agent.value_weight=1 agent.discount=0.98 agent.gae_lambda=0.8
    agent.normalise_observations=false agent.head_size=64
    actor.head_depth=1 critic.head_depth=1 actor.epochs={EPOCHS} critic.epochs={EPOCHS}
    actor.max_gradient_norm=1000 critic.max_gradient_norm=1000 runtime.compile=false
"""


class Recording(gymnasium.Env):
    """Shows again what one of repscope's envs showed."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, first, steps, index):
        self.next_observation, self.steps, self.index = first[index], iter(steps), index

    def reset(self, *, seed=None, options=None):
        return self.next_observation, {}

    def step(self, action):
        step, i = next(self.steps), self.index
        self.next_observation = step.observation[i]
        return step.last_observation[i], step.reward[i], step.terminated[i], step.truncated[i], {}


def pairs_of_weights(agent, peer):
    actor, critic, heads = agent.networks["actor"], agent.networks["critic"], peer.mlp_extractor
    modules = [
        (actor.encoder.cell, peer.lstm_actor),
        (actor.policy_head, torch.nn.Sequential(heads.policy_net, peer.action_net)),
        (critic.encoder.cell, peer.lstm_critic),
        (critic.value_head, torch.nn.Sequential(heads.value_net, peer.value_net)),
    ]
    return [p for a, b in modules for p in zip(a.parameters(), b.parameters(), strict=True)]


def test_several_rollouts_with_both_kinds_of_ending_give_the_peers_weights(monkeypatch):
    config = resolve({"preset": "gymnasium"}, "paper", read_overrides(KEYS.split())).config
    with config.env.build("train", 0, ENVS) as twin:
        first = twin.reset()
    with config.env.build("train", 0, ENVS) as env:
        steps, actions, step = [], [], env.step

        def recorded(chosen):
            actions.append(torch.as_tensor(chosen).clone())
            steps.append(step(chosen))
            return steps[-1]

        monkeypatch.setattr(env, "step", recorded)
        learner = config.make_learner(env)
        start = {each: each.detach().clone() for each in learner.agent.parameters()}
        for _ in range(ROLLOUTS):
            learner.collect_and_update()
    assert any(each.terminated.any() for each in steps)
    assert any(each.truncated.any() for each in steps)

    recordings = DummyVecEnv([lambda i=i: Recording(first, steps, i) for i in range(ENVS)])
    peer = RecurrentPPO(
        "MlpLstmPolicy",
        VecNormalize(recordings, norm_obs=False, gamma=0.98),
        learning_rate=1e-3,
        n_steps=LENGTH,
        batch_size=ENVS * LENGTH,
        n_epochs=EPOCHS,
        gamma=0.98,
        gae_lambda=0.8,
        max_grad_norm=1000,
        policy_kwargs={"activation_fn": torch.nn.ReLU, "lstm_hidden_size": 64, "net_arch": [64]},
        device="cpu",
    )
    pairs = pairs_of_weights(learner.agent, peer.policy)
    for ours, theirs in pairs:
        theirs.data.copy_(start[ours])
    monkeypatch.setattr(peer.policy.action_dist, "sample", iter(actions).__next__)
    monkeypatch.setattr(np.random, "randint", lambda _: 0)  # or it cuts one sequence in two
    peer.learn(ENVS * LENGTH * ROLLOUTS)

    for ours, theirs in pairs:  # its advantages have the sample std, and ours the population's
        assert (ours - theirs).norm() < 0.02 * (ours - start[ours]).norm()
