"""Calling a policy or an encoder that may be any module or function."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook

from repscope.analysis.arrays import as_array
from repscope.analysis.encoding.exported import (
    as_module,
    check_exported_for_inference,
    exported_batch_size,
    in_batches_of,
)
from repscope.analysis.encoding.modes import HeldModules
from repscope.envs.contract import Environment
from repscope.errors import UserError

Model = Callable[[torch.Tensor], Any]
"""Takes a float tensor [batch, channels, height, width], from 0 to 255."""


@contextmanager
def evaluating(model: Model, name: str) -> Iterator[tuple[Model, torch.Tensor]]:
    """The model, with every module that it uses in evaluation mode; and a tensor like its weights.

    The modules are afterwards as they were. Of several outputs, only the first is kept.
    """
    model = as_module(model)
    if not callable(model):
        raise UserError(f"{name} must be a module or a function, not {type(model).__name__}.")
    owner = getattr(model, "__self__", model)
    module = owner if isinstance(owner, nn.Module) else nn.Module()
    check_exported_for_inference(module, name)
    like = next((each for each in module.parameters() if each.is_floating_point()), torch.empty(0))
    batch_size = exported_batch_size(module)
    held, thread = HeldModules(), threading.get_ident()

    def hold_when_called(called: nn.Module, _: object) -> None:
        if threading.get_ident() == thread:
            held.hold(called)

    def call(images: torch.Tensor) -> Any:
        if batch_size:
            return in_batches_of(batch_size, partial(_first_output, model), images)
        if module is owner:
            return _first_output(model, images)
        with register_module_forward_pre_hook(hold_when_called):
            return _first_output(model, images)

    try:
        for each in (module, *_modules_named_by(model)):
            held.hold(each)
        yield call, like
    finally:
        held.release()


@contextmanager
def inference(model: Model, name: str) -> Iterator[Callable[[NDArray[Any]], NDArray[Any]]]:
    """That model as a function of arrays, without gradients."""
    with evaluating(model, name) as (forward, like):

        def call(images: NDArray[Any]) -> NDArray[Any]:
            with torch.no_grad():
                output = forward(torch.from_numpy(np.array(images)).to(like.device).to(like.dtype))
            array = as_array(output, f"{name}'s output")
            if len(array) != len(images):
                raise UserError(f"{name} gave shape {array.shape} for {len(images)} images.")
            return array.copy()

        yield call


@contextmanager
def acting(policy: Model, env: Environment) -> Iterator[Callable[..., NDArray[Any]]]:
    """A policy as a function of the env's current observation, and optionally of which envs act.

    One whose `takes_states` is true gets their state vectors as a second argument.
    """
    states: list[torch.Tensor] = []

    def with_states(images: torch.Tensor) -> Any:
        return policy(images, *states)

    takes_states = getattr(policy, "takes_states", False)
    with inference(with_states if takes_states else policy, "the policy") as infer:

        def act(observation: NDArray[Any], which: Any = slice(None)) -> NDArray[Any]:
            states[:] = [torch.from_numpy(env.state_vectors()[which])] if takes_states else []
            return infer(observation[which])

        yield act


def _first_output(model: Model, images: torch.Tensor) -> Any:
    """A list is read like a tuple, unless it has an entry for each row of the batch."""
    output, rows = model(images.clone()), len(images)  # a model may scale its input in place
    if isinstance(output, list) and len(output) == rows:
        could_be_batch = getattr(output[0], "ndim", 0) and len(output[0]) == rows
        if not could_be_batch or len(model(torch.cat([images, images[:1]]))) > rows:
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
