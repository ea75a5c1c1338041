"""The whole path, on the assembly line."""

import pytest

import repscope


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return {
        shared: repscope.train(
            "assembly", {"agent.shared_encoder": shared}, out=tmp_path_factory.mktemp("run")
        )
        for shared in (True, False)
    }


@pytest.mark.parametrize("shared", [True, False])
def test_ppo_solves_unseen_levels(runs, shared):
    assert runs[shared].evaluate()["splits"]["test"]["score"] >= 0.9


def test_decoupled_encoders_specialise(runs):
    encoders = runs[False].measure("measurement.rows=2048", "measurement.shuffles=0")["encoders"]
    actor, critic = ({m: e["nats"] for m, e in encoders[n].items()} for n in ("actor", "critic"))
    assert actor["inverse"] > critic["inverse"]
    assert actor["value"] < critic["value"]
    assert actor["forward"] < critic["forward"]
