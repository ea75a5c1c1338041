"""What results look like in a notebook, and that they are plain data everywhere else."""

import json
import pickle
import shutil

import torch

import repscope


def test_a_run_a_measurement_and_saliency_show_themselves(smoke_run, tmp_path):
    run = repscope.load_run(shutil.copytree(smoke_run, tmp_path / "<b>"))
    assert f"{run.evaluate()['splits']['test']['mean_return']:.3f}" in run._repr_html_()
    assert "<b>" not in run._repr_html_()

    found = run.measure("measurement.rows=32")
    assert (
        f"({found['encoders']['actor']['value']['neighbours']['nats']:z.2f})" in found._repr_html_()
    )
    assert pickle.loads(pickle.dumps(found)) == json.loads(json.dumps(found)) == found

    assert run.saliency("saliency.steps=2")._repr_html_().count("<img") == 3
    images = torch.full((1, 3, 6, 16), 9.0)
    assert repscope.saliency(run.encoders["actor"], images, steps=2)._repr_png_()[1:4] == b"PNG"
