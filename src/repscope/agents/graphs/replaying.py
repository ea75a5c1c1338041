"""Running an update from its record, for as long as that gives what the update itself gives."""

import random
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from repscope.agents.graphs.program import NotStaticError, Program
from repscope.agents.graphs.tape import Tape
from repscope.agents.holdings import held
from repscope.system.messages import warn

S = TypeVar("S")
Results = dict[str, Tensor]

_TOLERANCE = 0.02  # bf16, TF32 and fused kernels round differently
_STEP_TOLERANCE = 0.25  # Adam turns the rounding of a gradient near 0 into a whole step


class GraphOptions(NamedTuple):
    """What `runtime.graphs` and `runtime.compile` ask for."""

    enabled: bool = False
    compiled: bool = False


EAGER = GraphOptions()


class Replayed(Generic[S]):
    """A function of a source, such as a sample. `owners` hold all the state that it changes.

    The 1st, 2nd, 4th, … use of a record is checked: the function runs eagerly, is undone, and the
    record must then give the same. What stays is always the record's result, so a resume is exact.
    """

    def __init__(
        self,
        name: str,
        function: Callable[[S], Results],
        owners: Sequence[nn.Module | Optimizer],
        replay: GraphOptions,
    ) -> None:
        self._name, self._function, self._owners, self._replay = name, function, owners, replay
        self.programs: list[Program] = []
        self.eager = not replay.enabled

    def __call__(self, source: S) -> Results:
        if self.eager:
            return self._function(source)
        fitting = (p for p in self.programs if all(test(source) == was for test, was in p.guards))
        if program := next(fitting, None):
            program.uses += 1
            if program.uses.bit_count() > 1:
                return program.update(program.sample(source))
        return self._checked(source, program)

    def _checked(self, source: S, program: Program | None) -> Results:
        tape, (moments, others) = Tape(), self._python_state()
        with tape.recording():
            expected = self._function(source)
        now = self._python_state()
        if changed := [name for name in others | now[1] if others.get(name) != now[1].get(name)]:
            return self._give_up(f"it changes {changed[0]}, outside any tensor", expected)
        if moments != now[0]:  # an optimiser's first step makes its state, and cannot be undone
            return expected
        after = [(each, each.detach().clone()) for each in tape.state.values()]
        streams = [(generator, generator.get_state()) for generator, _ in tape.streams]
        try:
            program = program or self._build(tape, expected, source)
            tape.undo()
            found = program.update(program.sample(source))
            _compare(found, expected, after, list(tape.before.values()))
        except Exception as error:  # compilers and drivers raise errors of many kinds
            for tensor, value in after:
                tensor.detach().copy_(value)
            for generator, state in streams:
                generator.set_state(state)
            cause = getattr(error, "inner_exception", error)  # which a compiler's error wraps
            return self._give_up(str(cause).strip().partition("\n")[0] or repr(cause), expected)
        return found

    def _build(self, tape: Tape, results: Results, source: S) -> Program:
        device = next(iter(results.values())).device
        program = Program(tape, {name: tape.slot(each) for name, each in results.items()}, device)
        if self._replay.compiled:
            program.compile()
        if device.type == "cuda":
            program.capture(program.sample(source))
        self.programs.append(program)
        program.uses = 1
        return program

    def _give_up(self, reason: str, results: Results) -> Results:
        warn(f"{self._name} runs eagerly, and not as a graph: {reason}.")
        self.eager, self.programs = True, []
        return results

    def _python_state(self) -> tuple[list[int], dict[str, Any]]:
        """How many parameters each optimiser has begun; and all else that a replay would freeze."""
        parts = [
            each for owner in self._owners if isinstance(owner, nn.Module) for each in held(owner)
        ]
        everything = [*self._owners, *(value for _, value in parts)]
        optimisers = [each for each in everything if isinstance(each, Optimizer)]
        others: dict[str, Any] = {
            "Python's random state": random.getstate(),
            "NumPy's random state": repr(np.random.get_state()),  # noqa: NPY002
            "a learning rate": [repr(g["lr"]) for each in optimisers for g in each.param_groups],
        }
        for name, value in parts:
            plain = isinstance(value, int | float | str | None)
            own = value.last_epoch if isinstance(value, LRScheduler) else id(value)
            others.setdefault(name, []).append(value if plain else own)
        return [len(each.state) for each in optimisers], others


def _compare(
    found: Results, expected: Results, after: list[tuple[Tensor, Tensor]], before: list[Tensor]
) -> None:
    """The results must be close, and so must the step that the weights took."""
    for name, value in expected.items():
        if not torch.allclose(found[name].double(), value.double(), _TOLERANCE, _TOLERANCE, True):
            raise NotStaticError(f"its replay gave another {name}")
    error = step = 0.0
    for (tensor, eager), start in zip(after, before, strict=True):
        if isinstance(tensor, nn.Parameter):
            error += float((tensor.detach() - eager).square().sum())
            step += float((eager - start).square().sum())
    if error > _STEP_TOLERANCE**2 * step:
        raise NotStaticError("its replay gave other weights")
