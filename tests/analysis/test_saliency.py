import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import repscope
from repscope.analysis.saliency.attribution import gradient_share
from repscope.analysis.saliency.moves import feature_moves

IMAGES = np.random.default_rng(0).integers(256, size=(3, 6, 5, 4), dtype=np.uint8)


def linear():
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Dropout(0.5), nn.Linear(120, 7))


@pytest.mark.parametrize("baseline", [0, 100, IMAGES[2]])
def test_on_a_linear_encoder_it_is_weight_times_input(baseline):
    encoder = linear()
    found = repscope.saliency(encoder, IMAGES, baseline=baseline, steps=2)
    weights = encoder[2].weight.detach().view(7, 6, 5, 4).numpy()
    expected = weights * (IMAGES.astype(float) - baseline)[:, None]
    np.testing.assert_allclose(found.attributions, expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(
        found.totals, np.abs(expected).sum(axis=(2, 3, 4)).mean(axis=0), rtol=1e-5
    )
    assert found.completeness_error < 1e-5
    assert encoder.training
    assert encoder[2].weight.grad is None


def test_the_completeness_error_is_that_of_the_integration():
    def quartic(images):
        return (images / 255).flatten(1).sum(dim=1) ** 4

    # Two Gauss-Legendre points are exact up to a cubic gradient.
    errors = [
        repscope.saliency(quartic, IMAGES, baseline=0, steps=n).completeness_error for n in (2, 50)
    ]
    assert max(errors) < 1e-5
    sixth = repscope.saliency(
        lambda x: quartic(x) ** 1.5, IMAGES, baseline=0, steps=2
    ).completeness_error
    nodes = 0.5 + np.array([-0.5, 0.5]) / 3**0.5
    assert sixth == pytest.approx(1 - (6 * nodes**5).mean(), rel=1e-3)


def test_three_grey_frames_are_not_drawn_as_colours(tmp_path):
    frames = np.zeros((1, 3, 8, 8), np.uint8)
    frames[:, 0], frames[:, 2] = 255, 77
    found = repscope.saliency(lambda images: images.mean(dim=(2, 3)), frames)
    for channels, colour in ((3, (255, 0, 77)), (1, (77, 77, 77))):
        sheet = np.asarray(Image.open(found.save(tmp_path / "a.png", frame_channels=channels)))
        assert (sheet[..., :3] == colour).all(axis=2).sum() > 1000


def test_the_share_within_a_mask():
    found = repscope.saliency(
        lambda x: x[:, :, :2].flatten(1).sum(dim=1), np.ones((2, 3, 5, 4)), baseline=0
    )
    masks = np.zeros((2, 5, 4), bool)
    masks[:, 1:] = True
    assert found.share_within(masks) == pytest.approx(0.5)
    with pytest.raises(repscope.UserError, match="do not fit"):
        found.share_within(masks[:, :3])


def test_the_image_puts_the_strongest_feature_first_and_lights_its_pixel(tmp_path):
    def encoder(x):
        return torch.stack([x[:, 0, 0, 0], 0 * x[:, 0, 0, 0], 5 * x[:, 0, 3, 3]], dim=1)

    path = repscope.saliency(encoder, np.full((1, 3, 4, 4), 100), baseline=0).save(
        tmp_path / "sheet.png"
    )
    with Image.open(path) as image:
        sheet = np.asarray(image)[56:216, 8:].sum(axis=2)
    tiles = [sheet[20::40, 168 * n + 20 : 168 * n + 160 : 40] for n in range(4)]
    assert [tile.argmax() for tile in tiles[1:3]] == [15, 0]
    assert (tiles[3] == 3 * 255).all()  # the dead feature has no tile


@pytest.mark.parametrize(
    ("encoder", "options", "message"),
    [
        (lambda x: x.detach().flatten(1), {}, "needs gradients"),
        (lambda x: x.detach().numpy(), {}, "needs gradients"),
        (linear(), {"observations": IMAGES[0]}, r"must be \[batch"),
        (linear(), {"baseline": np.zeros(7)}, "baseline must be"),
        (linear(), {"steps": 1}, "at least 2"),
    ],
)
def test_mistakes_are_named(encoder, options, message):
    with pytest.raises(repscope.UserError, match=message):
        repscope.saliency(encoder, **{"observations": IMAGES} | options)


def test_the_share_by_gradient_is_that_of_the_weights_whatever_the_image():
    encoder, masks = linear(), np.zeros(IMAGES.shape, bool)
    masks[:, :, :2] = True
    weights = encoder[2].weight.detach().abs().view(7, 6, 5, 4)
    expected = float(weights[:, :, :2].sum() / weights.sum())
    assert gradient_share(encoder, IMAGES * masks, masks) == pytest.approx(expected)


def test_a_black_background_is_not_hidden_by_a_relu():
    masks = np.zeros((8, 1, 20, 20), bool)
    masks[:, :, :10] = True
    share = gradient_share(lambda images: images.relu().sum(dim=(2, 3)), 200 * masks, masks)
    assert share == pytest.approx(2 / 3, abs=0.02)


def test_a_feature_moves_only_with_the_factor_that_it_sees():
    def encoder(images):
        blue = (images[:, 2].amax(dim=(1, 2)) > 0).float()
        return torch.stack(
            [blue, images.amax(dim=1).square().mean(dim=(1, 2)) / 1e4, 0 * blue], dim=1
        )

    with repscope.make_env("sprites", num_envs=4, frame_stack=1) as env:
        steps = repscope.collect(env, lambda images: torch.zeros(len(images), 3), steps=400)
    moves = feature_moves(steps, {"mine": encoder}, 0)["mine"]
    assert moves["colour"] == pytest.approx([2, 0, 0], abs=0.02)
    assert moves["variant"][0] == moves["variant"][2] == 0 < moves["variant"][1]


def test_by_default_the_baselines_are_the_other_frames():
    encoder, images = linear(), IMAGES.astype(float)
    others = (images.sum(axis=0) - images) / 2
    weights = encoder[2].weight.detach().view(7, 6, 5, 4).numpy()
    found = repscope.saliency(encoder, IMAGES)
    np.testing.assert_allclose(found.attributions, weights * (images - others)[:, None], atol=1e-5)


@pytest.mark.parametrize("count", [1, 3])
def test_a_black_object_can_matter(count):
    frames = np.full((count, 1, 10, 10), 200)
    frames[np.arange(count), 0, np.arange(count), 0] = 0
    found = repscope.saliency(lambda images: images[:, 0, 0, :1], frames)
    assert found.attributions[0, 0, 0, 0, 0] == pytest.approx(-200, rel=1e-4)


def test_an_encoder_that_samples_is_explained_without_its_noise():
    found = repscope.saliency(lambda x: x[:, 0, 0] + 50 * torch.randn(len(x), 4), IMAGES)
    assert found.completeness_error < 1e-4
