"""Noticing that an environment's images have stopped changing, as when a renderer dies."""

import numpy as np

from repscope.components.observations import Observations, ObservationSpace, named
from repscope.components.state import State
from repscope.envs.contract import Step

_FEWEST_STEPS, _FEWEST_FRAMES, _FEWEST_RESETS, _BLANK_STEPS = 32, 256, 2, 1000
_TIMES_LONGER = 4


class Stillness:
    """An agent may stand still, and a screen may be dark for a while. So observations count as
    constant only once they have outlasted two resets of every env, or have been blank for a
    thousand steps; and only for far longer than any pause that did end.
    """

    def __init__(self, num_envs: int, space: ObservationSpace) -> None:
        self._images = list(space.images)
        self.steps = 0
        """Since any env's observation changed."""
        self._longest, self._resets = -1, np.zeros(num_envs, np.int64)
        self._blank = False

    def add(self, before: Observations, step: Step) -> None:
        if not self._images:
            return
        images = {name: named(before)[name] for name in self._images}
        after = named(step.observation), named(step.last_observation)
        if all(np.array_equal(images[name], each[name]) for each in after for name in images):
            self.steps += 1
            self._resets += step.ended
            if self.steps == _BLANK_STEPS:
                self._blank = not any(np.ptp(each, axis=(2, 3)).any() for each in images.values())
        else:
            self._longest, self.steps = max(self._longest, self.steps), 0
            self._resets[:], self._blank = 0, False

    @property
    def constant(self) -> bool:
        """Whether they had varied, and have now stopped."""
        least = _FEWEST_STEPS, _FEWEST_FRAMES / len(self._resets), _TIMES_LONGER * self._longest
        outlasted = self._blank or bool(self._resets.min() >= _FEWEST_RESETS)
        return self._longest >= 0 and self.steps >= max(least) and outlasted

    def state_dict(self) -> State:
        return {"longest": self._longest}

    def load_state_dict(self, state: State) -> None:
        self._longest = state["longest"]
