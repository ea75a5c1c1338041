import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch.nn import functional

from repscope.agents.on_policy.agent import OnPolicyAgent
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.components.observations import Image, ObservationSpace
from repscope.envs.actions import Discrete
from repscope.envs.contract import Spaces
from repscope.networks.augmentations import random_shift
from repscope.networks.policies import Categorical, Gaussian


def model(**settings):
    return OnPolicyAgent(
        OnPolicySettings(**settings),
        Spaces(ObservationSpace.of(Image((3, 64, 64))), Discrete(15)),
        seed=0,
    )


def convolutions(encoder):
    return [layer for layer in encoder.modules() if isinstance(layer, torch.nn.Conv2d)]


def seeded():
    return torch.Generator().manual_seed(0)


def test_impala_equals_a_literal_one():
    encoder = model().acting.encoder
    assert sum(parameter.numel() for parameter in encoder.parameters()) == 622_144
    images = torch.randint(256, (2, 3, 64, 64), dtype=torch.uint8, generator=seeded())
    x, layers = images / 255, iter(convolutions(encoder))
    for _ in range(3):
        x = functional.max_pool2d(next(layers)(x), 3, stride=2, padding=1)
        for _ in range(2):
            first, second = next(layers), next(layers)
            x = x + second(torch.relu(first(torch.relu(x))))
    assert x.shape == (2, 32, 8, 8)
    expected = torch.relu(encoder.linear(torch.relu(x).permute(0, 2, 3, 1).reshape(2, -1)))
    torch.testing.assert_close(encoder(images), expected)
    assert convolutions(encoder)[1].weight.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(
    ("width", "channels", "latent"), [(2, [24, 44, 44], 360), (4, [32, 64, 64], 512)]
)
def test_widths(width, channels, latent):
    encoder = model(width=width).acting.encoder
    assert [layer.out_channels for layer in convolutions(encoder)[::5]] == channels
    assert encoder(torch.zeros(1, 3, 64, 64)).shape == (1, latent)


def test_the_orthogonal_initialisation():
    network = model().acting
    for layer in convolutions(network.encoder):
        assert layer.weight.var().item() * 9 * layer.in_channels == pytest.approx(1, rel=0.2)
    gains = {network.encoder.linear: 2**0.5, network.policy_head: 0.01, network.value_head: 1}
    for layer, gain in gains.items():
        gram = layer.weight @ layer.weight.T / gain**2
        torch.testing.assert_close(gram, torch.eye(len(gram)), atol=1e-4, rtol=0)
    assert not any(p.any() for name, p in network.named_parameters() if name.endswith("bias"))


def test_the_fixed_norm_initialisation():
    network = model(initialisation="fixed_norm", algorithm="ppg", shared_encoder=False).acting
    layers = [*convolutions(network.encoder), network.encoder.linear]
    norms = [*([1] + [6**-0.25] * 4) * 3, 2**0.25, 0.1**0.5, 0.1**0.5]
    for layer, norm in zip([*layers, network.policy_head, network.value_head], norms, strict=True):
        np.testing.assert_allclose(layer.weight.detach().flatten(1).norm(dim=1), norm, rtol=1e-5)
        assert not layer.bias.any()


def test_decoupled_encoders_start_apart():
    actor, critic = model(shared_encoder=False).encoders().values()
    assert not torch.equal(actor.linear.weight, critic.linear.weight)


def test_categorical_samples_come_at_their_probabilities():
    probabilities = np.array([0.6, 0.3, 0.1])
    actions = Categorical(torch.tensor(probabilities).log().expand(20_000, 3)).sample(seeded())
    assert stats.chisquare(actions.bincount(), 20_000 * probabilities).pvalue > 0.001


def test_the_gaussian_equals_scipys():
    outputs = torch.tensor([[0.5, -2.0, 3.0, -50.0]], dtype=torch.float64)
    policy = Gaussian(outputs)
    normal = stats.norm(np.tanh([0.5, -2]), np.log1p(np.exp([2, -10])) + 0.001)
    action = torch.tensor([[1.7, -0.96]], dtype=torch.float64)
    assert policy.log_probability(action).item() == pytest.approx(normal.logpdf(action).sum())
    assert policy.entropy().item() == pytest.approx(normal.entropy().mean())
    np.testing.assert_allclose(policy.evaluation_action(seeded())[0], normal.mean())
    samples = Gaussian(outputs.expand(5000, 4)).sample(seeded())
    assert stats.kstest(normal.cdf(samples).ravel(), "uniform").pvalue > 0.001


@given(st.integers(1, 4), st.integers(1, 7), st.integers(1, 7))
def test_a_shift_is_a_crop_of_the_edge_padded_image(padding, height, width):
    images = torch.randint(256, (6, 2, height, width), dtype=torch.uint8, generator=seeded())
    padded = np.pad(images, [(0, 0), (0, 0), (padding, padding), (padding, padding)], "edge")
    offsets = range(2 * padding + 1)
    for whole, shifted in zip(padded, random_shift(images, padding, seeded()), strict=True):
        crops = (whole[:, y : y + height, x : x + width] for y in offsets for x in offsets)
        assert any(np.array_equal(crop, shifted) for crop in crops)


def test_each_image_gets_its_own_uniform_offset():
    images = torch.arange(25, dtype=torch.uint8).view(1, 1, 5, 5).expand(5000, -1, -1, -1)
    centres = random_shift(images, 2, seeded())[:, 0, 2, 2]
    assert stats.chisquare(centres.bincount(minlength=25)).pvalue > 0.001
