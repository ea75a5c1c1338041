"""Users' models, as modules and inside functions."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import repscope
from repscope.analysis.models import inference

FRAMES = np.random.default_rng(0).integers(256, size=(2, 3, 8, 8), dtype=np.uint8)


class Model(nn.Module):
    """With batch norm, both forms of dropout, and a count that it keeps in any mode."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten()
        self.layers = nn.Sequential(*layers, nn.Linear(144, 2))
        self.register_buffer("calls", torch.zeros(()))

    def features(self, frames):
        self.calls = self.calls + 1
        return nn.functional.dropout(self.layers(frames / 255), 0.5, self.training)

    def forward(self, frames):
        return self.features(frames)


def in_place(model, frames):
    frames /= 255
    return model(255 * frames)


FORMS = {
    "module": lambda model: model,
    "method": lambda model: model.features,
    "function": lambda model: lambda frames: model(frames),
    "function of a method": lambda model: lambda frames: model.features(frames),
    "hidden": lambda model: lambda frames, held=(model,): held[0](frames),
    "in place": lambda model: partial(in_place, model),
    "list": lambda model: lambda frames: [model(frames), 2 * model(frames)],
    "list of rows": lambda model: lambda frames: list(model(frames)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_and_leaves_the_model_as_it_was(form):
    model, reference = Model(), Model().eval()
    before = copy.deepcopy(model.state_dict())
    with inference(FORMS[form](model), "it") as encode:
        np.testing.assert_allclose(encode(FRAMES), reference(torch.tensor(FRAMES)).detach(), 1e-4)
    found = repscope.saliency(FORMS[form](model), FRAMES, steps=4)
    expected = repscope.saliency(reference, FRAMES, steps=4)
    np.testing.assert_allclose(found.attributions, expected.attributions, atol=1e-6)
    torch.testing.assert_close(model.state_dict(), before)
    assert all(each.training for each in model.modules())


@pytest.mark.parametrize(
    "cut", [torch.Tensor.detach, torch.Tensor.byte, lambda x: torch.tensor(x.numpy())]
)
def test_an_input_cut_from_the_graph_is_named(cut):
    model = Model()
    with pytest.raises(repscope.UserError, match="none leads from"):
        repscope.saliency(lambda frames: model(cut(frames)), FRAMES, steps=4)
