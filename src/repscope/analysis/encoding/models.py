"""Calling a policy or an encoder that may be any module or function."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook

from repscope.analysis.arrays import as_array
from repscope.analysis.data.records import as_observations
from repscope.analysis.encoding.exported import (
    as_module,
    check_exported_for_inference,
    exported_batch_size,
    in_batches_of,
)
from repscope.analysis.encoding.hidden_memory import refusing_memory
from repscope.analysis.encoding.modes import HeldModules
from repscope.components.observations import Tensors, for_each_entry, row_count, rows_at
from repscope.errors import UserError
from repscope.networks.recurrent import Recurrent

Model = Callable[..., Any]
"""Takes observations as their environment gives them, as float tensors with the batch first."""


@contextmanager
def evaluating(model: Model, name: str) -> Iterator[tuple[Model, torch.Tensor]]:
    """The model, with every module that it uses in evaluation mode; and a tensor like its weights.

    The modules are afterwards as they were. Of several outputs, only the first is kept; but a
    `Recurrent` model's `step` is called with its state, and gives all that it gives.
    """
    has_memory = isinstance(model, Recurrent)
    model = as_module(model.step if isinstance(model, Recurrent) else model)
    if not callable(model):
        raise UserError(f"{name} must be a module or a function, not {type(model).__name__}.")
    owner = getattr(model, "__self__", model)
    module = owner if isinstance(owner, nn.Module) else nn.Module()
    check_exported_for_inference(module, name)
    like = next((each for each in module.parameters() if each.is_floating_point()), torch.empty(0))
    batch_size = exported_batch_size(module)
    held, thread, checked = HeldModules(), threading.get_ident(), has_memory

    def hold_when_called(called: nn.Module, _: object) -> None:
        if threading.get_ident() == thread:
            held.hold(called)

    def forward(observations: Tensors, *state: Any) -> Any:
        if has_memory:
            return model(for_each_entry(torch.clone, observations), *state)
        if batch_size:
            return in_batches_of(batch_size, partial(_first_output, model), observations)
        return _first_output(model, observations)

    def call(observations: Tensors, *state: Any) -> Any:
        nonlocal checked
        with ExitStack() as hooks:
            if module is not owner:
                hooks.enter_context(register_module_forward_pre_hook(hold_when_called))
            if not checked:
                checked = True
                hooks.enter_context(refusing_memory(module, name, row_count(observations)))
            return forward(observations, *state)

    try:
        for each in (module, *_modules_named_by(model)):
            held.hold(each)
        yield call, like
    finally:
        held.release()


@contextmanager
def inference(model: Model, name: str) -> Iterator[Callable[[NDArray[Any]], NDArray[Any]]]:
    """That model as a function of records of observations, without gradients."""
    with evaluating(model, name) as (forward, like):

        @torch.no_grad()
        def call(records: NDArray[Any]) -> NDArray[Any]:
            return checked_output(forward(as_tensors(records, like)), name, len(records))

        yield call


def as_tensors(records: NDArray[Any], like: torch.Tensor) -> Any:
    """Records of observations as a model takes them, on a tensor's device and of its type."""
    return for_each_entry(
        lambda entry: torch.from_numpy(np.array(entry)).to(like.device).to(like.dtype),
        as_observations(records),
    )


def checked_output(output: Any, name: str, rows: int) -> NDArray[Any]:
    """A copy of what a model gave, if that has a finite row for each observation."""
    array = as_array(output, f"{name}'s output")
    if len(array) != rows:
        raise UserError(f"{name} gave shape {array.shape} for {rows} observations.")
    return array.copy()


def _first_output(model: Model, observations: Tensors) -> Any:
    """A list is read like a tuple, unless it has an entry for each row of the batch."""
    output = model(for_each_entry(torch.clone, observations))  # it may scale its input in place
    rows = row_count(observations)
    if isinstance(output, list) and len(output) == rows:
        could_be_batch = getattr(output[0], "ndim", 0) and len(output[0]) == rows
        one_more = rows_at(observations, [*range(rows), 0])
        if not could_be_batch or len(model(one_more)) > rows:
            return torch.stack(output) if isinstance(output[0], torch.Tensor) else output
    return output[0] if isinstance(output, tuple | list) and output else output


def _modules_named_by(model: Model) -> list[nn.Module]:
    """Those that a function refers to. No hook sees a call such as `agent.features(x)`."""
    if isinstance(model, partial):
        values = [model.func, *model.args, *model.keywords.values()]
    elif inspect.isfunction(model):
        variables = inspect.getclosurevars(model)
        values = [*variables.nonlocals.values(), *variables.globals.values()]
    else:
        owner = getattr(model, "__self__", model)
        values = [] if isinstance(owner, nn.Module) else [*getattr(owner, "__dict__", {}).values()]
    owners = (each.__self__ if inspect.ismethod(each) else each for each in values)
    return [each for each in owners if isinstance(each, nn.Module)]
