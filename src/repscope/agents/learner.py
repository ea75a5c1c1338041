"""What the training loop needs of any agent."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from repscope.agents.collector import Collector
from repscope.agents.model import AgentModel
from repscope.agents.settings import AgentSettings
from repscope.agents.terms import TermRecord
from repscope.seeding import derive_seed
from repscope.state import State, Stateful


class Learner(ABC):
    """Plays and trains, a little at a time. Between two advances its state can be saved."""

    model: AgentModel
    collector: Collector

    def __init__(self, seed: int) -> None:
        self.step = 0
        """Environment steps so far."""
        self.generator = torch.Generator().manual_seed(derive_seed(seed, "minibatches"))

    @abstractmethod
    def advance(self, on_progress: Callable[[float], None] = lambda step: None) -> dict[str, float]:
        """Play on, make the updates that follow, and give their terms' means.

        `on_progress` is told now and then how far it has come, in environment steps.
        """

    def advance_unread(self, on_progress: Callable[[float], None]) -> TermRecord:
        """The same, for a caller that can wait for the terms, so that the device need not."""
        return TermRecord(self.advance(on_progress))

    @abstractmethod
    def observations(self, count: int) -> Tensor:
        """Up to so many, evenly spaced over what the last advance trained on. It draws nothing."""

    @abstractmethod
    def parts(self) -> dict[str, Stateful]:
        """All else that has a state, by name."""

    def state_dict(self) -> State:
        parts = {name: part.state_dict() for name, part in self.parts().items()}
        return {"step": self.step, "generator": self.generator.get_state(), **parts}

    def load_state_dict(self, state: State) -> None:
        self.step = state["step"]
        self.generator.set_state(state["generator"])
        for name, part in self.parts().items():
            part.load_state_dict(state[name])


class Family(NamedTuple):
    """Some algorithms that share a learner. A package here registers one as its `FAMILY`."""

    settings: type[AgentSettings]
    model: Callable[..., AgentModel]
    """From the settings, the spaces and the seed."""
    learner: Callable[..., Learner]
