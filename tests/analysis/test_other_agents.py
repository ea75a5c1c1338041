"""The example of a plain PyTorch model."""

import runpy

import numpy as np
from PIL import Image

from tests.folders import EXAMPLES


def test_the_example_measures_and_draws(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    metrics = runpy.run_path(str(EXAMPLES / "channels_last.py"))["result"]["encoders"]["mine"]
    assert list(metrics) == ["level", "value", "inverse", "forward"]
    assert metrics["forward"]["probe"]["no_information"] is False
    with Image.open("saliency.png") as image:
        assert np.ptp(np.asarray(image), axis=2).max() > 100
