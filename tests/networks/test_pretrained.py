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
from repscope.analysis.encoding.latents import named_encoders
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
    encoder, given = PretrainedEncoder(f"hf:{model}"), []
    with backbone(f"hf:{model}")._model.register_forward_pre_hook(
        lambda _, __, options: given.append(options["pixel_values"]), with_kwargs=True
    ):
        found = encoder(images)
    pixels, one_level = torch.cat(given), 1 / 255 / 0.224
    assert (pixels - inputs.pixel_values).abs().max() < 1.2 * one_level  # Pillow rounds, twice
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(model).eval()(pixels).pooler_output
    torch.testing.assert_close(found, expected.flatten(1), atol=1e-3, rtol=0)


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
        (f"agent.encoder={DINO}@big", "from 10 to 999, such as @112px"),
        ("measurement.references=dinov2", "Write hf:OWNER/MODEL"),
        (f"agent.encoder={DINO} critic.objectives=mico", "encoder is frozen"),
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


@pytest.mark.parametrize("kind", ["ViTMAE", "CLIP"])
def test_a_folder_with_another_kind_of_model_gives_one_latent_for_each_grey_frame(tmp_path, kind):
    import transformers

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = sizes | {"image_size": 16, "patch_size": 4}
    options = {"vision_config": vision, "text_config": sizes} if kind == "CLIP" else vision
    config = getattr(transformers, f"{kind}Config")(**options)
    getattr(transformers, f"{kind}Model")(config).save_pretrained(tmp_path)
    processing = {"size": 16, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processing))
    (encoder,) = named_encoders({"": f"hf:{tmp_path}"}, torch.device("cpu"), 1).values()
    images = frames(2, 16)[1].float().requires_grad_()  # which passes by what is remembered
    assert encoder(images).shape == (2, 3 * 8)
    assert torch.equal(encoder(images), encoder(images))


EFFICIENTNET = {"width_coefficient": 0.25, "depth_coefficient": 0.1, "hidden_dim": 320}
MOBILEVIT = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7}
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.479, 0.473, 0.474]}


@pytest.mark.parametrize(
    ("kind", "sizes", "processing"),
    [
        # It normalises twice, and has a crop_size that it does not use.
        ("EfficientNet", EFFICIENTNET, IMAGENET | {"size": (40, 40), "resample": 0}),
        (
            "EfficientNet",
            EFFICIENTNET,
            {"size": (48, 32), "resample": 1, "rescale_offset": True, "include_top": False},
        ),
        # It takes BGR, and does not normalise.
        ("MobileViT", MOBILEVIT, {"size": {"shortest_edge": 32}, "crop_size": 32, "resample": 2}),
    ],
)
def test_the_model_sees_what_its_own_image_processor_gives(tmp_path, kind, sizes, processing):
    import transformers

    config = getattr(transformers, f"{kind}Config")(**sizes)
    getattr(transformers, f"{kind}Model")(config).save_pretrained(tmp_path)
    settings = processing | {"image_processor_type": f"{kind}ImageProcessor"}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    pictures, images = frames(2)
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    expected = processor(pictures, return_tensors="pt").pixel_values

    encoder, given = PretrainedEncoder(f"hf:{tmp_path}"), []
    with backbone(f"hf:{tmp_path}")._model.register_forward_pre_hook(
        lambda _, __, options: given.append(options["pixel_values"]), with_kwargs=True
    ):
        encoder(images)
    one_level = float(expected.max() - expected.min()) / int(images.max() - images.min())
    torch.testing.assert_close(torch.cat(given), expected, atol=1.2 * one_level, rtol=0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("timm/resnet18.a1_in1k", "is a timm model"),
        ("distilbert/distilgpt2", "cannot load its image processor"),
    ],
)
def test_a_model_that_exists_but_cannot_be_used_is_not_called_misspelt(model, message):
    with pytest.raises(repscope.UserError, match=message) as error:
        PretrainedEncoder(f"hf:{model}")
    assert "Check its name" not in str(error.value)
