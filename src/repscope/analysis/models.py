"""Calling a policy or an encoder that may be any module or function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from repscope.analysis.arrays import as_array
from repscope.errors import UserError

Model = Callable[[torch.Tensor], Any]
"""Takes a float tensor [batch, channels, height, width], from 0 to 255."""


@contextmanager
def evaluating(model: Model, name: str) -> Iterator[tuple[Model, torch.Tensor]]:
    """The model, in evaluation mode if it is a module; and a tensor like its weights.

    Of a tuple that it gives, only the first entry is kept.
    """
    if not callable(model):
        raise UserError(f"{name} must be a module or a function, not {type(model).__name__}.")
    owner = getattr(model, "__self__", model)
    module = owner if isinstance(owner, nn.Module) else nn.Module()
    like = next((each for each in module.parameters() if each.is_floating_point()), torch.empty(0))

    def call(pictures: torch.Tensor) -> Any:
        output = model(pictures)
        return output[0] if isinstance(output, tuple) else output

    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        yield call, like
    finally:
        for each, training in modes.items():
            each.training = training


@contextmanager
def inference(model: Model, name: str) -> Iterator[Callable[[NDArray[Any]], NDArray[Any]]]:
    """That model as a function of arrays, without gradients."""
    with evaluating(model, name) as (forward, like):

        def call(pictures: NDArray[Any]) -> NDArray[Any]:
            with torch.no_grad():
                output = forward(
                    torch.from_numpy(np.array(pictures)).to(like.device).to(like.dtype)
                )
            if len(array := as_array(output, f"{name}'s output")) != len(pictures):
                raise UserError(f"{name} gave shape {array.shape} for {len(pictures)} pictures.")
            return array.copy()

        yield call
