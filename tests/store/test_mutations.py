"""Every file of a study, changed in turn: the damage is named, and the other run is untouched."""

import json
import re
import shutil

import pytest

import repscope
from repscope.report.data.reading import compare
from repscope.store.status import find_runs
from repscope.store.weights import read_weights
from repscope.studies.iterating import record_plan
from repscope.studies.plan import make_plan
from repscope.studies.same_data import compare_study
from repscope.studies.worker import complete_run

KEYS = {
    "measurement.rows": 64,
    "measurement.shuffles": 0,
    "intervention.erase": "colour",
    "intervention.controls": 1,
    "saliency.after_training": True,
    "runtime.tensorboard": False,
    "runtime.snapshots": 1,
    "steps": 48,
    "shift.step": 44,
    "agent.random_steps": 40,
    "agent.latent_size": 3,
    "evaluation.episodes": 1,
}
RUN = "agent/shortcut/seed-0"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    out = tmp_path_factory.mktemp("mutations") / "study"
    plan = make_plan("shortcut", out, KEYS, scale="smoke", seeds=[0, 1])
    record_plan(plan)
    for job in plan.jobs:
        complete_run(job.experiment, job.folder, keep_checkpoints=True)
    compare_study(out, ["measurement.rows=32"], trust_code=False)
    return out


@pytest.fixture
def study(original, tmp_path):
    return shutil.copytree(original, tmp_path / "study")


def with_a_key_changed(data):
    """The bytes with one key misspelt, for each distinct key."""
    places = {match[1]: match for match in re.finditer(rb'"([\w /.]+)": ?|^(\w+) = ', data, re.M)}
    for match in places.values():
        end = match.end(match.lastindex)
        yield data[: end - 1] + b"Q" + data[end:]


def with_other_changes(data):
    yield from (b"", b"[]", b"\xff\xfe", data[: len(data) // 2])
    for share in (0.02, 0.3, 0.6, 0.98):
        changed = bytearray(data)
        changed[int(share * len(data))] ^= 0x40
        yield bytes(changed)


@pytest.mark.parametrize(
    "stride", [pytest.param(5, marks=pytest.mark.slow), pytest.param(1, marks=pytest.mark.kills)]
)
def test_no_change_to_any_file_stops_the_other_run(cli, study, no_figures, stride):
    """With a stride, each file gets only some of the changes, and the next file gets others."""
    (study / RUN / "failure.txt").write_text("an earlier failure")
    files = [each for each in study.rglob("*") if each.is_file() and each.stat().st_size]
    files = [each for each in files if "seed-1" not in str(each) and "report" not in each.name]
    expected = repscope.load_runs(study).iloc[1]["test_return"]
    assert len(files) > 15
    for number, file in enumerate(sorted(files)):
        data = file.read_bytes()
        changes = [*list(with_a_key_changed(data))[:3], *with_other_changes(data)]
        for changed in changes[number % stride :: stride]:
            file.write_bytes(changed)
            assert [cli(command, study)[0] for command in ("status", "report")] == [0, 0], file
            assert expected in repscope.load_runs(study)["test_return"].tolist(), file
        file.write_bytes(data)


@pytest.mark.parametrize("name", ["evaluation", "information", "saliency", "intervention"])
def test_any_changed_key_of_a_result_is_noticed_or_harmless(study, name, recwarn):
    file = study / RUN / f"{name}.json"
    data, field = file.read_bytes(), "interventions" if name == "intervention" else name
    noticed = []
    for changed in with_a_key_changed(data):
        file.write_bytes(changed)
        (run,) = find_runs(study / RUN)
        noticed.append(getattr(run, field) is None)
        if not noticed[-1]:
            assert len(compare([study]).scored) == 2
    assert sum(noticed) >= 0.8 * len(noticed)  # the others are names that a user may choose
    assert any(f"{file} is damaged" in str(each.message) for each in recwarn)


def test_any_changed_byte_of_the_weights_is_noticed(study):
    file = study / RUN / "weights.safetensors"
    data = file.read_bytes()
    header = 8 + len(data[8 : 8 + int.from_bytes(data[:8], "little")].rstrip())
    for place in [*range(200), *range(200, header, 37), *range(header + 8, len(data), 997)]:
        file.write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        with pytest.raises(repscope.UserError, match=r"weights\.safetensors is damaged"):
            read_weights(file)
    assert repscope.load_runs(study)["state"].tolist() == ["damaged", "finished"]
    repscope.train(study / RUN)
    assert file.read_bytes() == data


def test_a_command_on_a_study_goes_on_past_a_damaged_run(cli, study):
    (study / RUN / "snapshots/step-44.safetensors").write_bytes(b"x" * 100)
    status, out, error = cli("evaluate", study, "--again", "--json")
    assert (status, "step-44.safetensors is damaged" in error) == (0, True)
    assert [path[-6:] for path in json.loads(out)] == ["seed-1"]
