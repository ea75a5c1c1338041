"""Off-policy runs, and the correlation shift."""

import json
import shutil

import pytest
from PIL import Image

import repscope
from repscope.components.dotted import flatten
from repscope.config.experiment import resolve
from repscope.envs.suites.correlated.settings import ACTION_REPEATS
from repscope.store.checkpoints import load_checkpoint
from tests.agents.off_policy.making import METHODS
from tests.folders import EXAMPLES
from tests.training import untimed_log, weights

FIVE = ["drq", "svea", "curl", "ted", "cmid"]


def train(out, *overrides, preset="shortcut"):
    return repscope.train(preset, "runtime.device=cpu", *overrides, out=out, scale="smoke")


@pytest.mark.parametrize(("task", "repeat"), ACTION_REPEATS.items())
def test_correlated_has_the_published_settings(task, repeat):
    keys = resolve(
        {"preset": "correlated"}, "paper", {"env.task": task, "critic.objectives": "cmid"}
    )
    published = {
        "steps": 312_500 * repeat,
        "shift.step": 250_000 * repeat,
        "env": {
            "size": 84,
            "frame_stack": 3,
            "num_envs": 1,
            "correlation": 0.95,
            "test_correlation": 0.05,
        },
        "agent": {
            "algorithm": "svea",
            "per_frame": True,
            "batch_size": 128,
            "buffer_size": 100_000,
            "random_steps": 1000,
            "padding": 4,
        },
        "evaluation": {"interval": 1000 * repeat, "interval_episodes": 10, "episodes": 10},
        "critic.objectives.cmid": {
            "weight": 0.5 if task == "cartpole_swingup" else 0.1,
            "hidden_size": 1024,
        },
    }
    assert flatten(published).items() <= keys.config.flat().items()
    assert keys.modified == []
    assert keys.reduced_rates == {}


@pytest.mark.parametrize(
    ("preset", "scale", "overrides", "rates"),
    [
        ("correlated", "paper", {}, (1e-3, 1e-3)),
        ("correlated", "small", {}, (1e-4, 1e-5)),
        ("correlated", "small", {"critic.learning_rate": 3e-3}, (3e-3, 1e-5)),
        ("distractors", "small", {}, (1e-4, 1e-5)),
        ("shortcut", "small", {}, (1e-3, 1e-4)),
    ],
)
def test_cmid_has_gentler_rates_where_a_scale_reduces_its_sizes(preset, scale, overrides, rates):
    keys = resolve({"preset": preset, "critic.objectives": "cmid"}, scale, overrides).config.flat()
    cmid_rate = keys["critic.objectives.cmid.encoder_learning_rate"]
    assert (keys["critic.learning_rate"], cmid_rate) == rates


def test_cmids_per_frame_control_has_the_same_critics_rate():
    control = resolve({"preset": "correlated"}, "small", {"agent.per_frame": True})
    assert control.reduced_rates == {"critic.learning_rate": (1e-3, 1e-4)}


def test_a_run_says_that_its_scale_lowered_its_rates(tmp_path, capsys):
    keys = "critic.objectives=cmid", "env.size=24", "evaluation.interval=0", "shift.step=0"
    train(tmp_path, *keys, "measurement.interval=0", preset="correlated")
    assert (
        "at smoke scale, critic.learning_rate is 0.0001 in place of 0.001 and "
        "critic.objectives.cmid.encoder_learning_rate is 1e-05 in place of 0.001"
    ) in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "shortcut critic.objectives=cmid agent.per_frame=false",
            "cmid requires agent.per_frame=true",
        ),
        ("shortcut actor.objectives=mico", "Set agent.shared_encoder=false"),
        ("shortcut agent.rollout_length=8", "only on-policy agents have it, not svea"),
        ("shortcut actor.epochs=2", "has no epochs"),
        ("shortcut agent.convolutions=5", "too small for 5 convolutions"),
        ("shortcut agent.algorithm=swea", "Did you mean svea"),
        ("assembly agent.batch_size=8", "only off-policy agents have it, not ppo"),
        ("assembly agent.algorithm=sac", "sac needs continuous actions"),
        ("procgen critic.objectives=cmid agent.algorithm=svea", "svea needs continuous actions"),
        ("correlated agent.buffer_size=1G steps=8G", "Lower agent.buffer_size"),
    ],
)
def test_what_is_not_defined_is_refused_by_name(cli, tmp_path, arguments, message):
    status, _, error = cli("train", *arguments.split(), "--out", tmp_path / "run")
    assert (status, message in error, (tmp_path / "run").exists()) == (2, True, False), error


@pytest.mark.parametrize("method", FIVE)
@pytest.mark.parametrize("task", ACTION_REPEATS)
def test_each_method_runs_on_each_task(tmp_path, method, task):
    quick = (
        "env.size=32",
        "env.time_limit=16",
        "evaluation.interval=0",
        "env.variant=B",
        "env.colour=blue",
    )
    run = train(tmp_path, f"env.task={task}", *METHODS[method], *quick, preset="correlated")
    assert run.metrics[-1]["critic_loss"] > 0
    assert any(f"/{method}/" in name for name in run.metrics[-1]) == (method in FIVE[2:])
    assert run.evaluate()["step"] == 44 * ACTION_REPEATS[task]


@pytest.mark.parametrize("method", ["curl", "ted", "cmid"])
def test_resume_is_exact_before_at_and_after_the_shift(tmp_path, method):
    settings = *METHODS[method], "agent.buffer_size=30", "shift.step=50", "runtime.log_interval=1"
    settings += ("evaluation.interval=0",)
    train(tmp_path / "alone", *settings, "steps=70")
    for steps in (33, 45, 50, 57, 70):
        train(tmp_path / "stopped", *settings, f"steps={steps}")
    assert weights(tmp_path / "stopped") == weights(tmp_path / "alone")
    assert untimed_log(tmp_path / "stopped") == untimed_log(tmp_path / "alone")


def test_the_zero_shot_score_is_of_weights_that_saw_no_test_data(cli, tmp_path):
    settings = "env.correlation=1.0", "env.test_correlation=0.0", "shift.step=60"
    run, before = (train(tmp_path / str(n), *settings, f"steps={n}") for n in (120, 60))
    assert (run.step, run.evaluate()) == (
        60,
        before.evaluate() | {"modified": run.evaluate()["modified"]},
    )
    assert (run.path / "snapshots/step-60.safetensors").read_bytes() == weights(before.path)
    steps = [
        json.loads(cli("evaluate", run.path, *at, "--json")[1])["step"]
        for at in ([], ["--at", "shift"], ["--at", "final"])
    ]
    assert steps == [60, 60, 120]
    assert json.loads((run.path / "evaluation.json").read_text())["step"] == 60
    levels = [
        e[1]
        for e in load_checkpoint(run.path / "checkpoints")["learner"]["collector"]["episodes"][
            "recent"
        ]
    ]
    assert [level in (0, 3) for level in levels] == [True] * 3 + [False] * 3
    logged = {
        row["step"]: row["evaluation/test_return"]
        for row in run.metrics
        if "evaluation/test_return" in row
    }
    assert list(logged) == [0, 22, 44, 60, 66, 88, 110, 120]
    assert logged[60] == run.evaluate()["splits"]["test"]["mean_return"]


def test_weights_that_trained_on_test_data_never_stand_in_for_the_shifts(cli, tmp_path):
    saved = train(tmp_path).evaluate()
    shutil.rmtree(tmp_path / "snapshots")
    assert "kept no weights at shift. Choose from: final" in cli("evaluate", tmp_path)[2]
    assert repscope.load_run(tmp_path, at="final").evaluate()["step"] == 48
    assert json.loads((tmp_path / "evaluation.json").read_text()) == saved


def test_a_run_without_a_shift_has_no_weights_there(cli, smoke_run):
    assert "kept no weights at shift" in cli("evaluate", smoke_run, "--at", "shift")[2]


def test_scenarios_are_weighted_as_their_correlation_says(tmp_path):
    result = train(tmp_path, "env.correlation=0.8", "env.test_correlation=0.4").evaluate()
    a_blue, a_green, b_blue, b_green = (each["score"] for each in result["scenarios"].values())
    assert len({a_blue, a_green, b_blue, b_green}) == 4
    rhos = {"train": 0.8, "test": 0.4, "training": 0.8, "reversed": 0.2, "uncorrelated": 0.5}
    for name, summary in (result["splits"] | result["correlations"]).items():
        expected = rhos[name] / 2 * (a_blue + b_green) + (1 - rhos[name]) / 2 * (a_green + b_blue)
        assert summary["score"] == pytest.approx(expected)


def test_svea_learns_the_colour_first(tmp_path):
    """The quick form of the shortcut's result: 500 updates."""
    run = repscope.train("shortcut", "steps=2500", "evaluation.interval=0", out=tmp_path)
    scores = {name: each["score"] for name, each in run.evaluate()["scenarios"].items()}
    assert (scores["A blue"] + scores["B green"]) / 2 > 0.85
    assert (scores["A green"] + scores["B blue"]) / 2 < 0.5


def test_a_collapse_is_warned_of(tmp_path, capsys):
    (tmp_path / "blank.py").write_text(
        "import torch\nclass Blank(torch.nn.Module):\n"
        "    def __init__(self, shape): super().__init__()\n"
        "    def forward(self, images): return 0 * images.flatten(1)\n"
    )
    run = train(
        tmp_path / "run", f"agent.encoder={tmp_path}/blank.py:Blank", "critic.objectives=cmid"
    )
    assert run.metrics[-1]["feature_deviation"] < 1e-6
    assert capsys.readouterr().err.count("critic encoder has collapsed") == 1


def test_an_own_environment_gets_a_zero_shot_score_and_its_factors(cli, tmp_path):
    environment = f"env.task={EXAMPLES}/cue.py:Cue", "env.size=0", "env.test_kwargs.agreement=0.05"
    run = train(
        tmp_path, *environment, "critic.objectives=cmid", "shift.step=44", preset="gymnasium"
    )
    assert "the shift (zero-shot)" in cli("evaluate", tmp_path)[1]
    red = run.measure()["factors"]["red"]["critic"]
    assert (60 < red["neighbours"]["rows"] <= 8 * 13, len(red["features"])) == (
        True,
        56,
    )  # one row a level
    assert red["neighbours"]["nats"] > 0.3
    assert "lean" in cli("measure", tmp_path)[1]


def test_an_objective_that_asks_for_what_the_agent_lacks_is_stopped_at_the_start(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import repscope\nclass Mine(repscope.Objective):\n"
        "    def loss(self, batch): return {'loss': batch.policy(batch.latents).mean.sum()}\n"
    )
    mine = f"critic.objectives.mine.class={tmp_path}/mine.py:Mine"
    status, _, error = cli("train", "shortcut", mine, "--out", tmp_path / "run")
    assert (status, "latents have no policy" in error, (tmp_path / "run").exists()) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("preset", "settings", "encoders", "body"),
    [
        ("assembly", [], ["shared"], False),
        ("shortcut", ["critic.objectives=ted"], ["shared"], True),
        (
            "correlated",
            ["critic.objectives=cmid", "env.size=32", "evaluation.interval=0"],
            ["actor", "critic"],
            True,
        ),
        ("distractors", ["env.size=16", "agent.encoder=small", "steps=1"], ["shared"], True),
    ],
)
def test_any_run_has_saliency(cli, tmp_path, preset, settings, encoders, body):
    train(tmp_path, *settings, preset=preset)
    result = json.loads(cli("saliency", tmp_path, "--json")[1])
    assert (list(result["encoders"]), list(result["outputs"])) == (encoders, ["value", "action"])
    for entry in (result["encoders"] | result["outputs"]).values():
        with Image.open(tmp_path / entry["picture"]) as image:
            assert image.width > 600
        assert max(entry["totals"]) > 0
        assert 0 < entry["on_body"] <= 1 if body else entry["on_body"] is None
    assert "completeness error" in cli("saliency", tmp_path)[1]
