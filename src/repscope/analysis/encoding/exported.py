"""Making scripted and exported modules behave as ordinary ones do."""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn

from repscope.components.observations import Tensors, row_count, rows_at
from repscope.errors import UserError


def as_module(model: Any) -> Any:
    """The module inside a program from `torch.export`. Anything else stays as it is."""
    return model.module() if isinstance(model, torch.export.ExportedProgram) else model


def check_exported_for_inference(module: nn.Module, name: str) -> None:
    """Refuse a graph that has training mode built in, which nothing can now turn off."""
    for node in module.graph.nodes if isinstance(module, fx.GraphModule) else ():
        schema = getattr(node.target, "_schema", None)
        names = [argument.name for argument in schema.arguments] if schema else []
        arguments = dict(zip(names, node.args, strict=False)) | node.kwargs
        if arguments.get("training") is True or (arguments.get("train") and arguments.get("p")):
            raise UserError(
                f"{name} was exported in training mode, so its dropout or batch normalisation "
                "cannot be turned off. Call eval() on the model, and export it again."
            )


def exported_batch_size(module: nn.Module) -> int | None:
    """The only batch size that an exported module takes, or None if it takes any."""
    if not isinstance(module, fx.GraphModule):
        return None
    inputs = module.graph.find_nodes(op="placeholder")
    example = inputs[0].meta.get("val") if inputs else None
    size = example.shape[0] if isinstance(example, Tensor) else None
    return size if isinstance(size, int) else None


def in_batches_of(size: int, forward: Callable[[Any], Tensor], observations: Tensors) -> Tensor:
    """`forward` on batches of exactly `size`. The first observations fill up the last batch."""
    count = row_count(observations)
    rows = torch.arange(math.ceil(count / size) * size) % count
    outputs = [forward(rows_at(observations, batch)) for batch in rows.view(-1, size)]
    return torch.cat(outputs)[:count]


def with_readable_layers(encoder: Any) -> Any:
    """A scripted `Sequential` as an ordinary one, since scripted modules take no hooks."""
    if not (isinstance(encoder, torch.jit.ScriptModule) and encoder.original_name == "Sequential"):
        return encoder
    layers = OrderedDict[str, nn.Module]()
    for name, layer in encoder.named_children():
        readable = with_readable_layers(layer)
        layers[name] = nn.Sequential(layer) if readable is layer else readable
    return nn.Sequential(layers)
