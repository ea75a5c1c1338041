"""No result is lost to a later one."""

import json

import pytest

import repscope
from repscope.runs import run as run_module
from tests.training import train, weights


def test_extending_a_run_keeps_the_results_of_each_step(tmp_path, monkeypatch):
    quick = "measurement.rows=32"
    first = train(tmp_path, quick)
    earlier = first.evaluate(), first.measure(), first.evaluate("evaluation.episodes=3")
    longer = repscope.train(tmp_path, "steps=512")
    assert [longer.evaluate("evaluation.episodes=3")["step"], longer.measure()["step"]] == [
        512,
        512,
    ]

    for name in ("evaluate_model", "measure_model"):
        monkeypatch.setattr(run_module, name, lambda *_: pytest.fail("it was saved"))
    again = repscope.load_run(tmp_path, at=256)
    assert (again.evaluate(), again.measure(), again.evaluate("evaluation.episodes=3")) == earlier
    assert json.loads((tmp_path / "information.json").read_text())["step"] == 512


def test_a_resumed_run_keeps_its_threads(tmp_path, monkeypatch):
    monkeypatch.setattr("repscope.runs.training.machine_cores", lambda: 2)
    train(tmp_path / "whole", "runtime.threads=2", "steps=512")
    train(tmp_path / "resumed", "runtime.threads=2")
    repscope.train(tmp_path / "resumed", "runtime.threads=0", "steps=512")
    assert json.loads((tmp_path / "resumed/run.json").read_text())["threads"] == 2
    assert weights(tmp_path / "resumed") == weights(tmp_path / "whole")
