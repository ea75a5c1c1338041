"""A recorded update, cut into its two halves."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves, tree_map_only

from repscope.agents.graphs.tape import Call, Slot, Tape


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
        self._captured: tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]] | None = None

    def sample(self, source: object) -> list[Tensor]:
        values: dict[Slot, Tensor] = {}
        for call in self._draws:
            if call.is_fetch:
                result = call.function(source)
            else:
                given = tree_map_only(Slot, values.__getitem__, (call.arguments, call.options))
                result = call.function(*given[0], **given[1])
            pairs = zip(call.results, tree_leaves(result), strict=True)
            values |= {slot: each for slot, each in pairs if slot}
        return [values[slot] for slot in self._drawn]

    @torch.no_grad()
    def update(self, drawn: list[Tensor]) -> dict[str, Tensor]:
        if self._captured is None:
            results = self.arithmetic(*drawn, *self._state)
        else:
            graph, inputs, outputs = self._captured
            for kept, new in zip(inputs, drawn, strict=True):
                kept.copy_(new)
            graph.replay()
            results = [each.clone() for each in outputs]
        return dict(zip(self._names, results, strict=True))

    def compile(self) -> None:
        assert isinstance(self.arithmetic, fx.GraphModule)
        for node in self.arithmetic.graph.nodes:
            fused = getattr(node.target, "overloadpacket", None) is torch.ops.aten._fused_adam_
            if fused and not any(node.kwargs[k] for k in ("weight_decay", "amsgrad", "maximize")):
                node.target = _adam
        self.arithmetic.recompile()
        self.arithmetic = torch.compile(self.arithmetic, fullgraph=True, dynamic=False)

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


def _adam(*lists: list[Tensor], lr: Any, beta1: float, beta2: float, eps: float, **_: Any) -> None:
    """The step of PyTorch's fused Adam, which its compiler fails on."""
    for weights, gradient, mean, square, step in zip(*lists[:4], lists[5], strict=True):
        mean.lerp_(gradient, 1 - beta1)
        square.lerp_(gradient.square(), 1 - beta2)
        weights.sub_(lr * mean / (1 - beta1**step) / ((square / (1 - beta2**step)).sqrt() + eps))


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
        root.register_buffer(name := f"constant_{len(graph.nodes)}", tensor)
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
