"""Recording every operation of an update as it runs, backward passes and optimiser steps too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakTensorKeyDictionary

T = TypeVar("T")

_current: ContextVar["Tape | None"] = ContextVar("tape", default=None)
_READS = Tensor.tolist, Tensor.numpy, Tensor.__array__


@dataclass(eq=False)
class Slot:
    """Stands for a tensor."""

    device: torch.device
    base: "Slot | None" = None
    """Whose memory it shares, if it is a view or the result of an operation in place."""

    @property
    def root(self) -> "Slot":
        return self.base or self


@dataclass(eq=False)
class Call:
    """One operation; or a fetch, whose function takes the update's source."""

    function: Callable[..., Any]
    arguments: Any = ()
    options: Any = field(default_factory=dict)
    results: list[Slot | None] = field(default_factory=list)
    is_fetch: bool = False

    @property
    def inputs(self) -> list[Slot]:
        return [
            each for each in tree_leaves([self.arguments, self.options]) if isinstance(each, Slot)
        ]

    @property
    def outputs(self) -> list[Slot]:
        return [each for each in self.results if each]

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in getattr(self.function, "tags", ())


def fetched(source: Any, get: Callable[[Any], T], *generators: torch.Generator) -> T:
    """`get(source)`, which a replay calls with its own source. It may draw from `generators`.

    It gives a tensor or a flat tuple, with the same shapes and strides for every source.
    """
    tape = _current.get()
    return tape.fetch(source, get, generators) if tape else get(source)


def branch(source: Any, test: Callable[[Any], bool]) -> bool:
    """`test(source)`. A record is replayed only for a source with the same answer."""
    tape = _current.get()
    if tape:
        tape.guards.append((test, test(source)))
    return test(source)


def is_recording() -> bool:
    return _current.get() is not None


def cannot_replay(reason: str) -> None:
    """Say why any record that is being made must not be used."""
    tape = _current.get()
    if tape:
        tape.obstacle = tape.obstacle or reason


class Tape(TorchDispatchMode):
    """It also keeps what the update began from, so that it can be undone."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[Call] = []
        self.guards: list[tuple[Callable[[Any], bool], bool]] = []
        self.state: dict[Slot, Tensor] = {}
        """The tensors that were there before: weights, moments and the like."""
        self.before: dict[Slot, Tensor] = {}
        self.streams: list[tuple[torch.Generator, Tensor]] = []
        self.obstacle, self.is_low_precision = "", False
        self._slots, self._paused = WeakTensorKeyDictionary(), False
        self._note_stream(torch.default_generator)

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with torch.compiler.set_stance("force_eager"), _NoReads(), self:
                yield
        finally:
            _current.reset(token)

    def undo(self) -> None:
        with torch.no_grad():
            for slot, tensor in self.state.items():
                tensor.copy_(self.before[slot])
        for generator, state in reversed(self.streams):
            generator.set_state(state)

    def slot(self, tensor: Tensor) -> Slot:
        if tensor not in self._slots:
            self._slots[tensor] = slot = Slot(tensor.device)
            self.state[slot], self.before[slot] = tensor, tensor.detach().clone()
        found: Slot = self._slots[tensor]
        return found

    def fetch(
        self, source: Any, get: Callable[[Any], T], generators: tuple[torch.Generator, ...]
    ) -> T:
        token, self._paused = _current.set(None), True
        try:
            for generator in generators:
                self._note_stream(generator)
            result = get(source)
        finally:
            _current.reset(token)
            self._paused = False
        self.calls.append(Call(get, results=self._new_slots(result, None), is_fetch=True))
        return result

    def __torch_dispatch__(
        self, function: Any, types: object, arguments: Any = (), options: Any = None
    ) -> Any:
        options = options or {}
        if self._paused or function.namespace == "profiler":
            return function(*arguments, **options)
        if function is torch.ops.aten.lift_fresh.default:  # of torch.tensor(...), a constant
            call = Call(torch.ops.aten.clone.default, (arguments[0].clone(),))
        else:
            call = Call(function, *tree_map_only(Tensor, self.slot, (arguments, options)))
        if _depends_on_values(function, arguments):
            self.obstacle = self.obstacle or f"it reads a tensor's values, in {function}"
        for each in tree_leaves([arguments, options]):
            if isinstance(each, torch.Generator):
                self._note_stream(each)
        result, schema = function(*arguments, **options), function._schema
        shares = call.inputs and any(each.alias_info for each in schema.returns)
        call.results = self._new_slots(result, call.inputs[0].root if shares else None)
        if call.outputs or schema.is_mutable:
            self.calls.append(call)
        return result

    def _new_slots(self, result: object, base: Slot | None) -> list[Slot | None]:
        slots: list[Slot | None] = []
        for each in tree_leaves(result):
            slots.append(Slot(each.device, base) if isinstance(each, Tensor) else None)
            if slots[-1]:
                self._slots[each] = slots[-1]
                self.is_low_precision |= each.is_cuda or each.dtype == torch.bfloat16
        return slots

    def _note_stream(self, generator: torch.Generator) -> None:
        self.streams.append((generator, generator.get_state()))


class _NoReads(TorchFunctionMode):
    """On a CPU these read a tensor's memory without any operation."""

    def __torch_function__(
        self, function: Any, types: object, arguments: Any = (), options: Any = None
    ) -> Any:
        if function in _READS:
            cannot_replay(f"it reads a tensor's values, in {function.__name__}()")
        return function(*arguments, **(options or {}))


def _depends_on_values(function: Any, arguments: Any) -> bool:
    """Whether the host learns something of the data: a number, or a shape."""
    if function is torch.ops.aten.index.Tensor:
        return any(each is not None and each.dtype == torch.bool for each in arguments[1])
    return bool(
        {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*function.tags}
    )
