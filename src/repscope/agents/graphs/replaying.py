"""Running an update from its record, for as long as that gives what the update itself gives."""

import random
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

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

_TOLERANCE = 1e-3
_LOW_PRECISION_TOLERANCE = 0.02  # for bfloat16, and for the TF32 of a GPU
_STRAY_SHARE = 0.02
_ROUNDING = 3e-7  # two steps of float32
_CHECKED_USES = frozenset({2, *(8**power for power in range(12))})


class Replayed(Generic[S]):
    """A function of a source, such as a sample. `owners` hold all the state that it changes.

    The 1st, 2nd, 8th, 64th, … use of a record is checked: the function runs eagerly and is undone,
    and the record must give the same. What stays is the record's result, so a resume is exact.
    """

    def __init__(
        self,
        name: str,
        function: Callable[[S], Results],
        owners: Sequence[nn.Module | Optimizer],
        *,
        enabled: bool,
    ) -> None:
        self._name, self._function, self._owners = name, function, owners
        self.programs: list[Program] = []
        self.eager = not enabled

    def __call__(self, source: S) -> Results:
        if self.eager:
            return self._function(source)
        fitting = (p for p in self.programs if all(test(source) == was for test, was in p.guards))
        program = next(fitting, None)
        if program:
            program.uses += 1
            if program.uses not in _CHECKED_USES:
                return program.update(program.sample(source))
        return self._checked(source, program)

    def _checked(self, source: S, program: Program | None) -> Results:
        tape, (moments, others) = Tape(), self._python_state()
        with tape.recording():
            expected = self._function(source)
        now = self._python_state()
        changed = [name for name in others | now[1] if others.get(name) != now[1].get(name)]
        if changed:
            return self._give_up(f"it changes {changed[0]}, outside any tensor", expected)
        if moments != now[0]:  # an optimiser's first step makes its state, and cannot be undone
            return expected
        after = [(each, each.detach().clone()) for each in tape.state.values()]
        streams = [(generator, generator.get_state()) for generator, _ in tape.streams]
        try:
            program = program or self._build(tape, expected, source)
            tape.undo()
            found = program.update(program.sample(source))
            _compare(found, expected, after, list(tape.before.values()), tape.is_low_precision)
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
        program.compile(program.sample(source))
        if device.type == "cuda":
            program.capture(program.sample(source))
        self.programs.append(program)
        program.uses = 1
        return program

    def _give_up(self, reason: str, results: Results) -> Results:
        warn(f"{self._name} runs eagerly, as it cannot be compiled: {reason}.")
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
    found: Results,
    expected: Results,
    after: list[tuple[Tensor, Tensor]],
    before: list[Tensor],
    low_precision: bool,
) -> None:
    """The results must agree to rounding, and so must the change in nearly every number of state.

    A few may stray, since Adam turns the rounding of a gradient near 0 into a whole step.
    """
    tolerance = _LOW_PRECISION_TOLERANCE if low_precision else _TOLERANCE
    for name, value in expected.items():
        if not torch.allclose(found[name].double(), value.double(), tolerance, tolerance, True):
            raise NotStaticError(f"its replay gave another {name}")
    strays = changed = 0
    for (tensor, eager), start in zip(after, before, strict=True):
        if tensor.numel() and not (torch.equal(eager, start) and torch.equal(tensor, start)):
            step, error = (
                (eager.double() - start.double()),
                (tensor.detach().double() - eager.double()),
            )
            rounding = _ROUNDING * eager.double().abs()
            strays += int((error.abs() > 10 * tolerance * step.abs().max() + rounding).sum())
            changed += tensor.numel()
    if strays > _STRAY_SHARE * changed:
        raise NotStaticError("its replay gave other weights")
