import json
import pickle
import shutil
import subprocess
import sys

import pytest
import torch

import repscope
from repscope.evaluation.returns import play_episodes
from repscope.store.checkpoints import load_checkpoint
from repscope.store.folder import RunFolder
from tests.counting import Counting
from tests.folders import contents


@pytest.fixture
def folder(smoke_run, tmp_path):
    return shutil.copytree(smoke_run, tmp_path / "run")


def test_the_folder_holds_what_is_documented(folder):
    repscope.load_run(folder).measure()
    assert {path.name for path in folder.glob("[!.]*")} == {
        "checkpoints",
        "config.toml",
        "evaluation.json",
        "information.json",
        "metrics.jsonl",
        "run.json",
        "snapshots",
        "tensorboard",
        "weights.safetensors",
    }
    record = json.loads((folder / "run.json").read_text())
    expected = {"format_version": 2, "status": "complete", "scale": "smoke", "step": 256}
    assert expected.items() <= record.items()
    assert record["versions"]["torch"] == torch.__version__


def test_a_loaded_run_serves_the_python_interface(folder):
    run = repscope.load_run(folder)
    assert (run.step, run.config["agent.shared_encoder"]) == (256, False)
    assert [row["step"] for row in run.metrics] == [128, 256]
    transitions = repscope.collect(run.make_env("test"), run.policy, steps=512)
    result = repscope.measure(transitions, run.encoders, rows=64, shuffles=0)
    assert list(result["encoders"]) == ["actor", "critic", "observation"]


def test_a_result_is_reused_only_for_its_own_step_and_settings(folder):
    run, file = repscope.load_run(folder), folder / "evaluation.json"
    first = run.evaluate()
    assert run.evaluate(again=True) == first
    file.write_text(json.dumps(first | {"test_split": "saved"}))
    assert run.evaluate()["test_split"] == "saved"
    file.write_text(json.dumps(first | {"test_split": "saved", "step": 128}))
    assert run.evaluate() == first
    more = run.evaluate("evaluation.episodes=10")
    assert (more["splits"]["test"]["episodes"], more["modified"]) == (10, ["evaluation.episodes"])
    assert run.evaluate() == first
    with pytest.raises(repscope.UserError, match="seed is fixed by the run"):
        run.evaluate("seed=1")


def test_the_bound_stands_beside_the_measured_gap(folder):
    run = repscope.load_run(folder)
    result, splits = run.measure(), run.evaluate()["splits"]
    found, level = result["generalisation"], result["encoders"]["actor"]["level"]["nats"]
    assert found["gap"] == splits["train"]["mean_return"] - splits["test"]["mean_return"]
    assert found["empirical_bound"] ** 2 == pytest.approx(
        2 * (2 * found["largest_return"]) ** 2 * level / 200
    )


def test_evaluation_does_not_favour_short_episodes():
    episodes = play_episodes(Counting([1, 2, 50]), lambda x: torch.zeros(len(x)), 7, "")
    assert sorted(episode.length for episode in episodes) == [1, 1, 1, 2, 2, 50, 50]


def test_a_complete_run_is_left_alone(folder, capsys):
    before = contents(folder)
    repscope.train("assembly", "agent.shared_encoder=false", out=folder, scale="smoke")
    repscope.train(folder, "steps=128")
    assert capsys.readouterr().err.count("is complete") == 2
    assert contents(folder) == before


def test_a_second_process_is_refused(folder):
    with RunFolder(folder).locked(), pytest.raises(repscope.UserError, match="another process"):
        repscope.train(folder, "steps=512")


def test_a_newer_format_is_refused_by_name(folder):
    RunFolder(folder).update_record(format_version=99)
    with pytest.raises(repscope.UserError, match="format version 99"):
        repscope.load_run(folder)


def test_a_run_without_checkpoints_is_not_started_over(folder):
    shutil.rmtree(folder / "checkpoints")
    with pytest.raises(repscope.UserError, match="no checkpoint left"):
        repscope.train(folder, "steps=512")


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"learner": Payload()}, tmp_path / "step-1.pt", pickle_module=pickle)
    with pytest.raises(repscope.UserError):
        load_checkpoint(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_divergence_names_its_term_and_keeps_the_good_weights(folder, monkeypatch):
    before = (folder / "weights.safetensors").read_bytes()
    monkeypatch.setattr(
        "repscope.agents.on_policy.losses.half_squared_error", lambda x, y: x.mean() * torch.inf
    )
    with pytest.raises(repscope.DivergedError, match="value_loss became"):
        repscope.train(folder, "steps=512")
    assert (folder / "weights.safetensors").read_bytes() == before
    record = RunFolder(folder).record()
    assert record.status == "failed"
    assert "value_loss" in record.error


def test_training_neither_reads_nor_moves_the_global_random_state(smoke_run, tmp_path):
    state = torch.manual_seed(123).get_state()
    options = "agent.shared_encoder=false", "runtime.device=cpu"
    first = repscope.train("assembly", *options, out=tmp_path / "a", scale="smoke")
    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(456)
    second = repscope.train("assembly", *options, out=tmp_path / "b", scale="smoke")
    assert (
        contents(first.path)["weights.safetensors"] == contents(second.path)["weights.safetensors"]
    )


def test_importing_the_package_or_its_command_line_loads_nothing_heavy():
    code = "import sys, repscope.cli.main; print({'torch', 'numpy', 'envpool'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert all(getattr(repscope, name) for name in repscope.__all__)


def test_an_edited_configuration_is_not_resumed(folder):
    file = folder / "config.toml"
    file.write_text(file.read_text().replace("learning_rate = 0.002", "learning_rate = 0.1"))
    with pytest.raises(repscope.UserError, match=r"was edited(.|\n)*0\.002 there, 0\.1 here"):
        repscope.train(folder, "steps=512")


def test_a_run_that_failed_with_nothing_saved_gives_way_to_the_mended_one(tmp_path):
    with pytest.raises(repscope.DivergedError):
        repscope.train("assembly", "actor.learning_rate=1e30", out=tmp_path, scale="smoke")
    run = repscope.train("assembly", out=tmp_path, scale="smoke")
    assert (run.config["actor.learning_rate"], len(run.metrics)) == (0.002, 2)


def test_the_gap_follows_a_new_evaluation(folder):
    run = repscope.load_run(folder)
    run.measure()
    train, test = run.evaluate("evaluation.episodes=50")["splits"].values()
    row = repscope.load_runs(folder).iloc[0]
    assert (
        row["gap"]
        == run.measure()["generalisation"]["gap"]
        == train["mean_return"] - test["mean_return"]
    )
    assert row["modified"] == "evaluation.episodes"


def test_a_run_too_short_for_its_auxiliary_phase_says_so(tmp_path, capsys):
    repscope.train("assembly", "agent.algorithm=ppg", "steps=128", out=tmp_path, scale="smoke")
    assert "ends before its first auxiliary phase" in capsys.readouterr().err
    assert "before its first auxiliary phase" in repscope.write_report(tmp_path).read_text()
