"""Watching a pass through any network: each nonlinearity, with the layers before and after it.

A nonlinearity is seen if it is a module, such as `nn.ReLU()`. A call of `torch.relu` is not.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

NONLINEARITIES = (
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.CELU, nn.GELU, nn.SiLU),
    *(nn.Mish, nn.Softplus, nn.Softsign, nn.Tanh, nn.Hardtanh, nn.Sigmoid, nn.Hardswish),
)
Weighted = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d
_NORMS = (nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.BatchNorm1d, nn.BatchNorm2d)
_FIRST_CODE = 2**20 + 0.5  # float32 holds the next million such numbers exactly


class Activation(NamedTuple):
    """One call of a nonlinearity."""

    name: str
    """As in `named_modules()`. A module's second call in a pass is `NAME (2)`."""
    module: nn.Module
    before: Tensor
    after: Tensor
    layer: Weighted | None
    """The layer with weights that ran last."""
    is_direct: bool
    """Whether its input is that layer's output, normalised or not."""

    def by_unit(self, values: Tensor) -> Tensor:
        """`before` or `after` with the units last. A feature map's units are its channels."""
        is_map = values.ndim > 3 or isinstance(self.layer, nn.Conv1d)
        return values.movedim(1, -1) if is_map else values


@contextmanager
def watching(network: nn.Module, see: Callable[[Activation], Tensor | None]) -> Iterator[None]:
    """Show `see` each nonlinearity of one pass. What it gives takes the place of the output."""
    calls, inputs = Counter[str](), list[tuple[Tensor, bool]]()
    last: dict[str, Any] = {"layer": None, "output": None}

    def after_layer(layer: nn.Module, given: Any, output: Tensor) -> None:
        last.update(layer=layer, output=output, edits=_edits(output))

    def is_last_output(given: Tensor) -> bool:
        """A residual sum that was taken in place is the same tensor, with other values."""
        return given is last["output"] and _edits(given) == last["edits"]

    def after_norm(norm: nn.Module, given: Any, output: Tensor) -> None:
        if is_last_output(given[0]):
            last.update(output=output, edits=_edits(output))

    def before(module: nn.Module, given: Any) -> None:
        inputs.append((given[0].clone(), is_last_output(given[0])))  # it may work in place

    def after(name: str, module: nn.Module, given: Any, output: Tensor) -> Tensor | None:
        calls[name] += 1
        label = name if calls[name] == 1 else f"{name} ({calls[name]})"
        (values, is_direct), last["output"] = inputs.pop(), None
        return see(Activation(label, module, values, output, last["layer"], is_direct))

    with ExitStack() as hooks:
        for name, module in network.named_modules():
            if isinstance(module, NONLINEARITIES):
                hooks.enter_context(module.register_forward_pre_hook(before))
                hooks.enter_context(module.register_forward_hook(partial(after, name)))
            elif isinstance(module, Weighted):
                hooks.enter_context(module.register_forward_hook(after_layer))
            elif isinstance(module, _NORMS):
                hooks.enter_context(module.register_forward_hook(after_norm))
        yield


def _edits(tensor: Tensor) -> int:
    """How often a tensor has been changed in place."""
    return 0 if tensor.is_inference() else tensor._version


def activations_of(network: nn.Module, run: Callable[[nn.Module], object]) -> list[Activation]:
    """What goes into and comes out of each nonlinearity during `run(network)`, in order.

    Examples:
        >>> network = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
        >>> (hidden,) = toolkit.activations_of(network, lambda each: each(torch.ones(5, 4)))
        >>> hidden.name, hidden.after.shape
        ('1', torch.Size([5, 8]))
    """
    seen: list[Activation] = []
    with watching(network, seen.append):
        run(network)
    return seen


@torch.no_grad()
def readers_of_units(
    networks: Iterable[nn.Module], run: Callable[[nn.Module], object]
) -> dict[Weighted, dict[Weighted, Tensor]]:
    """For each layer: the layers that read its units, with the unit behind each of their inputs.

    An input that is no unit of that layer has −1. Each unit's activation is replaced by a number
    that names it, and layers are watched for those numbers. So the units are followed through any
    flattening, pooling or joining.

    Examples:
        >>> network = nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 2))
        >>> readers = toolkit.readers_of_units([network], lambda each: each(torch.ones(5, 4)))
        >>> readers[network[0]][network[2]].tolist()
        [0, 1, 2]
    """
    first_codes: dict[Weighted, float] = {}
    inputs: dict[Weighted, Tensor] = {}

    def name_units(activation: Activation) -> Tensor:
        named, layer = torch.zeros_like(activation.after), activation.layer
        if layer and activation.is_direct:
            taken = sum(len(each.weight) for each in first_codes)
            first = first_codes.setdefault(layer, _FIRST_CODE + taken)
            activation.by_unit(named).copy_(first + torch.arange(len(layer.weight)))
        return named

    def note(layer: Any, given: Any) -> None:
        values = given[0] if isinstance(layer, nn.Linear) else given[0].movedim(1, -1)
        inputs[layer] = values.reshape(-1, values.shape[-1])[0].clone()

    for network in networks:
        with ExitStack() as hooks, watching(network, name_units):
            for layer in (each for each in network.modules() if isinstance(each, Weighted)):
                hooks.enter_context(layer.register_forward_pre_hook(note))
            run(network)

    found: dict[Weighted, dict[Weighted, Tensor]] = {}
    for source, first in first_codes.items():
        for reader, codes in inputs.items():
            units = codes - first
            own = (units >= 0) & (units < len(source.weight)) & (units == units.round())
            if own.any() and len(codes) == reader.weight.shape[1]:
                found.setdefault(source, {})[reader] = torch.where(own, units, -1).long()
    return found
