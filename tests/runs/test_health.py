import numpy as np
import pytest
import torch

import repscope
from repscope.analysis.geometry.shape import effective_rank
from repscope.envs.actions import Box, Discrete
from repscope.runs.health import CollapseWatch, StuckPolicyWatch


def warnings(capsys, *history):
    watch = CollapseWatch(["critic"], [], "Lower it.")
    keys = (
        "critic/effective_rank",
        "critic/dormant_share",
        "critic/relative_spread",
        "critic/spread",
    )
    for step, row in enumerate(history, 1):
        watch.add(step, dict(zip(keys, row, strict=False)), last=step == len(history))
    return [
        line.split("collapsed")[0].split(maxsplit=3)[3]
        for line in capsys.readouterr().err.splitlines()
    ]


@pytest.mark.parametrize("fallen", [(3, 0, 0.9), (30, 0.95, 0.9), (35, 0, 0.1)])
def test_each_kind_of_collapse_is_warned_of_as_it_begins_and_if_it_lasts(capsys, fallen):
    assert warnings(capsys, (40, 0.1, 1), fallen, fallen, fallen) == [
        "2 the critic encoder may have ",
        "4 the critic encoder has ",
    ]
    assert len(warnings(capsys, (40, 0.1, 1), fallen, (20, 0.2, 0.8))) == 1


def test_specialising_and_a_quiet_start_are_no_collapse(capsys):
    assert not warnings(capsys, (44, 0.1, 1.1), (14, 0.55, 0.6))
    assert not warnings(capsys, (20, 0, 0.18), (20, 0, 0.17))
    assert not warnings(capsys, (97, 0.43, 0.26), (77, 0.54, 0.104))  # PPO learning distractors


def test_features_have_shrunk_only_if_their_spread_fell_and_not_if_their_mean_grew(capsys):
    start = 100, 0.05, 1.19, 0.44
    assert not warnings(capsys, start, (53, 0.17, 0.19, 0.89))  # SAC learning HalfCheetah
    assert warnings(capsys, start, (53, 0.17, 0.19, 0.07)) == ["2 the critic encoder has "]


def test_the_log_has_each_encoders_geometry(smoke_run):
    run = repscope.load_run(smoke_run)
    with run.make_env() as env, torch.no_grad():
        images = np.concatenate([env.reset() for _ in range(16)])
        for name, encoder in run.encoders.items():
            latents, logged = encoder(images).numpy(), run.metrics[-1]
            rank, spread = effective_rank(latents), latents.std(axis=0).mean()
            assert logged[f"{name}/effective_rank"] == pytest.approx(rank, rel=0.2)
            assert logged[f"{name}/spread"] == pytest.approx(spread, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "collapses"), [(1e-3, True), (1e-4, False)])
def test_cmids_plateau_is_noticed(tmp_path, capsys, rate, collapses):
    keys = "steps=800 agent.random_steps=500 shift.step=0 evaluation.interval=0"
    keys += " runtime.log_interval=100"
    cmid = {"critic.objectives.cmid": {"encoder_learning_rate": rate, "sampled": True}}
    repscope.train("shortcut", *keys.split(), cmid, out=tmp_path)
    assert ("critic encoder has collapsed" in capsys.readouterr().err) == collapses


STUCK = "the policy can no longer change"
BOX = Box((-1.0,), (1.0,))


def row(entropy=0.5, kl=0.01, **others):
    return {"entropy": entropy, "approximate_kl": kl} | others


def stuck_warnings(capsys, actions, rows, anneal_steps=0, resumed_at=0):
    """The steps at which the watch warns, with one row a step."""
    rows = [each | {"step": step} for step, each in enumerate(rows, 1)]
    watch = StuckPolicyWatch(actions, anneal_steps, rows[:resumed_at])
    for each in rows[resumed_at:]:
        watch.add(each["step"], each, last=each is rows[-1])
    return [int(line.split()[3]) for line in capsys.readouterr().err.splitlines() if STUCK in line]


@pytest.mark.parametrize(
    ("actions", "stuck"),
    [
        (BOX, row(kl=0, mean_return=-100)),
        (Discrete(2), row(entropy=0, score=0.2)),
        (Discrete(2), row(entropy=1e-6, mean_return=-290)),
    ],
)
def test_a_stuck_policy_is_reported_as_it_happens_and_at_the_end(capsys, actions, stuck):
    rows = [row(mean_return=-300)] + [stuck] * 6
    assert stuck_warnings(capsys, actions, rows) == [4, 7]
    assert stuck_warnings(capsys, actions, rows, resumed_at=3) == [4, 7]
    assert stuck_warnings(capsys, actions, [*rows, row()]) == [4]


@pytest.mark.parametrize(
    ("actions", "rows", "anneal_steps"),
    [
        (Discrete(2), [row()] + [row(entropy=0, kl=0, score=1)] * 5, 0),
        (Discrete(2), [row(mean_return=20)] + [row(entropy=0, mean_return=500)] * 5, 0),
        (BOX, [row(entropy=-3)] * 5, 0),
        (BOX, [row(kl=1e-9)] * 5, 0),
        (BOX, [row(kl=0.01 * (1 - step / 5000) ** 2) for step in range(5000)], 5000),
        (BOX, [row(), row(kl=0), row(kl=0)] * 3, 0),
    ],
    ids=["solved", "solved without a score", "narrow", "tiny rate", "annealed", "brief"],
)
def test_a_policy_that_is_solved_or_still_learns_is_not(capsys, actions, rows, anneal_steps):
    assert not stuck_warnings(capsys, actions, rows, anneal_steps)


@pytest.mark.parametrize("preset", ["assembly", "shortcut"])
@pytest.mark.parametrize(("rate", "sticks"), [(3.0, True), (5e-4, False)])
def test_a_run_whose_rate_is_far_too_high_is_told_so(tmp_path, capsys, preset, rate, sticks):
    keys = "agent.algorithm=ppo", f"actor.learning_rate={rate}", "steps=1024"
    quiet = "measurement.interval=0", "evaluation.interval=0"
    repscope.train(preset, *keys, *quiet, out=tmp_path, scale="smoke")
    assert (STUCK in capsys.readouterr().err) == sticks
