"""Erasing a variable from the latent that a policy acts on."""

import json
import shutil

import numpy as np
import pytest
import torch

import repscope
from repscope.analysis.geometry.erasure import fit_eraser
from repscope.evaluation.intervention import erasing
from tests.folders import EXAMPLES
from tests.training import train, weights


def test_the_command_saves_each_variable_and_the_report_shows_them(cli, smoke_run, tmp_path):
    folder = shutil.copytree(smoke_run, tmp_path / "run")
    status, table, _ = cli("intervene", folder, "--erase", "defective")
    assert (status, "defective erased" in table, "random subspace 3" in table) == (0, True, True)
    result = json.loads(cli("intervene", folder, "--erase", "parts_left", "--json")[1])
    assert result["intact"] == repscope.load_run(folder).evaluate()["splits"]
    saved = json.loads((folder / "intervention.json").read_text())["erased"]
    assert (saved["defective"]["rank"], saved["parts_left"]) == (1, result["erased"]["parts_left"])
    assert saved["parts_left"]["rank"] > 1
    (row,) = repscope.load_runs(folder).itertuples()
    assert row.erased_defective_test_return == saved["defective"]["splits"]["test"]["mean_return"]
    assert 'id="erasures"' in repscope.write_report(folder).read_text("utf-8")
    assert weights(folder) == weights(smoke_run)


def test_an_unknown_variable_is_refused_before_training(cli, tmp_path):
    status, _, error = cli("train", "shortcut", "intervention.erase=color", "--out", tmp_path / "r")
    assert (status, "Did you mean colour?" in error, (tmp_path / "r").exists()) == (2, True, False)


@pytest.mark.parametrize(
    "keys",
    ["agent.per_frame=true", "agent.per_frame=true agent.algorithm=ppo", "agent.algorithm=ppo"],
)
def test_the_eraser_acts_on_every_frames_latent_and_is_gone_afterwards(tmp_path, keys):
    run = train(tmp_path, *keys.split(), "intervention.erase=colour", preset="shortcut")
    assert json.loads((tmp_path / "intervention.json").read_text())["erased"]["colour"]["rank"] == 1
    images = torch.randint(256, (200, 9, 16, 16), generator=torch.Generator().manual_seed(0))
    model, encoder = run._loaded[0], next(iter(run.encoders.values()))
    with torch.no_grad():
        latents, before = encoder(images).numpy(), model.act(images, None, evaluating=True)
        with erasing(model, eraser := fit_eraser(latents, latents)):  # so nothing is left
            np.testing.assert_allclose(encoder(images), eraser(latents), atol=1e-4)
            assert model.act(images, None, evaluating=True).std() < 0.05 * before.std()
        assert torch.equal(model.act(images, None, evaluating=True), before)


def test_a_factor_that_never_comes_apart_from_another_gets_a_note(tmp_path):
    keys = f"env.task={EXAMPLES}/cue.py:Cue", "env.size=0", "agent.encoder=small"
    run = train(tmp_path, *keys, "env.kwargs.agreement=1.0", preset="gymnasium")
    assert "not be made independent of lean" in run.intervene("red")["erased"]["red"]["notes"][0]


def test_a_variable_that_never_varies_gets_a_note_and_a_finished_run_can_be_asked(tmp_path):
    keys = "env.task=DoorKey-8x8-v0", "measurement.rows=32"
    train(tmp_path, *keys, preset="minigrid")
    train(tmp_path, *keys, "intervention.erase=value", preset="minigrid")
    result = json.loads((tmp_path / "intervention.json").read_text())
    erasure = result["erased"]["value"]
    assert (erasure["rank"], erasure["splits"]) == (0, result["intact"])
    assert "never varied" in erasure["notes"][0]
