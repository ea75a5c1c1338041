"""Users' models, as modules and inside functions."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import repscope
from repscope.analysis.encoding.models import inference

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


class Adapted(nn.Linear):
    """Its own train() folds an adapter into the weight, and freezes it."""

    def train(self, mode=True):
        if mode != self.training:
            self.weight.data += -0.3 if mode else 0.3
            self.weight.requires_grad_(mode)
        return super().train(mode)


class Learner(nn.Flatten):
    def train(self, buffer):
        raise AssertionError("measuring must not make an agent learn")


def test_a_modules_own_train_is_used_and_undone_unless_it_means_learning():
    model = nn.Sequential(Learner(), Adapted(192, 2))
    before = copy.deepcopy(model.state_dict())
    with inference(model, "it") as encode:
        found = encode(FRAMES)
    expected = (
        FRAMES.reshape(2, -1) @ (before["1.weight"].numpy() + 0.3).T + before["1.bias"].numpy()
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (model[1].training, model[1].weight.requires_grad) == (True, True)


def exported(model, batch=3, **options):
    return torch.export.export(model, (torch.zeros(batch, 3, 8, 8),), **options)


GRAPHS = {
    "scripted": torch.jit.script,
    "frozen": lambda model: torch.jit.freeze(torch.jit.script(model.eval())),
    "program": lambda model: exported(model.eval()),
    "module": lambda model: exported(model.eval(), batch=1).module(),
    "any batch": lambda model: exported(
        model.eval(), dynamic_shapes=({0: torch.export.Dim("batch")},)
    ).module(),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("form", GRAPHS)
def test_a_scripted_or_exported_model_gives_what_its_source_does(form):
    graph, reference = GRAPHS[form](Model().layers), Model().layers.eval()
    with inference(graph, "it") as encode:
        expected = reference(torch.tensor(FRAMES).float()).detach()
        np.testing.assert_allclose(encode(FRAMES), expected, rtol=1e-3)
    found, expected = (repscope.saliency(each, FRAMES, steps=4) for each in (graph, reference))
    np.testing.assert_allclose(found.attributions, expected.attributions, atol=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_the_layers_of_a_graph_are_read_or_refused_by_name():
    with repscope.make_env("assembly", num_envs=8, num_levels=4) as env:
        steps = repscope.collect(env, lambda images: np.ones(len(images), int), steps=200)
    model = nn.Sequential(nn.Flatten(), nn.Linear(288, 4), nn.ReLU())

    def layers(encoder):
        options = {"rows": 64, "shuffles": 0, "observation": False, "layers": ["1"]}
        return repscope.measure(steps, {"z": encoder}, **options)["layers"]

    assert layers(torch.jit.script(model)) == layers(model)
    with pytest.raises(repscope.UserError, match="inside a scripted or exported graph"):
        layers(torch.export.export(model, (torch.zeros(2, 3, 6, 16),)))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_model_exported_in_training_mode_is_refused():
    with pytest.raises(repscope.UserError, match="exported in training mode"):
        repscope.saliency(exported(Model().layers), FRAMES)
