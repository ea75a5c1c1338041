"""Noticing a recurrent model that was handed over as an ordinary one.

Called on one observation at a time, it would start from nothing at each, and seem to hold little.
"""

import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, fx, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from repscope.errors import UserError

_RECURRENT = re.compile(r"(aten\.)?(gru|lstm|rnn)(cell|[._].*)?", re.IGNORECASE)


@contextmanager
def refusing_memory(module: nn.Module, name: str, rows: int) -> Iterator[None]:
    """Refuse a pass over so many rows in which a recurrent layer takes one step for each.

    A layer that takes several runs within each observation, as over a stack of frames.
    """
    compiled = [getattr(each, "original_name", "") for each in module.modules()]
    if isinstance(module, fx.GraphModule):
        compiled += [str(node.target) for node in module.graph.nodes if node.op == "call_function"]
    for layer in filter(_RECURRENT.fullmatch, compiled):
        raise _needs_its_state(name, layer)

    steps, thread = Counter[nn.Module](), threading.get_ident()

    def count(layer: nn.Module, inputs: Any) -> None:
        if isinstance(layer, nn.RNNBase | nn.RNNCellBase) and threading.get_ident() == thread:
            given = inputs[0] if inputs and isinstance(inputs[0], Tensor) else None
            steps[layer] += rows + 1 if given is None else given.numel() // given.shape[-1]

    with register_module_forward_pre_hook(count):
        yield
    for called, taken in steps.items():
        if taken <= rows:
            raise _needs_its_state(name, type(called).__name__)


def _needs_its_state(name: str, layer: str) -> UserError:
    return UserError(
        f"{name} has a recurrent layer ({layer}), which would lose its memory if it were called "
        "on one observation at a time. Pass it as repscope.Recurrent(step, initial), where "
        "step(observations, state) gives (output, state)."
    )
