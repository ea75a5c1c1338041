"""The activations inside an encoder, pooled to a width that a probe can take."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, fx, nn
from torch.nn.functional import adaptive_avg_pool1d, adaptive_avg_pool2d

from repscope.analysis.arrays import as_floats
from repscope.analysis.encoding.latents import encode_all
from repscope.analysis.encoding.models import Model, evaluating
from repscope.components.observations import Tensors, for_each_entry, row_count
from repscope.errors import UserError, unknown
from repscope.networks.recurrent import Recurrent

WIDEST = 1024
Names = bool | Sequence[str]
"""True for the stages of a built-in encoder; or the names of submodules."""
Layers = Names | Mapping[str, Names]
"""For every encoder, or by encoder."""


def pooled(activations: Tensor, widest: int = WIDEST) -> Tensor:
    """[batch, at most `widest`]. Maps are averaged over a coarser grid, and tokens over runs."""
    x = activations.detach().float()
    if x[0].numel() > widest and x.ndim == 4:
        cells, (height, width) = max(1, widest // x.shape[1]), x.shape[2:]
        rows = min(height, cells, max(1, round(math.sqrt(cells * height / width))))
        x = adaptive_avg_pool2d(x, (rows, min(width, cells // rows)))
    elif x[0].numel() > widest and x.ndim == 3:
        x = adaptive_avg_pool1d(x.mT, max(1, widest // x.shape[2])).mT
    x = x.reshape(len(x), -1)
    return adaptive_avg_pool1d(x, widest) if x.shape[1] > widest else x.clone()


def narrowed(latents: NDArray[Any], widest: int = WIDEST) -> NDArray[Any]:
    """Latents or observations as rows of numbers, pooled only if they are too wide."""
    if latents[0].size <= widest:
        return as_floats(latents.reshape(len(latents), -1))
    parts = np.array_split(latents, -(-len(latents) // 256))
    return np.concatenate([pooled(torch.tensor(part), widest).numpy() for part in parts])


def find_layers(encoders: Mapping[str, Model], layers: Layers) -> dict[str, dict[str, nn.Module]]:
    """The submodules that were asked for, by encoder and name."""
    by_encoder = layers if isinstance(layers, Mapping) else dict.fromkeys(encoders, layers)
    found: dict[str, dict[str, nn.Module]] = {}
    for name, names in by_encoder.items():
        if name not in encoders:
            raise unknown("encoder", name, encoders)
        if names is True:
            found[name] = getattr(owner_of(encoders[name]), "probed_layers", dict)()
        elif names and (callable(encoders[name]) or isinstance(layers, Mapping)):
            listed = [names] if isinstance(names, str) else names
            found[name] = {layer: _submodule(encoders[name], name, layer) for layer in listed}
    if found and not any(found.values()):
        raise UserError(
            "repscope knows the layers of only its built-in encoders. Name the submodules to "
            'probe, as in layers=["conv1", "conv2"] or measurement.layers=conv1,conv2.'
        )
    return {name: each for name, each in found.items() if each}


def activations(
    encoder: Model, layers: Mapping[str, nn.Module], observations: NDArray[Any]
) -> dict[str, NDArray[Any]]:
    """Each layer's pooled output for each observation, from one pass of the encoder."""
    with tapped(encoder, layers) as (side_by_side, split):
        (joined,) = encode_all({"its layers": side_by_side}, observations).values()
    return split(joined)


@contextmanager
def tapped(
    encoder: Model, layers: Mapping[str, nn.Module]
) -> Iterator[tuple[Any, Callable[[NDArray[Any]], dict[str, NDArray[Any]]]]]:
    """An encoder that gives the layers' pooled outputs side by side; and what parts them again."""
    seen: dict[str, list[Tensor]] = {name: [] for name in layers}
    widths: list[int] = []

    def keep(name: str, module: nn.Module, inputs: object, output: Any) -> None:
        output = output if isinstance(output, Tensor) else output[0]
        if isinstance(module, nn.RNNBase) and output.ndim == 3:  # it has an axis of one step
            output = output.flatten(0, 1)
        seen[name].append(pooled(output).cpu())

    def side_by_side(observations: Tensors, *state: Any) -> Any:
        for outputs in seen.values():
            outputs.clear()
        rows = row_count(observations)
        result = call(for_each_entry(lambda each: each.to(like), observations), *state)
        for name, outputs in seen.items():
            if [len(each) for each in outputs] != [rows]:
                raise UserError(
                    f"the layer {name} must run once in a pass, with a row for each observation. "
                    f"It gave {[tuple(each.shape) for each in outputs]} for {rows}."
                )
        widths[:] = [outputs[0].shape[1] for outputs in seen.values()]
        joined = torch.cat([outputs[0] for outputs in seen.values()], dim=1)
        return (joined, result[1]) if state else joined

    def split(joined: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return dict(zip(layers, np.split(joined, np.cumsum(widths)[:-1], axis=-1), strict=True))

    with ExitStack() as hooks, evaluating(encoder, "the encoder") as (call, like):
        for name, module in layers.items():
            hooks.enter_context(module.register_forward_hook(partial(keep, name)))
        if isinstance(encoder, Recurrent):
            yield Recurrent(side_by_side, encoder.initial), split
        else:
            yield side_by_side, split


def owner_of(encoder: Any) -> Any:
    """The module behind an encoder that is a module, a method of one, or a `Recurrent`."""
    model = encoder.step if isinstance(encoder, Recurrent) else encoder
    return getattr(model, "__self__", model)


def _submodule(encoder: Model, name: str, layer: str) -> nn.Module:
    """By its whole dotted name, or by an end of it that fits only one."""
    owner = owner_of(encoder)
    if not isinstance(owner, nn.Module):
        raise UserError(f"the encoder {name} must be a module or its method, to have layers.")
    modules: dict[str, nn.Module] = {
        key: each for key, each in owner.named_modules(remove_duplicate=False) if key
    }
    found = [layer] if layer in modules else [key for key in modules if key.endswith(f".{layer}")]
    if len({modules[key] for key in found}) > 1:
        raise UserError(f"the layer {layer} of {name} could be any of: {', '.join(found)}.")
    if not found:
        raise unknown(f"layer of {name},", layer, modules)
    if isinstance(owner, fx.GraphModule) or isinstance(modules[found[0]], torch.jit.ScriptModule):
        raise UserError(
            f"the layer {layer} of {name} is inside a scripted or exported graph, where its output "
            "cannot be read. Measure the module that the graph was made from."
        )
    return modules[found[0]]
