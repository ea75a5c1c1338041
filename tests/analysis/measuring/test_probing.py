"""Probes, targets and layers, as `measure` and `compare` give them."""

import numpy as np
import pytest
import torch
from torch import nn

import repscope
from repscope.analysis.data.rows import draw_rows, pool_rows
from repscope.analysis.encoding.layers import pooled

QUICK = {"rows": 600, "shuffles": 0, "observation": False}


def episodes(seed=0, count=150, length=9, **more):
    """Pixel 0 shows the level, pixel 1 the action to come, and the rest a code for the episode."""
    rng = np.random.default_rng(seed)
    levels, actions = rng.integers(4, size=count), rng.integers(2, size=(length, count))
    images = rng.integers(256, size=(count, 10)) + rng.normal(size=(length, count, 10))
    images[..., 0], images[..., 1] = 60 * levels, 255 * actions
    rewards, ended = np.zeros((length, count)), np.zeros((length, count), bool)
    rewards[-1], ended[-1] = rng.normal(size=count), True
    arrays = {"actions": actions, "rewards": rewards, "ended": ended}
    arrays |= {"levels": np.tile(levels, (length, 1)), "targets": {"shade": images[..., 2]}}
    return repscope.Transitions(observations=images[:, :, None, None], **arrays | more)


def code(images):
    return images.flatten(1)[:, 2:]


def facts(images):
    return images.flatten(1)[:, :2]


@pytest.fixture(scope="module")
def result():
    return repscope.measure(episodes(), {"code": code, "facts": facts}, **QUICK | {"shuffles": 10})


@pytest.mark.parametrize("metric", ["level", "value"])
def test_recognising_the_episode_is_no_information(result, metric):
    entry = result["encoders"]["code"][metric]
    neighbours = entry["neighbours"]
    assert entry["nats"] < 0.05 < 0.5 < neighbours["nats"]
    assert (neighbours["no_information"], entry["probe"]["no_information"]) == (True, True)
    assert abs(neighbours["across_episodes"]) < 0.3
    assert entry["probe"]["groups"] == 150


def test_what_an_encoder_holds_is_read(result):
    held = result["encoders"]["facts"]
    assert held["level"]["probe"]["nats"] == pytest.approx(np.log(4), abs=0.05)
    assert held["inverse"]["probe"]["nats"] == pytest.approx(np.log(2), abs=0.05)
    assert held["level"]["neighbours"]["no_information"] is False
    assert result["targets"]["shade"]["facts"]["no_information"]


def test_a_target_that_is_one_of_the_units_is_read():
    found = repscope.measure(episodes(count=400), {"code": code}, **QUICK)["targets"]["shade"]
    assert found["code"]["r2"] > 0.9  # a line through uniform values has 3 / π


def test_the_probes_change_no_estimate_of_the_paper(result):
    plain = repscope.measure(episodes(), {"code": code}, probes=False, **QUICK)["encoders"]["code"]
    for metric, entry in plain.items():
        probed = result["encoders"]["code"][metric]
        assert entry["neighbours"]["nats"] == probed["neighbours"]["nats"]
        assert (entry["nats"], entry["probe"]) == (None, None)


def test_too_few_episodes_and_levels_seen_once_are_said():
    one = repscope.measure(episodes(count=1, length=41), {"code": code}, **QUICK)
    assert [entry["probe"] for entry in one["encoders"]["code"].values()] == [None] * 4
    assert any("value was not probed" in note for note in one["notes"])
    own = episodes(count=30, levels=np.tile(np.arange(30), (9, 1)))
    alone = repscope.measure(own, {"code": code}, **QUICK)
    assert alone["encoders"]["code"]["level"]["probe"] is None
    assert any("100% of the rows no other episode" in note for note in alone["notes"])


def test_play_goes_on_until_each_level_has_episodes_and_keeps_only_the_rows():
    def collected(**options):
        with repscope.make_env("assembly", num_levels=40, num_envs=8) as env:
            return repscope.collect(env, lambda o: np.ones(len(o), int), steps=256, **options)

    plain, longer = collected(level_rows=0), collected(level_rows=300)
    assert collected()._level_rows is not None
    np.testing.assert_array_equal(plain.observations, longer.observations)
    images, levels, episode_ids = longer._level_rows
    assert (len(images), len(set(episode_ids)) > 120) == (300, True)
    specifications = images[:, :, 0].reshape(300, -1)
    for column, same in ((levels, specifications), (episode_ids, levels)):
        assert all(len(np.unique(same[column == each], axis=0)) == 1 for each in set(column))
    short, long = (
        repscope.measure(steps, {"top": lambda o: o[:, :, 0]}, **QUICK)["encoders"]["top"]["level"]
        for steps in (plain, longer)
    )
    assert short["neighbours"] == long["neighbours"]
    assert long["nats"] > short["nats"] + 1


class Forgetful(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.ModuleDict({"all": nn.Flatten(), "twice": nn.ReLU(inplace=True)})

    def forward(self, images):
        everything = self.body.all(images)
        return self.body.twice(self.body.twice(everything.mul_(torch.arange(10) > 1)))


def test_a_layer_is_read_before_what_follows_overwrites_it():
    layers = repscope.measure(episodes(), {"mine": Forgetful()}, layers=["all"], **QUICK)["layers"]
    assert list(layers["mine"]) == ["all", "latent"]
    assert layers["mine"]["all"]["inverse"]["nats"] > 0.6
    assert layers["mine"]["latent"]["inverse"]["no_information"]


@pytest.mark.parametrize(
    ("encoder", "layers", "message"),
    [
        (Forgetful(), ["body.al"], "Did you mean body.all"),
        (Forgetful(), ["twice"], "must run once"),
        (Forgetful(), True, "Name the submodules"),
        (code, ["all"], "must be a module"),
    ],
)
def test_a_layer_that_cannot_be_read_is_named(encoder, layers, message):
    with pytest.raises(repscope.UserError, match=message):
        repscope.measure(episodes(count=20), {"mine": encoder}, layers=layers, **QUICK)


@pytest.mark.parametrize(
    "shape", [(16, 32, 32), (32, 39, 39), (3, 4, 900), (2048, 2, 2), (197, 384), (5000,)]
)
def test_wide_activations_are_averaged_down(shape):
    found = pooled(torch.full((2, *shape), 3.0))
    assert 512 <= found.shape[1] <= 1024
    assert (found == 3).all()


def test_pooled_rows_are_an_equal_share_of_each_agents():
    parts = [draw_rows(episodes(seed, count), 600, 0.9, 0) for seed, count in ((0, 150), (1, 50))]
    rows = pool_rows(parts, 600)
    np.testing.assert_array_equal(rows.values, np.r_[parts[0].values[:200], parts[1].values[:200]])
    assert not set(rows.episode_ids[:200]) & set(rows.episode_ids[200:])


def test_any_models_are_compared_on_the_same_rows(tmp_path):
    encoders = {"code": code, "turned": lambda o: -3 * code(o).flip(1), "facts": facts}
    result = repscope.compare(
        episodes(0),
        episodes(1),
        encoders=encoders,
        settings=["measurement.rows=400"],
        out=tmp_path / "a.png",
    )
    assert result["cka"]["code"] == pytest.approx({"code": 1, "turned": 1, "facts": 0}, abs=0.05)
    assert (result["rows"], (tmp_path / "a.png").stat().st_size > 5000) == (400, True)
