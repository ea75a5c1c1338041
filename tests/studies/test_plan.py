from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from repscope import UserError
from repscope.config.keys import read_overrides
from repscope.config.runtime import RuntimeSettings
from repscope.store.manifest import folder_name
from repscope.studies.launchers import slots
from repscope.studies.plan import make_plan

STUDY = """preset = "procgen"
tasks = ["starpilot", "coinrun"]
seeds = [0, 1]

[settings]
steps = "1M"
actor.learning_rate = 1e-3
critic.learning_rate = 2e-3
agent.auxiliary_epochs = 5
actor.objectives.dynamics.weight = 0.5

[methods."partagé"]
agent.shared_encoder = true

[methods.ppg]
agent.algorithm = "ppg"
agent.shared_encoder = false
actor.objectives = "dynamics"
actor.learning_rate = 3e-3
"""


@pytest.fixture
def plan(tmp_path):
    def make(text=STUDY, *overrides, encoding="utf-8", newline="\n", **options):
        file = tmp_path / "mon étude.toml"
        file.write_text(text, encoding, newline=newline)
        return make_plan(file, tmp_path / "out", read_overrides(overrides), **options)

    return make


def test_too_many_runs_are_refused_before_any_is_resolved(plan, monkeypatch):
    monkeypatch.delattr("repscope.studies.plan.resolve")
    with pytest.raises(UserError, match=r"4,000,000,000 runs, .* at most 10,000"):
        plan(seeds=range(10**9))


def test_runs_come_seed_by_seed_each_in_its_folder(plan, tmp_path):
    jobs = plan(encoding="utf-8-sig", newline="\r\n").jobs
    assert [str(job.folder.path.relative_to(tmp_path / "out")) for job in jobs] == [
        f"{method}/{task}/seed-{seed}"
        for seed in (0, 1)
        for task in ("starpilot", "coinrun")
        for method in ("partagé", "ppg")
    ]
    assert (jobs[-1].experiment.config.seed, jobs[-1].experiment.config.env.task) == (1, "coinrun")


def test_common_settings_reach_only_the_methods_that_they_apply_to(plan):
    shared, ppg = (job.experiment.config for job in plan(STUDY, "agent.clone_weight=2").jobs[:2])
    assert (shared.steps, shared.actor.learning_rate, shared.actor.objectives) == (10**6, 1e-3, {})
    assert (ppg.actor.learning_rate, ppg.critic.learning_rate) == (3e-3, 2e-3)
    assert (ppg.agent.auxiliary_epochs, ppg.agent.clone_weight) == (5, 2)
    assert ppg.actor.objectives["dynamics"]["weight"] == 0.5


def test_the_scale_caps_methods_and_the_command_line_beats_it(plan):
    config = (
        plan(STUDY, "steps=1000", scale="smoke", methods=["ppg"], seeds=[7])
        .jobs[0]
        .experiment.config
    )
    assert (config.steps, config.agent.auxiliary_epochs, config.seed) == (1000, 1, 7)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('steps = "1M"', "steps = 1M", "line 6"),
        ('steps = "1M"', "agent.delay_weight = 1", "applies to no method"),
        ('steps = "1M"', "critic.objectives.mico.weight = 1", "add critic.objectives=mico"),
        ('steps = "1M"', "seed = 1", "Use its seeds instead"),
        ("seeds =", "seed =", "Did you mean seeds?"),
        ("[0, 1]", "[0, 0]", "the seeds name 0 twice"),
        ("[0, 1]", "[]", "seeds is missing or empty"),
        ("[0, 1]", "3", "seeds must be a list, not 3"),
        ("[0, 1]", '[0]\nbaseline = "pgg"', "Did you mean ppg?"),
        ('"coinrun"', '"../x"', "unknown Procgen game"),
        ('"partagé"', "PPG", "name ppg twice"),
        ('"partagé"', '""', "cannot be a name"),
        ("= 3e-3", "= -1", "method ppg: actor.learning_rate must be greater than 0"),
        (
            "shared_encoder = true",
            "auxiliary_period = 2",
            "method partagé: agent.auxiliary_period does not",
        ),
    ],
)
def test_a_mistake_in_the_file_is_named(plan, old, new, message):
    with pytest.raises(UserError) as error:
        plan(STUDY.replace(old, new))
    assert message in str(error.value)


@settings(max_examples=200)
@given(
    st.text(
        st.sampled_from("./\\ %:~é=a") | st.characters(exclude_categories=["Cc", "Cs"]), max_size=12
    ).filter(str.strip)
)
@example("..")
@example("/etc")
@example("Report.html")
def test_any_name_is_one_harmless_folder_and_can_be_read_back(name):
    encoded = folder_name(name)
    assert Path("out", encoded).parts == ("out", encoded)
    assert not encoded.startswith(".")
    assert not set(encoded) & set("/\\:")
    assert encoded.lower() not in ("report.html", "study.json", "report_files")
    assert unquote(encoded) == name


@pytest.mark.parametrize(
    ("runs", "fit", "gpus", "runtime", "workers", "expected"),
    [
        (20, 99, 0, {}, None, [(1, None)] * 8),
        (3, 99, 0, {}, None, [(2, None)] * 3),
        (20, 2, 0, {}, None, [(4, None)] * 2),
        (20, 99, 0, {"threads": 3}, None, [(3, None)] * 2),
        (20, 99, 2, {}, None, [(4, "5"), (4, "7")]),
        (20, 99, 2, {}, 4, [(2, "5"), (2, "7")] * 2),
        (20, 99, 2, {"device": "cpu"}, None, [(1, None)] * 8),
        (20, 99, 2, {"device": "cuda:1"}, None, [(8, None)]),
    ],
)
def test_eight_cores_and_some_gpus_are_shared_out(
    monkeypatch, runs, fit, gpus, runtime, workers, expected
):
    monkeypatch.setattr(slots, "machine_cores", lambda: 8)
    monkeypatch.setattr(slots.torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    found = slots.share_out(runs, fit, RuntimeSettings(**runtime), workers)
    assert [(slot.threads, slot.gpu) for slot in found] == expected
