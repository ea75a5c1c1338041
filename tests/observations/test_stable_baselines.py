"""`measure_agent`, against the real library."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import repscope
from repscope.analysis.encoding.acting import through_episodes
from repscope.outside import stable_baselines
from tests.observations.tasks import Reach


@pytest.fixture
def recorded(monkeypatch):
    """The steps and the encoders that `measure_agent` would measure."""
    monkeypatch.setattr(stable_baselines, "measure", lambda steps, encoders, **_: (steps, encoders))
    return lambda model, env=None: repscope.measure_agent(model, env, steps=200, rows=1)


def head_of(model, name):
    """The library's layer after a latent, and what its whole network gives for an observation."""
    policy = model.policy
    if isinstance(model, DQN):
        return policy.q_net.q_net[-1], policy.q_net
    if isinstance(model, SAC | TD3) and name == "critic":
        return policy.critic.q_networks[0][-1], lambda o: policy.critic(o, torch.zeros(len(o), 1))[
            0
        ]
    if isinstance(model, SAC):
        return policy.actor.mu, lambda o: policy.actor.get_action_dist_params(o)[0]
    if isinstance(model, TD3):
        return policy.actor.mu[-2:], policy.actor
    if name == "critic":
        return policy.value_net, policy.predict_values
    return policy.action_net, lambda o: policy.get_distribution(o).distribution.mean


@pytest.mark.parametrize("kind", [PPO, A2C, SAC, TD3, DQN])
def test_each_latent_is_what_the_librarys_last_layer_reads(kind, recorded):
    model = kind("MlpPolicy", "CartPole-v1" if kind is DQN else "Pendulum-v1", seed=0, device="cpu")
    steps, encoders = recorded(model)
    seen = torch.from_numpy(steps.observations[:, 0])
    assert list(encoders) == [*(["shared"] if kind is DQN else ["actor", "critic"]), "untrained"]
    for name in list(encoders)[:-1]:
        head, whole = head_of(model, name)
        torch.testing.assert_close(head(encoders[name](seen)), whole(seen))


@pytest.mark.parametrize("rescaled", [True, False])
def test_the_action_range_is_found_whatever_the_environment_rescales(recorded, rescaled):
    model = TD3("MlpPolicy", "Pendulum-v1", seed=0, device="cpu")
    with repscope.make_env(
        "gymnasium", task="Pendulum-v1", num_envs=1, rescale_actions=rescaled
    ) as env:
        steps, _ = recorded(model, env)
    expected, _ = model.predict(steps.observations[:, 0])
    np.testing.assert_allclose(steps.actions[:, 0] * (2 if rescaled else 1), expected, atol=1e-5)


def test_vec_normalize_is_applied_frozen_and_never_missed(recorded, tmp_path):
    venv = VecNormalize(make_vec_env("Pendulum-v1", 1, seed=0))
    model = PPO("MlpPolicy", venv, n_steps=64, n_epochs=1, device="cpu").learn(64)
    model.save(tmp_path / "model")
    before = copy.deepcopy(venv.obs_rms.mean)
    inside, _ = recorded(model)
    raw, encoders = recorded(model, gymnasium.make("Pendulum-v1"))
    np.testing.assert_allclose(inside.rewards, raw.rewards, rtol=1e-4)
    normalised = torch.from_numpy(inside.observations[:, 0])
    latents = encoders["critic"](torch.from_numpy(raw.observations[:, 0]))
    expected = model.policy.predict_values(normalised)
    torch.testing.assert_close(model.policy.value_net(latents), expected, atol=1e-3, rtol=0)
    assert (venv.training, venv.norm_reward, venv.obs_rms.mean.tolist()) == (
        True,
        True,
        before.tolist(),
    )
    with pytest.raises(repscope.UserError, match="trained under VecNormalize"):
        recorded(PPO.load(tmp_path / "model", device="cpu"), "Pendulum-v1")


def test_a_model_that_is_saved_after_measuring_still_needs_its_statistics(recorded, tmp_path):
    env = VecNormalize(make_vec_env("Pendulum-v1"))
    model = SAC("MlpPolicy", env, buffer_size=100, device="cpu").learn(8)
    recorded(model)
    model.save(tmp_path / "model")
    with pytest.raises(repscope.UserError, match="trained under VecNormalize"):
        recorded(SAC.load(tmp_path / "model", device="cpu"), "Pendulum-v1")


def test_a_recurrent_policys_latent_is_its_own_lstm_state(recorded):
    model = RecurrentPPO(
        "MlpLstmPolicy", "CartPole-v1", policy_kwargs={"lstm_hidden_size": 8}, device="cpu"
    )
    steps, encoders = recorded(model)
    state, expected = None, []
    for observation, start in zip(steps.observations, [[True], *steps.ended[:-1]], strict=True):
        _, state = model.predict(observation, state, np.array(start))
        expected.append(state[0][-1])
    assert steps.ended.sum() > 2
    np.testing.assert_allclose(through_episodes(encoders["actor"], "", steps), expected, atol=1e-6)


def test_a_dictionary_agent_is_measured_with_its_targets():
    def flat():
        space = gymnasium.spaces.Dict(
            Reach.observation_space["arm"].spaces | {"depth": Reach.observation_space["depth"]}
        )
        space["time"] = gymnasium.spaces.Discrete(6)
        return gymnasium.wrappers.TransformObservation(
            Reach(), lambda o: o["arm"] | {"depth": o["depth"]}, space
        )

    model = PPO("MultiInputPolicy", make_vec_env(flat, 4), device="cpu", seed=0)
    result = repscope.measure_agent(model, steps=1024, rows=256, shuffles=0)
    assert list(result["encoders"]) == ["actor", "critic", "untrained", "observation"]
    assert list(result["targets"]["side"]) == ["actor", "critic", "untrained"]
