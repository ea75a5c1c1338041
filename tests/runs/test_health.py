import numpy as np
import pytest
import torch

import repscope
from repscope.analysis.geometry import effective_rank
from repscope.runs.health import CollapseWatch


def warnings(capsys, *history):
    watch = CollapseWatch(["critic"], [], "Lower it.")
    keys = "critic/effective_rank", "critic/dormant_share", "critic/relative_spread"
    for step, row in enumerate(history, 1):
        watch.add(step, dict(zip(keys, row, strict=True)), last=step == len(history))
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


def test_the_log_has_each_encoders_geometry(smoke_run):
    run = repscope.load_run(smoke_run)
    with run.make_env() as env, torch.no_grad():
        images = np.concatenate([env.reset() for _ in range(16)])
        for name, encoder in run.encoders.items():
            rank = effective_rank(encoder(images).numpy())
            assert run.metrics[-1][f"{name}/effective_rank"] == pytest.approx(rank, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "collapses"), [(1e-3, True), (1e-4, False)])
def test_cmids_plateau_is_noticed(tmp_path, capsys, rate, collapses):
    keys = "steps=800 agent.random_steps=500 shift.step=0 evaluation.interval=0"
    keys += " runtime.log_interval=100"
    cmid = {"critic.objectives.cmid": {"encoder_learning_rate": rate, "sampled": True}}
    repscope.train("shortcut", *keys.split(), cmid, out=tmp_path)
    assert ("critic encoder has collapsed" in capsys.readouterr().err) == collapses
