"""What makes the CPU quicker changes no value."""

import torch
from torch import nn

from repscope.networks import features, linear


def assert_same_with_gradients(layer, quick, plain):
    gradients = [
        torch.autograd.grad(each.square().mean(), [*layer.parameters()]) for each in (quick, plain)
    ]
    torch.testing.assert_close(quick, plain, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_a_wide_layer_as_a_convolution_is_the_matrix_product(monkeypatch):
    monkeypatch.setattr(linear, "_AMD", True)
    torch.manual_seed(0)
    layer, rows = linear.Linear(512, 300), torch.randn(3, 400, 512)
    quick = layer(rows)
    assert "Addmm" not in str(quick.grad_fn.next_functions)
    assert_same_with_gradients(layer, quick, nn.Linear.forward(layer, rows))


def test_convolutions_in_chunks_are_those_of_the_whole_batch(monkeypatch):
    torch.manual_seed(0)
    trunk, images = features.Convolutions((3, 20, 20), 2, 8), 255 * torch.rand(11, 3, 20, 20)
    whole = trunk(images)
    monkeypatch.setattr(features, "_PIXELS_A_CHUNK", 4 * 20 * 20)
    assert_same_with_gradients(trunk, trunk(images), whole)
