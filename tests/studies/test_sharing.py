"""Runs that differ only after their shift share the training before it."""

import itertools
import signal

import pytest

import repscope
from repscope.config.keys import read_overrides
from repscope.studies.jobs import grouped
from repscope.studies.plan import make_plan
from repscope.studies.running import make_launcher
from tests.training import in_process, results, train, weights, work_until_killed

STUDY = """preset = "shortcut"
seeds = [0]
[settings.runtime]
threads = 1
device = "cpu"
tensorboard = false
[methods.svea]
[methods."svea (uncorrelated)"]
env.test_correlation = 0.5
"""
SETTINGS = "steps=60", "env.time_limit=2"  # so that the episodes after the shift tell them apart
CORRELATIONS = {"svea": 0.05, "svea (uncorrelated)": 0.5}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    home = tmp_path_factory.mktemp("alone")
    for method, correlation in CORRELATIONS.items():
        out = home / method / "shortcut/seed-0"
        train(out, *SETTINGS, f"env.test_correlation={correlation}", preset="shortcut").measure()
    assert len({weights(run) for run in home.glob("*/*/*")}) == 2
    return results(home)


def request(file, out):
    plan = make_plan(file, out, read_overrides(SETTINGS), scale="smoke")
    return make_launcher("local", plan, keep_checkpoints=False).request(plan.jobs, 1)


def test_shared_training_gives_each_run_the_weights_log_and_results_of_its_own(cli, file, alone):
    command = "study", file, *SETTINGS, "--scale", "smoke", "--out", (out := file.with_name("out"))
    assert "1 of them can take their training" in cli(*command, "--dry-run")[1]
    assert cli(*command)[0] == 0
    assert results(out) == alone
    first, second = (out / method / "shortcut/seed-0" for method in CORRELATIONS)
    assert "takes its first 44 steps" in (second / "worker.log").read_text()
    seconds = [
        [row.get("seconds") for row in repscope.load_run(r).metrics] for r in (first, second)
    ]
    assert seconds[0][:-1] == seconds[1][:-1]


def survives(file, renames, alone):
    """False if the worker finished before that many renames."""
    out = file.with_name(f"out-{renames}")
    (process := in_process(work_until_killed, request(file, out), renames)).join()
    if process.exitcode == 0:
        return False
    assert process.exitcode == -signal.SIGKILL
    (process := in_process(work_until_killed, request(file, out), None)).join()
    assert (process.exitcode, results(out)) == (0, alone)
    return True


def test_a_kill_while_a_run_is_branched_changes_nothing(file, alone):
    assert survives(file, 14, alone)
    log = file.with_name("out-14") / "svea/shortcut/seed-0/worker.log"
    assert log.read_text().count("resuming") == 2  # to branch again, and then to finish


@pytest.mark.kills
def test_a_kill_before_any_one_file_is_in_place_changes_nothing(file, alone):
    assert next(n for n in itertools.count(1) if not survives(file, n, alone)) > 30


def test_the_run_that_is_further_on_leads(file, alone):
    ahead = file.with_name("out") / "svea (uncorrelated)/shortcut/seed-0"
    train(ahead, *SETTINGS, "env.test_correlation=0.5", "steps=22", preset="shortcut")
    (process := in_process(work_until_killed, request(file, file.with_name("out")), None)).join()
    assert process.exitcode == 0
    assert "from step 22" in (ahead / "worker.log").read_text()
    assert (
        "takes its first" in (file.with_name("out") / "svea/shortcut/seed-0/worker.log").read_text()
    )
    assert results(file.with_name("out")) == alone


@pytest.mark.parametrize(
    ("preset", "difference", "common", "sizes"),
    [
        ("shortcut", "env.test_correlation = 0.5", [], [2, 2]),
        ("shortcut", "env.test_correlation = 0.5", ["shift.step=0"], [1] * 4),
        ("shortcut", "env.correlation = 0.5", [], [1] * 4),
        ("shortcut", "runtime.chunk_size = 2", [], [1] * 4),
        ("gymnasium", "env.test_kwargs.g = 1", ["shift.step=128"], [2, 2]),
        (
            "gymnasium",
            "env.test_kwargs.g = 1",
            ["shift.step=128", "evaluation.interval=1"],
            [1] * 4,
        ),
        ("gymnasium", "env.kwargs.g = 1", ["shift.step=128"], [1] * 4),
    ],
)
def test_only_what_comes_after_the_shift_may_differ(file, preset, difference, common, sizes):
    file.write_text(f'preset = "{preset}"\nseeds = [0, 1]\n[methods.a]\n[methods.b]\n{difference}')
    options = {"scale": "smoke", "tasks": ["Pendulum-v1"] if preset == "gymnasium" else None}
    plan = make_plan(file, file.with_name("out"), read_overrides(common), **options)
    assert [len(group) for group in grouped(plan.jobs)] == sizes
