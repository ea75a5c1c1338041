"""The examples for agents that were trained elsewhere."""

import runpy

import numpy as np
import pytest
from PIL import Image

from tests.folders import EXAMPLES, ROOT


@pytest.mark.parametrize(
    ("name", "encoder"), [("stable_baselines", "agent"), ("channels_last", "mine")]
)
def test_an_example_measures_and_draws_and_is_in_the_docs(name, encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    file = EXAMPLES / f"{name}.py"
    metrics = runpy.run_path(str(file), run_name="__main__")["result"]["encoders"][encoder]
    assert list(metrics) == ["level", "value", "inverse", "forward"]
    assert metrics["forward"]["no_information"] is False
    with Image.open("saliency.png") as image:
        assert np.ptp(np.asarray(image), axis=2).max() > 100
    assert file.read_text() in (ROOT / "docs/other-agents.md").read_text()
