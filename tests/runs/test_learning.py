"""The whole path, on environments with known answers."""

from functools import cache

import numpy as np
import pytest

import repscope
from tests.agents.making import PAIRS
from tests.folders import EXAMPLES, ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @cache
    def train(algorithm, shared, *overrides):
        settings = {"agent.algorithm": algorithm, "agent.shared_encoder": shared}
        return repscope.train("assembly", settings, *overrides, out=tmp_path_factory.mktemp("run"))

    return train


@pytest.mark.parametrize(
    ("algorithm", "shared"), [("ppo", True), ("ppo", False), ("ppg", False), ("dcpg", True)]
)
def test_it_solves_unseen_levels(trained, algorithm, shared):
    assert trained(algorithm, shared).evaluate()["splits"]["test"]["score"] >= 0.9


def test_decoupled_encoders_specialise(trained):
    result = trained("ppo", False).measure("measurement.rows=2048", "measurement.shuffles=0")
    actor, critic = (
        {metric: entry["probe"] for metric, entry in result["encoders"][name].items()}
        for name in ("actor", "critic")
    )
    assert actor["inverse"]["low"] > critic["inverse"]["high"]
    assert actor["value"]["high"] < critic["value"]["low"]


@pytest.mark.parametrize(
    ("algorithm", "actor", "critic"), [("ppo", "drac", "mico"), ("ppg", "dynamics", "dynamics")]
)
def test_an_objectives_own_loss_falls(trained, algorithm, actor, critic):
    objectives = f"actor.objectives={actor}", f"critic.objectives={critic}"
    rows = trained(algorithm, False, "steps=41k", *objectives).metrics
    for prefix in (f"actor/{actor}/", f"critic/{critic}/"):
        terms = ([value for name, value in row.items() if name.startswith(prefix)] for row in rows)
        losses = [sum(each) for each in terms if each]
        assert losses[-1] < 0.9 * losses[0]


def test_a_continuous_policy_nears_a_known_optimum(tmp_path):
    settings = {
        "steps": 30_000,
        "env": {"task": f"{EXAMPLES}/aim.py:Aim", "size": 0, "frame_stack": 1},
        "agent": {"encoder": "small", "rollout_length": 32, "discount": 0},
        "actor.learning_rate": 2e-3,
    }
    run = repscope.train("gymnasium", settings, out=tmp_path)
    assert run.evaluate()["splits"]["test"]["mean_return"] >= 0.9 * 10


@pytest.mark.parametrize(("algorithm", "shared"), PAIRS)
def test_every_agent_runs_on_procgen_at_smoke_scale_and_is_measured(tmp_path, algorithm, shared):
    settings = {"agent.algorithm": algorithm, "agent.shared_encoder": shared}
    objectives = "actor.objectives=dynamics,advantage,drac", "critic.objectives=mico"
    run = repscope.train("procgen", settings, *objectives, out=tmp_path, scale="smoke")
    assert "critic/mico/loss" in run.metrics[-1]
    assert ("auxiliary/clone_loss" in run.metrics[-1]) == (algorithm != "ppo")
    encoders = run.measure()["encoders"].values()
    nats = [entry["neighbours"]["nats"] for each in encoders for entry in each.values()]
    assert np.isfinite(nats).sum() == (12 if shared else 16)


def test_erasing_the_right_action_leaves_chance_and_a_random_direction_does_not(trained):
    result = trained("ppo", False).intervene("defective", "measurement.steps=16384")
    erasure = result["erased"]["defective"]
    assert erasure["splits"]["test"]["score"] < 0.3  # a policy that sees nothing has at most 0.17
    assert np.median([each["test"]["score"] for each in erasure["random"]]) > 0.9


def test_the_example_algorithm_learns(tmp_path):
    keys = f"agent.class={EXAMPLES}/dqn.py:Dqn", "agent.buffer_size=20k", "steps=100k"
    assert (
        repscope.train("assembly", *keys, out=tmp_path).evaluate()["splits"]["test"]["score"] > 0.9
    )


def test_an_encoder_with_batch_normalisation_learns(trained):
    run = trained("ppo", True, f"agent.encoder={ROOT}/tests/objectives/tiny.py:Normalised")
    assert run.evaluate()["splits"]["test"]["score"] >= 0.9
