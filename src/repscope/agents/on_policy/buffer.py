"""The rollouts that wait for the auxiliary phase."""

from collections import deque
from dataclasses import fields, replace

import torch

from repscope.agents.blocks import Block
from repscope.agents.on_policy.experience import Experience
from repscope.components.state import State

_UNWANTED = (
    "features",
    "policy",
    "log_probabilities",
    "ended",
    "frozen_values",
    "standardised_advantages",
)


class AuxiliaryBuffer:
    """The newest `kept` rollouts at each phase. One that no phase would see is not stored."""

    def __init__(self, kept: int, period: int, device: torch.device) -> None:
        self._kept, self._period, self._device = kept, period, device
        self._blocks: deque[Block] = deque(maxlen=kept)
        self._until_phase = period

    @property
    def phase_is_due(self) -> bool:
        return self._until_phase == 0

    def add(self, rollout: Experience) -> None:
        self._until_phase -= 1
        if self._until_phase < self._kept:
            columns = {k: v for k, v in rollout.columns.items() if k not in _UNWANTED}
            self._blocks.append(Block(self._stored(replace(rollout, columns=columns))))

    def rollouts(self) -> list[Experience]:
        return [Experience(**block.data) for block in self._blocks]

    def end_phase(self) -> None:
        """Free the rollouts that will be too old by the next phase."""
        self._until_phase = self._period
        while self._blocks and len(self._blocks) + self._period > self._kept:
            self._blocks.popleft()

    def state_dict(self) -> State:
        return {"blocks": list(self._blocks), "until_phase": self._until_phase}

    def load_state_dict(self, state: State) -> None:
        self._until_phase = state["until_phase"]
        self._blocks.clear()
        for block in state["blocks"]:
            self._blocks.append(Block(self._stored(Experience(**block.data)), block.name))

    def _stored(self, rollout: Experience) -> State:
        moved = rollout.to(self._device)
        return {field.name: getattr(moved, field.name) for field in fields(moved)}
