"""Encoders for observations that are not one image: vectors, labels, and dictionaries."""

import math
from collections.abc import Callable, Mapping
from typing import final

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

from repscope.components.observations import (
    Entry,
    Image,
    Labels,
    Numbers,
    ObservationSpace,
    Tensors,
    named,
)
from repscope.errors import UserError
from repscope.networks.architecture import Architecture
from repscope.networks.inputs import as_input

_CLIP, _EPSILON = 10.0, 1e-8


def flattened(
    space: ObservationSpace,
    observations: dict[str, Tensor],
    like: Tensor,
    normalisers: Mapping[str, nn.Module] = {},
) -> Tensor:
    """A space's entries side by side, on a tensor's device and of its type. Labels are one-hot."""
    parts = []
    for name, entry in space.entries.items():
        values = as_input(entry_of(observations, name), like)
        if values.ndim != 2:
            values = values.reshape(len(values), math.prod(entry.shape))
        if isinstance(entry, Labels) and entry.choices:
            values = _one_hot(values, entry.choices)
        elif name in normalisers:
            values = normalisers[name](values)
        parts.append(values)
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def vector_size(space: ObservationSpace) -> int:
    """The length of what `flattened` gives."""
    return sum(map(_width, space.entries.values()))


@final
class Flattened(nn.Module):
    """The entries that are no image, as one vector. Its numbers may be normalised."""

    _model: Tensor

    def __init__(self, space: ObservationSpace, *, normalise: bool = False) -> None:
        super().__init__()
        self._space = space.without(space.images)
        self.latent_size = vector_size(self._space)
        self.register_buffer("_model", torch.empty(0), persistent=False)
        self._normalisers = normalisers_for(space) if normalise else {}
        self.normalisers = nn.ModuleList(self._normalisers.values())

    def forward(self, observations: Tensors) -> Tensor:
        return flattened(self._space, named(observations), self._model, self._normalisers)


@final
class Normaliser(nn.Module):
    """Standardises one entry by its running mean and variance, and clips it at ±10.

    The statistics are saved with the weights, and only `take_in` moves them. That happens between
    updates, so an update sees each observation just as it was seen when its action was chosen.
    """

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, entry: str, size: int) -> None:
        super().__init__()
        self.entry = entry
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    def forward(self, values: Tensor) -> Tensor:
        return batch_norm(values, self.mean, self.variance, eps=_EPSILON).clamp(-_CLIP, _CLIP)

    @torch.no_grad()
    def take_in(self, observations: Tensors) -> None:
        """Merge a batch's mean and variance into the running ones."""
        values = as_input(named(observations)[self.entry], self.mean).flatten(1).double()
        self.count += len(values)
        new, shift = len(values) / self.count.double(), values.mean(dim=0) - self.mean
        old_part = (1 - new) * (self.variance + new * shift.square())
        self.variance.copy_(old_part + new * values.var(dim=0, correction=0))
        self.mean += (new * shift).to(self.mean.dtype)


def normalisers_for(space: ObservationSpace) -> dict[str, Normaliser]:
    """One for each entry that holds numbers, by the entry's name."""
    return {
        name: Normaliser(name, _width(entry))
        for name, entry in space.entries.items()
        if isinstance(entry, Numbers)
    }


@final
class MlpEncoder(nn.Module):
    """An MLP over all of an observation's entries. Each image first passes an encoder of its own.

    Z is the last hidden layer, in which the entries are fused.
    """

    def __init__(
        self,
        space: ObservationSpace,
        image_encoder: Callable[[Image], nn.Module],
        style: Architecture,
        *,
        width: int,
        normalise: bool,
        gain: float = math.sqrt(2),
    ) -> None:
        super().__init__()
        self._image_names = list(space.images)
        self.images = nn.ModuleList(map(image_encoder, space.images.values()))
        self.vector = Flattened(space, normalise=normalise)
        inputs = sum(int(each.latent_size) for each in (*self.images, self.vector))
        self.latent_size = style.encoder_width or width
        depth = style.encoder_depth or (1 if space.images else 2)
        self.layers = nn.Sequential(*style.hidden_layers(inputs, self.latent_size, depth, gain))

    def forward(self, observations: Tensors) -> Tensor:
        encoders = zip(self._image_names, self.images, strict=True)
        parts = [encoder(entry_of(named(observations), name)) for name, encoder in encoders]
        if self.vector.latent_size:
            parts.append(self.vector(observations))
        latents: Tensor = self.layers(parts[0] if len(parts) == 1 else torch.cat(parts, dim=1))
        return latents

    def probed_layers(self) -> dict[str, nn.Module]:
        images = {f"image {k}": v for k, v in zip(self._image_names, self.images, strict=True)}
        return images | dense_layers(self.layers)


def dense_layers(layers: nn.Sequential) -> dict[str, nn.Module]:
    """The nonlinearities of an MLP's hidden layers, by the names that probes give them."""
    return {f"layer {number}": each for number, each in enumerate(list(layers)[1::2], 1)}


def entry_of(observations: dict[str, Tensor], name: str) -> Tensor:
    """One entry of observations that `named` has made a dictionary."""
    if name not in observations:
        wanted = f"a dictionary with the entry {name}" if name else "one array, not a dictionary"
        raise UserError(f"this network takes observations as its environment gives them: {wanted}.")
    return observations[name]


def _width(entry: Entry) -> int:
    if isinstance(entry, Labels) and entry.choices:
        return sum(map(len, entry.choices))
    return math.prod(entry.shape)


def _one_hot(labels: Tensor, choices: tuple[range, ...]) -> Tensor:
    values = [torch.arange(each.start, each.stop, device=labels.device) for each in choices]
    ones = [column[:, None] == own for column, own in zip(labels.T, values, strict=True)]
    return torch.cat(ones, dim=1).to(labels.dtype)
