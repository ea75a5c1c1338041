import json
import shutil
import sys

import numpy as np
import pytest

import repscope
from repscope.envs.envpool_loader import load_envpool
from tests.folders import contents


@pytest.fixture
def here(tmp_path, monkeypatch, smoke_run):
    """A working folder with a finished run, some arrays and a user's own files."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(smoke_run, "run")
    rng = np.random.default_rng(0)
    label = rng.integers(3, size=200)
    z = label[:, None] + rng.normal(size=(200, 4))
    np.savez("arrays.npz", z=z, label=label, v=z[:, 0], holed=np.where(z > 3, np.nan, z))
    np.savez("pickled.npz", z=np.array([{}] * 5), v=np.arange(5))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/config.toml").write_text("my own notes")
    return tmp_path


@pytest.fixture
def without_envpool(monkeypatch):
    load_envpool.cache_clear()
    monkeypatch.setitem(sys.modules, "envpool", None)


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_train_evaluate_and_measure(cli, here):
    status, out, _ = cli("train", "assembly", "seed=1", "--out", "new run", "--scale", "smoke")
    assert (status, "smoke scale, unmodified" in out) == (0, True)
    assert "is complete" in cli("train", "new run")[2]

    evaluation = strict_json(cli("evaluate", "new run", "--json")[1])
    assert evaluation == strict_json((here / "new run/evaluation.json").read_text())
    assert {name: s["episodes"] for name, s in evaluation["splits"].items()} == {
        "train": 4,
        "test": 4,
    }

    result = strict_json(cli("measure", "new run", "--json")[1])
    assert (result["step"], list(result["encoders"])) == (
        256,
        ["shared", "untrained", "observation"],
    )
    for entries in result["encoders"].values():
        assert list(entries) == ["level", "value", "inverse", "forward"]
        assert all({"nats", "shuffled"} <= set(entry["neighbours"]) for entry in entries.values())
    assert f"{result['encoders']['shared']['forward']['nats']:z.2f}" in cli("measure", "new run")[1]


def test_mi_gives_what_python_gives(cli, here):
    with np.load("arrays.npz") as arrays:
        expected = repscope.mutual_information(
            arrays["z"], arrays["v"], given=arrays["label"], discrete_given=True
        )
    command = "mi", "arrays.npz", "--x", "z", "--y", "v", "--given", "label", "--discrete", "label"
    assert strict_json(cli(*command, "--json")[1]) == vars(expected)
    assert f"I(z; v | label) = {expected.nats:.3f} nats" in cli(*command)[1]


def test_list_shows_presets_and_keys(cli):
    assert all(name in cli("list")[1] for name in ("assembly", "procgen"))
    lines = cli("list", "procgen", "agent.shared_encoder=false")[1].splitlines()
    assert ["critic.epochs", "9", "The"] in [line.split()[:3] for line in lines]


def test_doctor_tries_procgen(cli):
    status, out, _ = cli("doctor")
    assert (status, "observes a 3 × 64 × 64 image" in out) == (0, True)


def test_a_missing_extra_is_named_with_its_fix(cli, here, without_envpool):
    status, _, error = cli("train", "procgen", "--out", "new")
    assert (status, 'pip install ".[procgen]"' in error) == (2, True)
    assert not (here / "new").exists()
    status, out, _ = cli("doctor")
    assert (status, 'pip install ".[procgen]"' in out) == (0, True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train assembly actor.lerning_rate=1 --out new", "Did you mean actor.learning_rate?"),
        ("train assembly steps=-1 --out new", "steps must be greater than 0"),
        (
            "train assembly env.num_envs=4 agent.rollout_length=25 --out new",
            "env.num_envs × agent.rollout_length = 100 does not divide into 8 minibatches",
        ),
        ("train assembly seed=1 --out run --scale smoke", "seed: 0 there, 1 here"),
        ("train procgen --out run", "preset: assembly there, procgen here"),
        ("train run seed=1", "holds another experiment"),
        ("train run --scale paper", "is at smoke scale"),
        ("train run --out new", "goes on in its own folder"),
        ("train assembly --out mine", "is not empty"),
        ("train assembly --out arrays.npz/run", "is a file"),
        ("train assembly", "needs a folder"),
        ("train asembly --out new", "Did you mean assembly?"),
        ("train gone.toml --out new", "cannot read gone.toml"),
        ("train assembly --scale huge --out new", "unknown scale huge"),
        ("train assembly runtime.device=cuda:99 --out new", "Set runtime.device=auto"),
        (
            "train procgen agent.algorithm=ppg agent.auxiliary_rollouts=10k steps=1G --out new",
            "this run needs about 2,014.",
        ),
        ("measure run measurement.steps=100M", "measuring needs about"),
        ("evaluate mine", "is not a run folder"),
        ("measure gone", "does not exist"),
        ("measure run --at 7", "kept no weights at 7. Choose from: 0, 128, final."),
        ("measure run measurement.row=9", "Did you mean measurement.rows?"),
        ("mi arrays.npz --x holed --y v", "the array holed holds NaN"),
        ("mi arrays.npz --x z --y labels", "Did you mean label?"),
        ("mi arrays.npz --x z --y v --discrete label", "none of the arrays in use"),
        ("mi pickled.npz --x z --y v", "cannot read the array z"),
        ("mi mine/config.toml --x z --y v", "is not a whole .npz file"),
        ("preview assembly --out arrays.npz", "must name a .png file"),
        ("list procgem", "Did you mean procgen?"),
    ],
)
def test_a_mistake_gets_a_short_message_and_changes_nothing(cli, here, command, message):
    before = contents(here)
    status, out, error = cli(*command.split())
    assert (status, out) == (2, "")
    assert error.startswith("error: ")
    assert message in error
    assert len(error) < 300
    assert contents(here) == before
    assert not (here / "new").exists()


def test_a_real_divergence_exits_with_its_term(cli, here):
    command = "train", "assembly", "actor.learning_rate=1e30", "--scale", "smoke", "--out", "new"
    status, _, error = cli(*command)
    assert status == 1
    assert "training diverged: the term policy_loss became nan" in error
