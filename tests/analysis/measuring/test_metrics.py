import json

import numpy as np
import pytest
import torch
from scipy import stats

from repscope import Transitions, UserError, measure, mutual_information
from repscope.analysis.arrays import normal_scores
from repscope.analysis.data.rows import draw_rows
from repscope.analysis.measuring.measurer import compression, generalisation_bound


@pytest.fixture(scope="module")
def walk():
    """Small steps in one of four directions, from anywhere. A third pixel shows the level."""
    rng = np.random.default_rng(0)
    steps, env_ids = 6, 400
    actions = rng.integers(4, size=(steps, env_ids))
    moves = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])[actions] * 0.01
    places = 255 * rng.random((env_ids, 2)) + np.cumsum(moves, axis=0) - moves
    levels = np.tile(rng.integers(5, size=env_ids), (steps, 1))
    return Transitions(
        observations=np.dstack([places, levels]).reshape(steps, env_ids, 3, 1, 1),
        actions=actions,
        rewards=places[..., 0],
        ended=np.tile(np.arange(steps)[:, None] == steps - 1, env_ids),
        levels=levels,
    )


def place(images):
    return images[:, :2, 0, 0]


def by_neighbours(result):
    return {
        name: {metric: entry["neighbours"] for metric, entry in entries.items()}
        for name, entries in result["encoders"].items()
    }


def run(transitions, encoders, **options):
    return measure(transitions, encoders, **{"rows": 400, "shuffles": 0} | options)


def test_each_metric_is_the_estimator_on_the_stated_variables(walk):
    result = run(walk, {"place": place}, discount=0.9, seed=3, k=4)
    rows = draw_rows(walk, 400, 0.9, seed=3)
    z, z_next = (
        place(each).astype(np.float32).astype(float)
        for each in (rows.observations, rows.next_observations)
    )
    v = stats.norm.ppf((stats.rankdata(rows.values) - 0.5) / 400)

    def nats(x, y, **options):
        return mutual_information(x, y, k=4, shuffles=0, groups=np.arange(400), **options).nats

    in_level = {"given": rows.levels, "discrete_given": True}
    expected = {
        "level": nats(z, rows.levels, discrete_y=True),
        "value": nats(z, v),
        "inverse": nats(np.hstack([z, z_next - z]), rows.actions, discrete_y=True),
        "forward": nats(z, z_next),
    }
    derived = result["derived"]["place"]["neighbours"]
    assert {m: e["nats"] for m, e in by_neighbours(result)["place"].items()} == pytest.approx(
        expected
    )
    assert derived["markov"] == pytest.approx(expected["inverse"] + expected["forward"])
    assert derived["value_given_level"]["nats"] == pytest.approx(nats(z, v, **in_level))
    assert derived["forward_given_level"]["nats"] == pytest.approx(nats(z, z_next, **in_level))
    assert result["rows_per_episode"] == 400 / rows.episodes
    json.dumps(result, allow_nan=False)


def test_encoders_show_what_they_hold_and_no_more(walk):
    encoders = {
        "place": place,
        "level": lambda x: x[:, 2],
        "dead": lambda x: torch.zeros(len(x), 8),
    }
    result = by_neighbours(run(walk, encoders, shuffles=5))
    assert result["place"]["inverse"]["nats"] == pytest.approx(np.log(4), abs=0.03)
    assert result["level"]["level"]["nats"] == pytest.approx(np.log(5), abs=0.03)
    assert result["level"]["level"]["compression"] == 1
    assert result["level"]["inverse"]["no_information"]
    assert [entry["nats"] for entry in result["dead"].values()] == [0, 0, 0, 0]


def test_a_unit_that_only_rounding_moves_is_dropped(walk):
    def noisy(images):
        return torch.cat([place(images), 1 + 1e-6 * torch.randn(len(images), 20)], dim=1)

    result = run(walk, {"clean": place, "noisy": noisy}, observation=False)["encoders"]
    assert result["noisy"] == result["clean"]


def test_each_distinct_image_is_encoded_once():
    seen = []

    def encoder(images):
        seen.extend(images.flatten().tolist())
        return images

    time = np.arange(60) % 6
    transitions = Transitions(
        observations=time.reshape(60, 1, 1, 1), actions=time % 2, rewards=time, ended=time == 5
    )
    result = run(transitions, {"encoder": encoder})
    assert sorted(seen[2 * 60 :]) == [0, 1, 2, 3, 4, 5]  # after two trials, to see if it samples
    assert list(result["encoders"]["encoder"]) == ["value", "inverse", "forward"]
    few_rows, few_episodes = result["notes"]
    assert few_rows.startswith("There are only 30 rows to measure, and not 400.")
    assert few_episodes.startswith("The rows come from few episodes")


def test_float_actions_are_continuous(walk):
    noisy = walk.actions + 0.01 * np.random.default_rng(0).normal(size=walk.actions.shape)
    fields = {name: getattr(walk, name) for name in ("observations", "rewards", "ended")}
    result = by_neighbours(run(Transitions(**fields, actions=noisy), {"place": place}))["place"]
    assert result["inverse"]["dropped"] == 0
    assert result["inverse"]["nats"] == pytest.approx(np.log(4), abs=0.1)


def test_normal_scores_share_ranks_and_tame_outliers():
    expected = stats.norm.ppf([0.125, 0.5, 0.5, 0.875])
    np.testing.assert_allclose(normal_scores(np.array([0, 1, 1, 1e9])), expected)


def test_compression_is_held_to_the_unit_interval_or_undefined():
    raw = {"nats": 2.0, "no_information": False}
    assert [compression({"nats": nats}, raw) for nats in (-0.1, 0.5, 3)] == [0, 0.25, 1]
    assert compression({"nats": 1}, {"nats": 0.01, "no_information": True}) is None
    assert compression({"nats": 1}, None) is None


def test_the_bound_worked_by_hand():
    assert generalisation_bound(1, 5, 50) == 2  # √(2 · 10² · 1 / 50)
    assert generalisation_bound(-0.1, 5, 50) == 0


@pytest.mark.parametrize(
    ("encoders", "message"),
    [
        ({"bad": lambda x: x / 0}, "encoder bad's output holds NaN"),
        ({"bad": lambda x: x[:1]}, "encoder bad gave shape"),
        ({"bad": 3}, "must be a module or a function"),
        ({"observation": place}, "kept for the raw observation"),
        ([place], "must be a dictionary"),
    ],
)
def test_a_bad_encoder_is_named(walk, encoders, message):
    with pytest.raises(UserError, match=message):
        run(walk, encoders)


def test_the_plain_figures_are_the_probes(walk):
    result = run(walk, {"place": place})
    entries, raw = result["encoders"]["place"], result["encoders"]["observation"]
    assert all(entry["nats"] == entry["probe"]["nats"] for entry in entries.values())
    markov = entries["inverse"]["nats"] + entries["forward"]["nats"]
    assert result["derived"]["place"]["markov"] == markov
    kept = min(1, entries["value"]["nats"] / raw["value"]["nats"])
    assert entries["value"]["compression"] == kept


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int64, torch.float16, torch.bool])
def test_the_type_of_a_latent_changes_nothing(walk, dtype):
    def typed(images):
        values = place(images).floor() - 128
        return values > 0 if dtype is torch.bool else values.to(torch.int64).to(dtype)

    exact = torch.float64 if dtype is torch.int64 else torch.float32
    result = run(walk, {"typed": typed, "float": lambda x: typed(x).to(exact)}, rows=150)
    for part in ("encoders", "geometry"):
        assert result[part]["typed"] == result[part]["float"]


def test_an_encoder_that_samples_draws_for_each_row_and_repeats_itself():
    cell = np.random.default_rng(0).integers(4, size=600)
    transitions = Transitions(
        observations=cell.reshape(-1, 1, 1, 1),
        actions=cell % 2,
        rewards=np.ones(600),
        ended=np.arange(600) % 6 == 5,
        targets={"cell": cell},
    )
    encoders = {"prior": lambda images: torch.randn(len(images), 4)}
    result = run(transitions, encoders, observation=False)
    assert result["targets"]["cell"]["prior"]["no_information"]
    torch.manual_seed(1)
    assert run(transitions, encoders, observation=False) == result
