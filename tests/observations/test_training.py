"""Training on vectors and dictionaries."""

import pytest
import torch

import repscope
from repscope.networks.vectors import Normaliser
from tests.folders import EXAMPLES
from tests.observations.test_environments import REACH
from tests.training import weights

PENDULUM = "env.task=Pendulum-v1 env.time_limit=20"
SMALL_DICT = f"env.task={REACH} agent.encoder=small"
WITHOUT_IMAGES = "critic.objectives=mico,dynamics,advantage,spr,ted,cmid"


def train(out, keys, preset="gymnasium", scale="smoke"):
    return repscope.train(preset, *keys.split(), out=out, scale=scale)


@pytest.mark.parametrize(
    ("keys", "half"),
    [
        (f"{PENDULUM} agent.algorithm=ppo {WITHOUT_IMAGES}", 128),
        (f"{PENDULUM} agent.algorithm=dcpg agent.shared_encoder=true", 128),
        (f"{PENDULUM} agent.algorithm=sac {WITHOUT_IMAGES} actor.objectives=mico", 44),
        (
            f"{PENDULUM} agent.algorithm=sac agent.shared_encoder=true "
            "agent.normalise_observations=true",
            44,
        ),
        (f"{SMALL_DICT} agent.algorithm=ppg actor.objectives=drac,curl,spr agent.memory=lstm", 128),
        (f"env.task={REACH} agent.algorithm=svea agent.convolutions=2 env.frame_stack=2", 44),
        (f"env.task=FrozenLake-v1 agent.class={EXAMPLES}/dqn.py:Dqn", 128),
    ],
)
def test_a_run_resumes_exactly(tmp_path, keys, half):
    whole = train(tmp_path / "whole", keys)
    train(tmp_path / "halves", f"{keys} steps={half}")
    train(tmp_path / "halves", f"{keys} steps={whole.step}")
    assert weights(tmp_path / "whole") == weights(tmp_path / "halves")


@pytest.mark.parametrize(
    "keys",
    [
        f"{SMALL_DICT} agent.shared_encoder=false",
        f"env.task={REACH} env.observation_key=arm.angles,arm.time agent.algorithm=sac",
        f"{SMALL_DICT} agent.memory=gru",
    ],
)
def test_every_analysis_takes_the_run(tmp_path, keys):
    run = train(tmp_path / "run", keys)
    result = run.measure(
        "measurement.layers=true", "measurement.lags=0,1", "measurement.shuffles=0"
    )
    first = next(iter(run.encoders))
    assert (
        result["lags"]["side"]["untrained"]["0"]["rows"]
        > result["lags"]["side"][first]["1"]["rows"]
    )
    assert "layer 1" in result["layers"][first]
    assert run.saliency()["encoders"][first]["completeness_error"] < 0.5
    assert run.intervene("side", "intervention.controls=1")["erased"]["side"]["rank"] == 1
    both = repscope.compare(run, repscope.load_run(run.path, at=0))
    assert len(both["cka"]) == 2 * len(run.encoders)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("actor.objectives=drac", "actor.objectives.drac augments images"),
        ("critic.objectives=curl", "critic.objectives.curl augments images"),
        ("agent.algorithm=drq", "drq augments images"),
        ("agent.encoder=impala", "agent.encoder=impala reads images"),
        ("agent.per_frame=true", "agent.per_frame needs an observation that is one image"),
        ("agent.critic_only=goal", "unknown entry of agent.critic_only"),
        (
            "agent.memory=gru critic.objectives=ted agent.algorithm=ppo",
            "ted encodes observations of other steps",
        ),
        ("agent.memory=gru agent.algorithm=sac", "agent.memory does not apply"),
    ],
)
def test_what_has_no_meaning_is_refused_before_any_work(tmp_path, keys, message):
    with pytest.raises(repscope.UserError, match=message):
        train(tmp_path / "run", f"{PENDULUM} {keys}")
    assert not (tmp_path / "run/run.json").exists()


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
@pytest.mark.parametrize("shared", ["true", "false"])
def test_an_entry_for_the_critic_alone_moves_the_value_and_not_the_action(
    tmp_path, algorithm, shared
):
    keys = f"env.task={REACH} env.observation_key=arm.angles,switches agent.critic_only=switches"
    run = train(tmp_path, f"{keys} agent.algorithm={algorithm} agent.shared_encoder={shared}")
    seen = {"arm.angles": torch.ones(1, 2), "switches": torch.ones(1, 2)}
    outputs = run.policy.agent.outputs()
    moved = {
        k: bool(f(seen, seen) != f(seen | {"switches": torch.zeros(1, 2)}, seen))
        for k, f in outputs.items()
    }
    assert moved == {"value": True, "action": False}


def test_running_statistics_are_those_of_all_that_was_seen():
    values, normaliser = (
        5 + 3 * torch.randn(300, 2, generator=torch.Generator().manual_seed(0)),
        Normaliser("", 2),
    )
    for batch in torch.split(values, [1, 99, 200]):
        normaliser.take_in(batch)
    expected = (values - values.mean(0)) / values.std(0, correction=0)
    torch.testing.assert_close(normaliser(values), expected)
    assert normaliser(torch.full((1, 2), 1e6)).tolist() == [[10, 10]]


def test_normalisation_leaves_the_first_ratio_at_1_and_is_saved_and_frozen(tmp_path):
    keys = f"env.task={REACH} env.observation_key=arm.angles actor.epochs=1 agent.minibatches=1"
    run = train(tmp_path, f"{keys} steps=512")
    assert max(row["approximate_kl"] for row in run.metrics) < 1e-10
    encoder = repscope.load_run(tmp_path).encoders["actor"]
    (normaliser,) = encoder.vector.normalisers
    with run.make_env() as env:
        repscope.measure(repscope.collect(env, run.policy, steps=256), {"z": encoder}, probes=False)
    assert (int(normaliser.count), float(normaliser.mean[1])) == (512, pytest.approx(50, abs=0.2))


def test_a_users_encoder_is_given_normalised_numbers_too(tmp_path):
    (tmp_path / "same.py").write_text("from torch import nn\nclass Same(nn.Identity): ...\n")
    keys = f"env.task={REACH} env.observation_key=arm.angles agent.encoder={tmp_path}/same.py:Same"
    run = train(tmp_path / "run", f"{keys} steps=512")
    with run.make_env() as env:
        angles = repscope.collect(env, run.policy, steps=1024).observations[:, :].reshape(-1, 2)
    given = run.encoders["actor"](angles)
    assert angles.mean() == pytest.approx(50, abs=1)
    assert (float(given.mean()), float(given.std())) == pytest.approx((0, 1), abs=0.15)


def test_the_mujoco_preset_has_cleanrls_ppo(tmp_path):
    run = train(tmp_path, "steps=2048 evaluation.episodes=2", "mujoco", "paper")
    actor = run.policy.agent.acting
    shapes = sorted(tuple(each.shape) for each in actor.parameters())
    assert shapes == [(3,), (3,), (3, 64), (64,), (64,), (64, 11), (64, 64)]
    assert isinstance(actor.encoder.layers[1], torch.nn.Tanh)
    assert (run.config["agent.anneal_steps"], run.evaluate()["test_split"]) == (2048, "other seeds")
    assert (
        "level"
        not in run.measure("measurement.steps=2048", "measurement.rows=256")["encoders"]["actor"]
    )


def test_sac_from_states_has_three_plain_mlps(tmp_path):
    run = train(tmp_path, "agent.algorithm=sac agent.hidden_size=256", "mujoco")
    critic, states = run.policy.agent.critic, torch.randn(5, 11)
    assert sum(each.numel() for each in critic.parameters()) == 2 * (15 * 256 + 257 * 256 + 257)
    at_middle = critic.q(states, torch.zeros(5, 3))[0]
    torch.testing.assert_close(critic.heads[0](run.encoders["critic"](states))[:, 0], at_middle)


@pytest.mark.slow
@pytest.mark.parametrize("shown_in", ["camera", "angles"])
def test_a_dictionarys_encoder_learns_from_either_entry(tmp_path, shown_in):
    keys = "steps=12k agent.rollout_length=16 agent.discount=0 agent.normalise_observations=true"
    run = train(tmp_path, f"{SMALL_DICT} {keys} env.kwargs.shown_in={shown_in}", scale="paper")
    assert run.evaluate()["splits"]["test"]["mean_return"] > 3  # a blind policy has 1 of 4


@pytest.mark.slow
def test_cartpole_is_solved_with_no_other_key(tmp_path):
    run = train(tmp_path, "env.task=CartPole-v1", scale="paper")
    assert run.evaluate()["splits"]["test"]["mean_return"] >= 475
