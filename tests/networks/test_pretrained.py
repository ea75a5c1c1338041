"""Pretrained encoders, downloaded, against the image processors of `transformers`."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import repscope
from repscope.networks import pretrained
from repscope.networks.pretrained import PretrainedEncoder, backbone
from tests.training import train, weights

DINO = "hf:facebook/dinov2-small"
SMALL = f"{DINO}@28px"


def frames(count, side=64):
    """Smooth, so that two libraries' resizing differs only by rounding."""
    coarse = np.random.default_rng(0).integers(256, size=(count, 6, 6, 3), dtype=np.uint8)
    images = [
        Image.fromarray(each).resize((side, side), Image.Resampling.BILINEAR) for each in coarse
    ]
    return images, torch.tensor(np.array(images)).permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("model", "processor"),
    [
        ("facebook/dinov2-small", "BitImageProcessorPil"),
        ("microsoft/resnet-50", "ConvNextImageProcessorPil"),
    ],
)
@pytest.mark.slow
def test_its_latents_are_those_of_the_models_own_pipeline_without_the_crop(model, processor):
    import transformers

    pictures, images = frames(2)
    uncropped = {"size": {"shortest_edge": 224}, "crop_pct": 1.0}
    inputs = getattr(transformers, processor).from_pretrained(model, **uncropped)(
        pictures, return_tensors="pt"
    )
    with torch.no_grad():
        expected = (
            transformers.AutoModel.from_pretrained(model).eval()(**inputs).pooler_output.flatten(1)
        )
    found = PretrainedEncoder(f"hf:{model}")(images)
    errors = (found - expected).norm(dim=1) / (expected[0] - expected[1]).norm()
    assert errors.max() < 0.15  # Pillow rounds to bytes after resizing


def test_a_stack_is_encoded_frame_by_frame_and_saliency_passes_through():
    images, encoder = frames(4, 16)[1], PretrainedEncoder(SMALL)
    assert torch.equal(encoder(images.reshape(2, 6, 16, 16)), encoder(images).view(2, -1))
    grey = images[:, :1]
    torch.testing.assert_close(
        encoder(grey), encoder(grey.expand(-1, 3, -1, -1)), atol=1e-3, rtol=0
    )
    (gradient,) = torch.autograd.grad(encoder(x := images.float().requires_grad_())[:, 0].sum(), x)
    assert gradient.abs().sum() > 0


@pytest.mark.slow
def test_an_agent_encodes_each_frame_once_and_resumes_exactly(tmp_path, monkeypatch):
    keys = f"agent.encoder={SMALL}", "agent.shared_encoder=false", "agent.algorithm=ppg"
    keys += "env.num_envs=4", "agent.rollout_length=8", "evaluation.episodes=1"
    model, seen = backbone(SMALL), []
    forward = model.forward
    monkeypatch.setattr(
        model, "forward", lambda x: seen.extend(map(pretrained._digest, x)) or forward(x)
    )
    train(tmp_path / "alone", *keys, "steps=64")
    assert 0 < len(seen) == len(set(seen))
    train(tmp_path / "resumed", *keys, "steps=32")
    model._known.clear()
    repscope.train(tmp_path / "resumed", "steps=64")
    assert weights(tmp_path / "resumed") == weights(tmp_path / "alone")
    assert len(weights(tmp_path / "alone")) < 3e6  # the heads alone

    monkeypatch.setattr(model, "sha256", "00" * 32)
    with pytest.raises(repscope.UserError, match="no longer has the weights"):
        repscope.load_run(tmp_path / "alone").evaluate(again=True)


@pytest.mark.slow
def test_it_is_a_reference_in_measure_compare_and_the_report(cli, tmp_path):
    run = train(tmp_path / "run", "measurement.rows=48")
    result = json.loads(cli("measure", run.path, "--reference", SMALL, "--json")[1])
    assert result["cka"]["shared"]["dinov2-small@28px"] > 0
    assert run.measure() == result
    assert "dinov2-small@28px" in repscope.write_report(run.path).read_text("utf-8")
    assert "dino" in repscope.compare(run, encoders={"dino": SMALL})["encoders"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f"agent.encoder={DINO}@big", "add one such as @112px"),
        ("measurement.references=dinov2", "Write hf:OWNER/MODEL"),
        (f"agent.encoder={DINO} critic.objectives=mico", "which is frozen"),
    ],
)
def test_a_bad_name_or_use_is_refused(cli, tmp_path, keys, message):
    status, _, error = cli("train", "assembly", *keys.split(), "--out", tmp_path / "run")
    assert (status, message in error) == (2, True), error


@pytest.mark.slow
def test_offline_the_message_says_what_to_do(tmp_path):
    command = [sys.executable, "-m", "repscope", "train", "assembly", f"agent.encoder={DINO}"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    ended = subprocess.run(
        [*command, "--out", tmp_path / "run"],
        env=os.environ | offline,
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, "hf download facebook/dinov2-small" in ended.stderr) == (2, True)
    assert not (tmp_path / "run").exists()
