"""Sweeps, choosing among them, and studies whose runs start from each other."""

import json

import pytest
import torch

import repscope
from repscope.config.keys import read_sweeps
from repscope.report.data.reading import compare
from repscope.store.manifest import write_manifest
from repscope.studies.jobs import grouped
from repscope.studies.plan import make_plan
from repscope.studies.running import jobs_left
from repscope.studies.worker import complete_run
from tests.agents.making import flat
from tests.folders import EXAMPLES

STUDY = """
preset = "assembly"
[sweep]
actor.learning_rate = [1e-3, 1e-2]
critic.objectives.mico.weight = [0.1, 1]
[methods.ppo]
[methods.fixed]
actor.learning_rate = 5e-4
[methods.mico]
critic.objectives = "mico"
[methods.ppg]
agent.algorithm = "ppg"
sweep.actor.learning_rate = [3e-3]
"""


@pytest.fixture
def plan(tmp_path):
    def make(text=STUDY, overrides=None, out="out", **options):
        (tmp_path / "study.toml").write_text(text)
        return make_plan(
            tmp_path / "study.toml", tmp_path / out, overrides or {}, **{"seeds": [0]} | options
        )

    return make


def carry_out(plan):
    write_manifest(plan.out, plan.manifest)
    for group in grouped(plan.jobs):
        for job in group:
            complete_run(job.experiment, job.folder, keep_checkpoints=False)


def test_each_method_runs_at_the_points_that_apply_to_it(plan):
    jobs = {job.name.method: job.experiment.config.flat() for job in plan().jobs}
    mico = "critic.objectives.mico.weight"
    expected = {f"ppo actor.learning_rate={rate}": (rate, None) for rate in (1e-3, 1e-2)}
    expected |= {"fixed": (5e-4, None), "ppg actor.learning_rate=0.003": (3e-3, None)}
    expected |= {
        f"mico actor.learning_rate={rate} {mico}={weight}": (rate, weight)
        for rate in (1e-3, 1e-2)
        for weight in (0.1, 1)
    }
    assert {k: (v["actor.learning_rate"], v.get(mico)) for k, v in jobs.items()} == expected
    assert len(plan(methods=["mico", "ppo actor.learning_rate=0.01"]).jobs) == 5


def test_the_command_line_sweeps_a_preset_every_method_or_one(plan, cli, tmp_path):
    sweep = read_sweeps(["actor.learning_rate=2e-3", "ppg:agent.auxiliary_epochs=[1, 2]"])
    names = [job.name.method for job in plan(sweep=sweep, methods=["fixed", "ppg"]).jobs]
    assert names == [
        "fixed actor.learning_rate=0.002",
        *(f"ppg actor.learning_rate=0.002 agent.auxiliary_epochs={each}" for each in (1, 2)),
    ]
    arguments = "--sweep", "steps=10k, 20k", "--sweep", "critic.objectives=none,mico", "--dry-run"
    table = cli("study", "assembly", *arguments, "--seeds", "0", "--out", tmp_path / "out")[1]
    assert "agent steps=20k critic.objectives=mico" in table
    assert "4 of 4 runs to do" in table


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sweep": {"seed": [1, 2]}}, "Use its seeds"),
        ({"sweep": {"agent.discount": 0.9}}, "must be a list"),
        ({"sweep": {"agent.discount": [0.9, 0.9]}}, "name 0.9 twice"),
        ({"sweep": {"agent.discount": [0.9, 2]}}, "agent.discount=2: agent.discount must"),
        ({"sweep": {"agent.discont": [0.9]}}, "Did you mean agent.discount"),
        ({"sweep": {"agent.batch_size": [8]}}, "applies to no method"),
        ({"sweep": {"ppo:agent.clone_weight": [1, 2]}}, "ppo has no auxiliary phase"),
        ({"sweep": {"pop:agent.discount": [0.9]}}, "unknown method pop"),
        ({"overrides": {"actor.learning_rate": 1e-3}}, "is swept, and also set"),
        (
            {"text": 'preset="procgen"\nsweep.steps=[1e6,1e7]\n[methods.a]', "scale": "small"},
            "caps",
        ),
        ({"text": 'preset="assembly"\n[methods.a]\nagent.weights_from="a"'}, "must come first"),
    ],
)
def test_a_bad_sweep_is_refused(plan, options, message):
    with pytest.raises(repscope.UserError, match=message):
        plan(**options)


@pytest.mark.slow
def test_the_report_draws_a_sweep_and_the_best_point_goes_on_to_fresh_seeds(plan, tmp_path):
    options = {"text": (EXAMPLES / "sweep.toml").read_text(), "scale": "smoke"}
    options |= {
        "overrides": {"measurement.rows": 32},
    }
    options["text"] += "[methods.fixed]\nactor.learning_rate = 1e-2\n"
    options["sweep"] = {"critic.objectives.mico.weight": [0.1]}
    options["text"] = options["text"].replace("5e-4, 2e-3, 8e-3", "1e-4, 1e-2")
    carry_out(tuning := plan(**options, out="tuning"))
    page = repscope.write_report(tuning.out).read_text("utf-8")
    assert ('id="figure-sweep"' in page, 'id="figure-sweep-information"' in page) == (True, True)
    baselines = compare([tuning.out]).baselines
    assert all(m.split()[1] == base.split()[1] for m, base in baselines.items() if "mico" in m)
    assert baselines["fixed"] == "ppo actor.learning_rate=0.01"

    runs = repscope.load_runs(tuning.out)
    best = runs.loc[runs.groupby(runs.method.str.split().str[0], sort=False).train_score.idxmax()]
    final = plan(**options, seeds=[1], best_of=tuning.out)
    assert [job.name.method for job in final.jobs] == best.method.tolist()
    assert "on seeds 0" in final.manifest.description
    with pytest.raises(repscope.UserError, match="the test split cannot choose"):
        plan(**options | {"text": 'tune_on = "test"\n' + options["text"]}, best_of=tuning.out)
    with pytest.raises(repscope.UserError, match="seed 0 chose the settings"):
        plan(**options, best_of=tuning.out)
    assert len(plan(**options, seeds=[1], best_of=tuning.out, methods=["ppo"]).jobs) == 1
    longer = options | {"overrides": options["overrides"] | {"steps": 512}}
    assert (
        "other values of steps"
        in plan(**longer, seeds=[1], best_of=tuning.out).manifest.description
    )
    options["sweep"] |= {"actor.learning_rate": [1e-4, 1e-3]}
    with pytest.raises(repscope.UserError, match="has not finished on every seed"):
        plan(**options, seeds=[1], best_of=tuning.out)


def test_a_source_is_trained_before_the_runs_that_start_from_it(cli, tmp_path):
    methods, keys = ["policy-on-critic", "source"], {"measurement.rows": 32}
    swap = make_plan("encoder-swap", tmp_path, keys, scale="smoke", methods=methods, seeds=[0, 1])
    assert [[job.name.method for job in group] for group in grouped(swap.jobs)] == [
        methods[::-1]
    ] * 2
    status, _, error = cli("study", "encoder-swap", "--methods", methods[0], "--out", tmp_path)
    assert (status, "which is no finished run" in error) == (2, True)

    carry_out(swap)
    taker, source = (repscope.load_run(job.folder.path) for job in swap.jobs[2:])
    assert torch.equal(
        *(flat(e.parameters()) for e in (taker.encoders["actor"], source.encoders["critic"]))
    )
    recorded = json.loads((taker.path / "run.json").read_text())["sources"]
    assert recorded["actor.encoder_from"]["run"].endswith("seed-1")
    assert len(compare([tmp_path]).scored) == 4


def test_a_swept_source_is_taken_at_the_same_values(tmp_path):
    sweep = {"agent.discount": [0.9, 0.99]}
    jobs = make_plan("encoder-swap", tmp_path, {}, sweep=sweep, seeds=[0]).jobs
    for job in jobs[2:]:
        assert {path.parts[-3] for path in job.sources()} == {
            f"source {job.name.method.split()[1]}"
        }
    with pytest.raises(repscope.UserError, match="Sweep both over the same values"):
        make_plan("encoder-swap", tmp_path, {}, sweep={"source:agent.discount": [0.9, 0.99]})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('actor.encoder_from = "a:critic"', "has no critic encoder"),
        ('agent.weights_from = "a"\nagent.head_size = 8', "do not fit"),
        ('agent.state_vector = "critic"', "has no state vector"),
        ('intervention.erase = "typo"', "unknown variable typo"),
    ],
)
def test_a_study_refuses_a_bad_combination_before_it_trains_anything(plan, line, message):
    with pytest.raises(repscope.UserError, match=f"method b: .*{message}"):
        jobs_left(plan(f'preset = "assembly"\n[methods.a]\n[methods.b]\n{line}'))
