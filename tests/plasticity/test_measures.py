"""Ranks, idle units, norms and capacity, for a user's module and through training."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import repscope
from repscope.analysis.plasticity import ranks
from tests.training import weights

RANKS = ("effective_rank", "pca_rank", "srank", "feature_rank")


@given(rank=st.integers(1, 50))
def test_equal_singular_values_give_their_count_and_only_feature_rank_sees_scale(rank):
    generator = np.random.default_rng(rank)
    noise = generator.normal(size=(200, rank))
    left = np.linalg.qr(noise - noise.mean(axis=0))[0]
    features = np.sqrt(200) * left @ np.linalg.qr(generator.normal(size=(64, rank)))[0].T
    assert [ranks(features)[key] for key in RANKS] == pytest.approx([rank] * 4)
    assert [ranks(1e-3 * features)[key] for key in RANKS] == pytest.approx([rank] * 3 + [0])


def test_all_zeros_have_rank_0():
    assert [ranks(np.zeros((9, 4)))[key] for key in RANKS] == [0] * 4


def test_diagnose_is_its_literal_definitions_and_changes_nothing():
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Flatten()),
        *(nn.Linear(36, 10), nn.Tanh(), nn.Linear(10, 2)),
    )
    with torch.no_grad():
        network[0].bias[0], network[4].bias[:3] = -99, 99
    images = torch.randn(600, 1, 5, 5)
    network(images).sum().backward()
    with torch.no_grad():
        network[1].running_mean.zero_()
    before = copy.deepcopy(network.state_dict())
    found = repscope.diagnose(network, images)
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert (list(found), network.training) == (["2", "5"], True)

    with torch.no_grad():
        pre = network.eval()[:5](images)
        values = np.linalg.svd(pre.tanh().double().numpy(), compute_uv=False)
        expected = {
            "srank": np.searchsorted(values.cumsum() / values.sum(), 0.99) + 1,
            "pca_rank": np.searchsorted((values**2).cumsum() / (values**2).sum(), 0.99) + 1,
            "feature_rank": (values / np.sqrt(600) > 0.01).sum(),
            "dead_share": 0.3,
            "dormant_share": 0,
            "preactivation_norm": float(pre.norm(dim=1).mean()),
            "weight_norm": float(torch.cat([network[4].weight.flatten(), network[4].bias]).norm()),
            "gradient_norm": float(
                torch.cat([network[4].weight.grad.flatten(), network[4].bias.grad]).norm()
            ),
        }
    assert {key: found["5"][key] for key in expected} == pytest.approx(expected, rel=1e-5)
    assert (found["2"]["dead_share"], found["2"]["dormant_share"], found["2"]["rank_cap"]) == (
        0.25,
        0.25,
        4,
    )


def test_a_network_of_dead_units_has_no_capacity():
    torch.manual_seed(0)
    network, inputs = (
        nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 1)),
        torch.randn(512, 4),
    )
    assert repscope.capacity(network, inputs) < 0.3
    nn.init.constant_(network[0].bias, -99)
    assert repscope.capacity(network, inputs) == pytest.approx(1, abs=0.05)


def test_a_module_without_nonlinearities_is_named():
    with pytest.raises(repscope.UserError, match="no nonlinearity that repscope can watch"):
        repscope.diagnose(nn.Linear(2, 2), np.zeros((4, 2)))


@pytest.mark.parametrize(
    ("keys", "interval", "layers"),
    [
        ("memory agent.memory=gru agent.algorithm=dcpg", 128, ["shared/encoder.inner.layers.3"]),
        (
            "assembly agent.shared_encoder=false",
            128,
            ["critic/encoder.convolutions.1", "actor/encoder.activation"],
        ),
        ("shortcut", 4, ["actor/policy_head.3", "critic/heads.1.1", "critic/encoder.projection.2"]),
        (
            "mujoco agent.algorithm=sac",
            24,
            ["critic/encoder.twins.1.3", "actor/encoder.trunk.layers.1"],
        ),
    ],
)
def test_every_layer_is_logged_and_training_is_the_same_without_it(
    tmp_path, monkeypatch, keys, interval, layers
):
    monkeypatch.setattr("repscope.runs.diagnostics._CAPACITY_STEPS", 3)
    watched = f"{keys} diagnostics.interval={interval} diagnostics.capacity=true"
    last = repscope.train(*watched.split(), out=tmp_path / "on", scale="smoke").metrics[-1]
    plain = repscope.train(
        *keys.split(), "diagnostics.interval=0", out=tmp_path / "off", scale="smoke"
    )
    assert weights(tmp_path / "on") == weights(tmp_path / "off")
    assert not any(name.startswith("layers/") for row in plain.metrics for name in row)
    for layer in layers:
        assert last[f"layers/{layer}/srank"] <= last[f"layers/{layer}/rank_cap"]
        assert last[f"layers/{layer}/gradient_norm"] > 0
        assert last[f"{layer.partition('/')[0]}/capacity_loss"] > 0


def test_actor_and_critic_are_shaped_by_their_own_keys(tmp_path):
    keys = "actor.activation=elu actor.encoder_width=9 actor.encoder_depth=3 critic.layer_norm=true"
    keys += " critic.head_width=5 critic.head_depth=1 critic.weight_decay=0.5"
    agent = repscope.train("sorting", *keys.split(), out=tmp_path, scale="smoke").policy.agent
    actor, critic = (
        [
            getattr(each, "out_features", type(each).__name__)
            for each in network.modules()
            if not list(each.children())
        ]
        for network in agent.networks.values()
    )
    assert [each for each in actor if each != "ModuleList"] == [9, "ELU"] * 3 + [4]
    assert [each for each in critic if each != "ModuleList"] == [
        *[64, "LayerNorm", "Tanh"] * 2,
        5,
        "LayerNorm",
        "ReLU",
        1,
    ]


def test_an_encoder_of_ones_own_gets_its_options(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from torch import nn\ndef make(shape, units):\n    return nn.Linear(shape[0], units)\n"
    )
    keys = (
        f"agent.encoder={tmp_path}/mine.py:make",
        "actor.encoder_options.units=3",
        "critic.encoder_options.units=5",
    )
    run = repscope.train("sorting", *keys, out=tmp_path / "run", scale="smoke")
    assert [each.latent_size for each in run.encoders.values()] == [3, 5]


def test_an_output_that_ignores_the_observation_does_not_count_in_capacity():
    class Policy(nn.Linear):
        log_std = 0.0

        def forward(self, observations):
            means = super().forward(observations)
            return torch.cat([means, torch.full_like(means, self.log_std)], dim=1)

    policy, observations = Policy(3, 2), torch.randn(64, 3, generator=torch.Generator())
    before = repscope.capacity(policy, observations)
    policy.log_std = -2.0
    assert repscope.capacity(policy, observations) == before
