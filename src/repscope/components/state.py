"""The form in which every part of a run gives what a checkpoint is to hold."""

from typing import Any, Protocol

State = dict[str, Any]
"""Tensors, arrays, numbers, text, and lists and dictionaries of those. Its keys are stored."""


class Stateful(Protocol):
    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State, /) -> object: ...
