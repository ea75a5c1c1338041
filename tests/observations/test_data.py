"""Saved latents, and offline data."""

import json
import warnings

import gymnasium
import numpy as np
import pytest
import torch

import repscope

QUICK = {"rows": 256, "shuffles": 0}
WEIGHTS = torch.randn(4, 3, generator=torch.Generator().manual_seed(0))


def encoder(observations):
    if isinstance(observations, dict):
        observations = torch.cat(list(observations.values()), dim=1)
    return (observations[:, :, None] * WEIGHTS).sum(dim=1).tanh()


@pytest.fixture(scope="module")
def data():
    """Random play of CartPole, as a replay buffer holds it."""
    env, generator, rows = gymnasium.make("CartPole-v1"), np.random.default_rng(0), []
    observation, _ = env.reset(seed=0)
    while len(rows) < 1500 or not rows[-1][3]:
        action = generator.integers(2)
        following, reward, ended, _, _ = env.step(action)
        rows.append((observation, action, reward, ended, following))
        observation = env.reset()[0] if ended else following
    names = "observations", "actions", "rewards", "ended", "next_observations"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def without(data, *names):
    return {name: each for name, each in data.items() if name not in names}


def measured(data, model=encoder):
    return repscope.measure(repscope.Transitions(**data), {"z": model}, **QUICK)


def nats(result, name="z"):
    return {k: (v["nats"], v["neighbours"]["nats"]) for k, v in result["encoders"][name].items()}


def test_the_same_steps_read_the_same_in_every_form(data):
    plain = without(data, "next_observations")
    halves = dict(zip("ab", np.split(data["observations"], 2, axis=1), strict=True))
    expected = measured(plain)
    assert list(nats(expected)) == ["value", "inverse", "forward"]
    for form in (
        plain | {"observations": halves},
        plain | {"observations": (*halves.values(),)},
        data,
    ):
        assert measured(form)["encoders"] == expected["encoders"]
    latents = encoder(torch.from_numpy(data["observations"]))
    assert nats(measured(without(plain, "observations"), latents)) == nats(expected)


def test_shuffled_transitions_keep_inverse_and_forward_and_say_what_they_lack(data):
    order = np.random.default_rng(0).permutation(len(data["ended"]))
    shuffled = {name: each[order] for name, each in data.items()}
    result = measured(shuffled)
    entries = result["encoders"]["z"]
    assert list(entries) == ["inverse", "forward"]
    assert entries["inverse"]["nats"] == pytest.approx(np.log(2), abs=0.08)
    assert entries["inverse"]["probe"]["held_out_by"] == "rows"
    assert any(note.startswith("value is left out") for note in result["notes"])

    returns = shuffled["observations"][:, 2]
    saved = measured(shuffled | {"returns": returns}, shuffled["observations"])
    assert (list(nats(saved)), nats(saved)["value"][0] > 1) == (["value"], True)
    with pytest.raises(repscope.UserError, match="not in time order"):
        measured(without(shuffled, "observations", "next_observations"), shuffled["observations"])


def test_without_flags_episodes_are_found_where_the_steps_break(data):
    steps = repscope.Transitions(**without(data, "ended"))
    np.testing.assert_array_equal(steps.ended[:-1, 0], data["ended"][:-1])
    entries = measured(without(data, "ended"))["encoders"]["z"]
    assert (list(entries), "held_out_by" in entries["forward"]["probe"]) == (
        ["inverse", "forward"],
        False,
    )


def test_a_stream_without_episodes_is_held_out_in_blocks(data):
    entries = measured(without(data, "ended", "next_observations", "actions"))["encoders"]["z"]
    assert {name: entry["probe"]["held_out_by"] for name, entry in entries.items()} == {
        "forward": "blocks"
    }


@pytest.mark.parametrize(
    ("change", "latents", "message"),
    [
        ({}, np.zeros((7, 3)), r"latents z has shape \(7, 3\), but rewards has"),
        ({}, 3, "must be a module or a function, or an array"),
        ({"observations": None, "next_observations": None}, encoder, "needs observations"),
        ({"observations": lambda x: {"a": x}}, encoder, "each of next_observations is"),
        ({"observations": lambda x: {"a": x * np.nan}}, encoder, r"observations\['a'\] holds NaN"),
    ],
)
def test_bad_data_is_named(data, change, latents, message):
    changed = {name: how and how(data[name]) for name, how in change.items()}
    with pytest.raises(repscope.UserError, match=message):
        measured(data | changed, latents)


def test_a_file_reads_as_its_arrays_do(data, cli, tmp_path):
    latents = encoder(torch.from_numpy(data["observations"])).numpy()
    arrays = {"latents.z": latents, "terminals": data["ended"], "notes": np.zeros(2)}
    np.savez(tmp_path / "steps.npz", actions=data["actions"], rewards=data["rewards"], **arrays)
    command = "measure", tmp_path / "steps.npz", "measurement.rows=256", "measurement.shuffles=0"
    status, output, error = cli(*command, "--json")
    assert (status, "not used: notes" in error) == (0, True)
    assert nats(json.loads(output)) == nats(measured(data))


def test_a_minari_dataset_reads_as_its_steps_do(data, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    with warnings.catch_warnings(action="ignore"):  # it asks for an author and the like
        minari = pytest.importorskip("minari")
        from minari.data_collector import EpisodeBuffer

        buffers = [
            EpisodeBuffer(
                observations=np.vstack(
                    [data["observations"][rows], data["next_observations"][rows[-1]]]
                ),
                actions=data["actions"][rows],
                rewards=data["rewards"][rows],
                terminations=data["ended"][rows],
                truncations=np.zeros(len(rows), bool),
            )
            for rows in np.split(
                np.arange(len(data["ended"])), np.flatnonzero(data["ended"])[:-1] + 1
            )
        ]
        minari.create_dataset_from_buffers("cartpole/random-v0", buffers, env="CartPole-v1")
    steps = repscope.Transitions.from_minari("cartpole/random-v0")
    assert nats(repscope.measure(steps, {"z": encoder}, **QUICK)) == nats(measured(data))


def test_saliency_of_a_linear_map_of_a_dictionary_is_its_closed_form(tmp_path):
    seen = {
        "a": np.array([[1.0, 2], [3, 4]]),
        "b": np.array([[5.0, 6], [7, 8]]),
        "label": np.array([0, 1]),
    }
    found = repscope.saliency(
        lambda o: torch.cat([o["a"], o["b"]], 1) @ WEIGHTS + o["label"][:, None], seen, baseline=0
    )
    assert list(found.attributions) == ["a", "b"]
    np.testing.assert_allclose(
        found.attributions["b"], seen["b"][:, None] * WEIGHTS[2:].T.numpy(), rtol=1e-5
    )
    assert (found.completeness_error < 1e-5, found.save(tmp_path / "bars.png").is_file()) == (
        True,
        True,
    )
