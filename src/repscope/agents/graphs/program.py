"""A recorded update, cut into its two halves."""

import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_map_only

from repscope.agents.graphs.tape import Call, Slot, Tape

_SMALL_PRODUCT = 2**17  # multiplications
_QUICKER: dict[object, Callable[..., Any]] = {torch.ops.aten.randn.generator: torch.randn}
"""The same operations, with less to do in Python."""
_FUSED_ADAMS = torch.ops.aten._fused_adam_, torch.ops.aten._fused_adamw_


class NotStaticError(Exception):
    """Why an update cannot be cut in two."""


class Program:
    """`sample` fetches the data and draws every random number, in the order of the record.

    `arithmetic` is then one graph, of those and the state: no read, no branch and no random draw.
    """

    def __init__(self, tape: Tape, results: dict[str, Slot], device: torch.device) -> None:
        if tape.obstacle:
            raise NotStaticError(tape.obstacle)
        self.guards, self._names, self.uses = tape.guards, list(results), 0
        self._draws = _first_half(tape.calls, device)
        first = set(self._draws)
        rest = [call for call in tape.calls if call not in first]
        used = {slot for call in rest for slot in call.inputs} | {*results.values()}
        self._drawn = [slot for call in self._draws for slot in call.outputs if slot in used]
        self._state = [tensor.detach() for tensor in tape.state.values()]
        self.arithmetic: Callable[..., Sequence[Tensor]] = _graph(
            rest, [*self._drawn, *tape.state], list(results.values())
        )
        self._strides: list[tuple[int, ...]] = []
        """Those of the sample that it was compiled for. The state's never change."""
        self._captured: tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]] | None = None

    def sample(self, source: object) -> list[Tensor]:
        values: dict[Slot, Tensor] = {}
        for call in self._draws:
            if call.is_fetch:
                result = call.function(source)
            else:
                options = {name: _filled(each, values) for name, each in call.options.items()}
                function = _QUICKER.get(call.function, call.function)
                result = function(*_filled(call.arguments, values), **options)
            leaves = result if isinstance(result, tuple | list) else [result]
            values.update(zip(call.results, leaves, strict=True))  # type: ignore[arg-type]
        return [values[slot] for slot in self._drawn]

    def update(self, drawn: list[Tensor]) -> dict[str, Tensor]:
        """No gradient is recorded, as neither the sample nor the detached state asks for one."""
        if self._captured is None:
            assert [each.stride() for each in drawn] == self._strides or not self._strides
            results = self.arithmetic(*drawn, *self._state)
        else:
            graph, inputs, outputs = self._captured
            for kept, new in zip(inputs, drawn, strict=True):
                kept.copy_(new)
            graph.replay()
            results = [each.clone() for each in outputs]
        return dict(zip(self._names, results, strict=True))

    @torch.no_grad()
    def compile(self, drawn: list[Tensor]) -> None:
        """Hand the arithmetic to PyTorch's compiler, which caches the result on disk."""
        assert isinstance(self.arithmetic, fx.GraphModule)
        for node in self.arithmetic.graph.nodes:
            fused = getattr(node.target, "overloadpacket", None) in _FUSED_ADAMS
            if fused and not any(node.kwargs[k] for k in ("amsgrad", "maximize")):
                decoupled = node.target.overloadpacket is torch.ops.aten._fused_adamw_
                node.target = _adam
                node.kwargs = {**node.kwargs, "decoupled": decoupled}
            elif node.target is torch.ops.aten.addmm.default and not node.kwargs:
                node.target = _addmm
        self.arithmetic.recompile()
        self.arithmetic = compiled(self.arithmetic, [*drawn, *self._state])
        self._strides = [each.stride() for each in drawn]

    @torch.no_grad()
    def capture(self, drawn: list[Tensor]) -> None:
        """Make the arithmetic a CUDA graph. That runs it once, which the caller must undo."""
        inputs, graph = [each.clone() for each in drawn], torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # kernels are chosen and built before the capture
            self.arithmetic(*inputs, *self._state)
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph):
            outputs = self.arithmetic(*inputs, *self._state)
        self._captured = graph, inputs, outputs


def compiled(graph: fx.GraphModule, inputs: list[Tensor]) -> Callable[..., Sequence[Tensor]]:
    """Straight through Inductor. Dynamo's guards would cost more than a small network's pass."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        from torch._inductor import compile as inductor

        warnings.filterwarnings("ignore", "TensorFloat32")  # advice that is not for our users
        kernels = inductor(graph, [*inputs], options={"size_asserts": False})
    return cast(Callable[..., Sequence[Tensor]], kernels)


def _addmm(bias: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """A small product is written out, so that it fuses with its neighbours into one kernel."""
    if len(rows) * weights.numel() > _SMALL_PRODUCT:
        return torch.addmm(bias, rows, weights)
    return bias + (rows[:, None] * weights.T).sum(dim=2)


def _adam(
    *lists: list[Tensor],
    lr: Any,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    decoupled: bool,
    **_: Any,
) -> None:
    """The step of PyTorch's fused Adam, which its compiler fails on."""
    for weights, gradient, mean, square, step in zip(*lists[:4], lists[5], strict=True):
        if weight_decay and decoupled:
            weights.mul_(1 - lr * weight_decay)
        elif weight_decay:
            gradient = gradient + weight_decay * weights
        mean.lerp_(gradient, 1 - beta1)
        square.lerp_(gradient.square(), 1 - beta2)
        size = lr / (1 - _power(beta1, step))
        correction = (1 - _power(beta2, step)).rsqrt()
        weights.sub_(size * mean / (square.sqrt() * correction + eps))


def _power(base: float, exponent: Tensor) -> Tensor:
    """The compiler would work out a plain power anew for every weight, but an exponential once.

    It is in float64, since Adam's corrections would lose four digits in float32.
    """
    return torch.xlogy(exponent.double(), base).exp()


def _filled(given: Any, values: dict[Slot, Tensor]) -> Any:
    """An operation's arguments, with tensors in the place of their slots."""
    if isinstance(given, tuple | list):
        return [_filled(each, values) for each in given]
    return values[given] if isinstance(given, Slot) else given


def _first_half(calls: list[Call], device: torch.device) -> list[Call]:
    """Fetches, random draws and all that happens off the device, with what those are made from."""
    wanted: set[Slot] = set()
    first = []
    for call in reversed(calls):
        elsewhere = any(slot.device != device for slot in (*call.inputs, *call.outputs))
        needed = any(slot.root in wanted for slot in call.outputs)
        if call.is_fetch or call.is_random or elsewhere or needed:
            first.append(call)
            wanted |= {slot.root for slot in call.inputs}
    made = {slot for call in first if not call.is_fetch for slot in call.outputs}
    for call in (call for call in first if not made.issuperset(call.inputs)):
        raise NotStaticError(
            f"a random draw or the host takes a tensor that it computes, in {call.function}"
        )
    return first[::-1]


def _graph(calls: list[Call], inputs: list[Slot], outputs: list[Slot]) -> fx.GraphModule:
    graph, root = fx.Graph(), torch.nn.Module()
    nodes: dict[Slot, Any] = {
        slot: graph.placeholder(f"input_{i}") for i, slot in enumerate(inputs)
    }

    def constant(tensor: Tensor) -> fx.Node:
        name = f"constant_{len(graph.nodes)}"
        root.register_buffer(name, tensor)
        return graph.get_attr(name)

    for call in calls:
        given = tree_map_only(Tensor, constant, (call.arguments, call.options))
        node = graph.call_function(call.function, *tree_map_only(Slot, nodes.__getitem__, given))
        returns = call.function._schema.returns  # type: ignore[attr-defined]
        several = len(returns) > 1 or any(isinstance(each.type, torch.ListType) for each in returns)
        for place, slot in enumerate(call.results):
            if slot:
                nodes[slot] = (
                    graph.call_function(operator.getitem, (node, place)) if several else node
                )
    graph.output([nodes[slot] for slot in outputs])
    return fx.GraphModule(root, graph)
