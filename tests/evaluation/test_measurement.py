"""Probes, layers, targets and comparisons of real runs, from the command line."""

import json
import shutil

import numpy as np
import pytest

import repscope
from repscope.envs.suites.assembly import parts_left, right_action
from tests.envs.scripted import prepare
from tests.folders import EXAMPLES
from tests.training import train


def test_layers_are_added_to_a_measurement_and_then_kept(cli, smoke_run, tmp_path):
    folder = shutil.copytree(smoke_run, tmp_path / "run")
    plain = json.loads(cli("measure", folder, "--json")[1])
    deep = json.loads(cli("measure", folder, "--layers", "--json")[1])
    assert (deep["encoders"], deep["modified"]) == (plain["encoders"], [])
    assert list(deep["layers"]["critic"]) == ["stage 1", "stage 2", "latent"]
    linear = deep["encoders"]["actor"]["forward"]["probe"]["linear"]
    assert deep["layers"]["actor"]["latent"]["forward"]["nats"] == pytest.approx(linear, abs=0.3)
    out = cli("measure", folder)[1]
    assert out.index("Probes") < out.index("Neighbours") < out.index("critic: stage 2")
    page = repscope.write_report(folder).read_text()
    assert all(
        f"figure-{name}" in page for name in ("information", "depth", "similarity", "latent-map")
    )


@pytest.mark.parametrize(
    ("preset", "keys", "layers"),
    [
        ("assembly", ["agent.encoder=impala"], ["stage 1", "stage 2", "stage 3"]),
        ("shortcut", ["agent.per_frame=true"], ["stage 1", "stage 2"]),
        (
            "assembly",
            [f"agent.encoder={EXAMPLES}/flat.py:Flat", "measurement.layers=layers.2"],
            ["layers.2"],
        ),
    ],
)
def test_each_kind_of_encoder_has_layers(tmp_path, preset, keys, layers):
    found = train(tmp_path, "measurement.layers=true", *keys, preset=preset).measure()["layers"]
    assert [list(each) for each in found.values()] == [[*layers, "latent"]] * len(found)


def test_the_true_state_is_what_the_observation_shows():
    with repscope.make_env("assembly") as env:
        steps = repscope.collect(env, lambda o: np.ones(len(o), int), steps=640)
    images = steps.observations.reshape(-1, *env.observation_shape)
    assert steps.targets["defective"].ravel().tolist() == right_action(images).tolist()
    assert steps.targets["parts_left"].ravel().tolist() == parts_left(images).tolist()


def test_targets_come_from_an_environments_info(tmp_path):
    keys = {"env": prepare(finish=lambda r: (*r[:4], {"lives": 1})), "measurement.targets": "lives"}
    with pytest.raises(repscope.UserError, match="has no lives in its info"):
        repscope.train("gymnasium", keys, out=tmp_path, scale="smoke")
    (tmp_path / "own.py").write_text(
        (EXAMPLES / "cue.py").read_text().replace('{"factors": {', '{"age": 7, "targets": {')
    )
    with repscope.make_env("gymnasium", task=f"{tmp_path}/own.py:Cue", size=0) as env:
        steps = repscope.collect(env, lambda o: np.ones((len(o), 1)), steps=128, info=["age"])
    assert (steps.targets["lean"] == steps.rewards).all()
    assert (steps.targets["age"] == 7).all()


def test_runs_are_compared_on_the_same_observations(cli, smoke_run, tmp_path):
    first, twin = (shutil.copytree(smoke_run, tmp_path / name) for name in ("a=1", "twin"))
    command = "compare", first, twin, "measurement.rows=96", "--out", tmp_path / "cka.png"
    result = json.loads(cli(*command, "--json")[1])
    assert result["encoders"]["a=1/critic"] == result["encoders"]["twin/critic"]
    assert (result["cka"]["a=1/actor"]["twin/actor"], result["rows"]) == (pytest.approx(1), 96)
    assert result["cka"]["a=1/actor"]["twin/critic"] < 0.99
    assert "twin/critic" in cli(*command)[1]
    other = train(tmp_path / "other", "env.num_levels=3").path
    for runs, message in (([first, other], "env.num_levels is 200"), ([first, first], "twice")):
        status, _, error = cli("compare", *runs, "--out", tmp_path / "cka.png")
        assert (status, message in error) == (2, True)


def test_saved_arrays_are_probed(cli, tmp_path):
    rng = np.random.default_rng(0)
    episode = np.arange(600) // 6
    x, y = rng.normal(size=(100, 8))[episode], rng.integers(3, size=100)[episode]
    np.savez(file := tmp_path / "a.npz", x=x, y=y, episode=episode)
    arguments = file, "--x", "x", "--y", "y", "--discrete", "y", "--groups", "episode"
    found = json.loads(cli("probe", *arguments, "--json")[1])
    assert found["nats"] == repscope.probe(x, y, groups=episode, discrete_y=True).nats
    assert "no information found" in cli("probe", *arguments)[1]
    assert json.loads(cli("mi", *arguments, "--json")[1])["no_information"]
