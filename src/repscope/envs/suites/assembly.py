"""The assembly line of Garcin et al. (2025), section 4.1, in vectorised NumPy.

A level fixes the number of parts, their specifications and a defect probability. Which parts are
defective is drawn anew in each episode, so that a level is more than one image.
"""

from collections.abc import Callable
from typing import Any, Literal, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from repscope.components.observations import Image, ObservationSpace
from repscope.components.registry import Rule
from repscope.components.settings import Count
from repscope.components.state import State
from repscope.envs.actions import Discrete
from repscope.envs.contract import (
    Environment,
    EnvSettings,
    Images,
    Split,
    Step,
    env_seeds,
    level_range,
)
from repscope.envs.preset import ON_POLICY, Preset

ACCEPT, REJECT = 0, 1
MIN_PARTS, MAX_PARTS = 3, 8
DEFECT_PROBABILITY = (0.2, 0.5)

_CELL = 2  # pixels a side
_SPECIFICATIONS, _PARTS, _MARKER = range(3)  # the rows of cells
_COLOURS = 4
_BLANK, _WHITE = _COLOURS, _COLOURS + 1
_PALETTE = np.array(
    [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 0, 0), (255, 255, 255)], np.uint8
)


class AssemblySettings(EnvSettings):
    """The `env.*` keys of the assembly line."""

    task: Literal["assembly"] = "assembly"
    """This preset has only one task."""
    num_levels: Count = 200
    """Training levels, with ids from 0. All later ids are test levels."""

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        return AssemblyLine(level_range(self.num_levels, split), env_seeds(seed, split, num_envs))


@final
class AssemblyLine(Environment):
    """Accept or reject the marked part: +1 if right, -1 if wrong. A missed defect ends it."""

    observation_space = ObservationSpace.of(Image((3, 3 * _CELL, MAX_PARTS * _CELL)))
    actions = Discrete(2)
    frame_rate = 3

    def __init__(self, levels: range, seeds: list[int]) -> None:
        self.num_envs, self.num_levels = len(seeds), len(levels)
        self._levels = levels
        self._env_ids = np.arange(self.num_envs)
        self._stream = np.array(seeds, np.uint64)
        self._level = np.zeros(self.num_envs, np.int64)
        self._position = np.zeros(self.num_envs, np.int64)
        self._cells = np.zeros((self.num_envs, 2, MAX_PARTS), np.int64)
        self._begin(self._env_ids)

    def reset(self) -> Images:
        self._begin(self._env_ids)
        return self._draw()

    def step(self, actions: ArrayLike) -> Step:
        rejected = self.actions.executed(actions, self.num_envs) == REJECT
        specification, part = self._cells[self._env_ids, :, self._position].T
        defective = specification != part
        self._position += 1
        parts = (self._cells[:, _PARTS] != _BLANK).sum(axis=1)
        terminated = (defective & ~rejected) | (self._position == parts)
        level, last_observation = self._level.copy(), self._draw()
        self._begin(np.flatnonzero(terminated))
        return Step(
            observation=self._draw(),
            reward=np.where(rejected == defective, 1, -1).astype(np.float32),
            terminated=terminated,
            truncated=np.zeros_like(terminated),
            last_observation=last_observation,
            level=level,
        )

    def state_dict(self) -> State:
        return {name: array.copy() for name, array in self._state().items()}

    def load_state_dict(self, state: State) -> None:
        for name, array in self._state().items():
            array[:] = state[name]

    def score(self, returns: NDArray[np.float64], levels: NDArray[np.int64]) -> NDArray[np.float64]:
        parts, _, _ = design(levels)
        return returns / parts

    def optimal_encoders(self) -> dict[str, Callable[[Any], Any]]:
        return {"actor": right_action, "critic": parts_left}

    def _true_state(self) -> dict[str, NDArray[Any]]:
        specification, part = self._cells[self._env_ids, :, self._position].T
        parts = (self._cells[:, _PARTS] != _BLANK).sum(axis=1)
        return {"defective": specification != part, "parts_left": parts - self._position}

    def _state(self) -> dict[str, NDArray[Any]]:
        return {
            "stream": self._stream,
            "level": self._level,
            "position": self._position,
            "cells": self._cells,
        }

    def _begin(self, env_ids: NDArray[np.int64]) -> None:
        """Start a new episode in these envs."""
        draws, self._stream[env_ids] = _uniforms(self._stream[env_ids], 1 + 2 * MAX_PARTS)
        level_draw, defect_draws, colour_draws = np.split(draws, [1, 1 + MAX_PARTS], axis=1)
        level = self._levels.start + (level_draw[:, 0] * len(self._levels)).astype(np.int64)
        parts, specifications, defect_probability = design(level)
        other_colour = (specifications + 1 + (colour_draws * (_COLOURS - 1)).astype(int)) % _COLOURS
        made = np.where(defect_draws < defect_probability[:, None], other_colour, specifications)
        present = np.arange(MAX_PARTS) < parts[:, None, None]
        self._cells[env_ids] = np.where(present, np.stack([specifications, made], axis=1), _BLANK)
        self._level[env_ids] = level
        self._position[env_ids] = 0

    def _draw(self) -> Images:
        marker = np.where(np.arange(MAX_PARTS) == self._position[:, None, None], _WHITE, _BLANK)
        colours = _PALETTE[np.concatenate([self._cells, marker], axis=1)].transpose(0, 3, 1, 2)
        return np.asarray(colours.repeat(_CELL, axis=2).repeat(_CELL, axis=3))


def design(
    levels: NDArray[np.int64],
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Each level's number of parts, specifications and defect probability, whatever the seed."""
    draws, _ = _uniforms(levels.astype(np.uint64), 2 + MAX_PARTS)
    low, high = DEFECT_PROBABILITY
    parts = MIN_PARTS + (draws[:, 0] * (MAX_PARTS - MIN_PARTS + 1)).astype(np.int64)
    return parts, (draws[:, 2:] * _COLOURS).astype(np.int64), low + (high - low) * draws[:, 1]


def right_action(images: ArrayLike) -> NDArray[np.int64]:
    """The actor's optimal representation, which is also the optimal policy."""
    cells = np.asarray(images)[:, :, ::_CELL, ::_CELL]
    defective = (cells[:, :, _SPECIFICATIONS] != cells[:, :, _PARTS]).any(axis=1)
    marked = cells[:, :, _MARKER].any(axis=1)
    return np.where((defective & marked).any(axis=1), REJECT, ACCEPT)


def parts_left(images: ArrayLike) -> NDArray[np.int64]:
    """The critic's optimal representation: the optimal value is a one-to-one function of it."""
    lit = np.asarray(images)[:, :, ::_CELL, ::_CELL].max(axis=1) > 0
    from_marker_on = lit[:, _MARKER].cumsum(axis=1) > 0
    return np.asarray((lit[:, _PARTS] & from_marker_on).sum(axis=1))


def _uniforms(
    streams: NDArray[np.uint64], count: int
) -> tuple[NDArray[np.float64], NDArray[np.uint64]]:
    """`count` draws on [0, 1) from each stream, and the streams' new states.

    This is SplitMix64 (Steele et al., 2014). NumPy's generators cannot step many streams at once.
    """
    states = streams[:, None] + np.arange(1, count + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    bits = (states ^ (states >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return ((bits ^ (bits >> 31)) >> 11) / 2.0**53, states[:, -1].astype(np.uint64)


PRESET = Preset(
    description="On the assembly line, the agent accepts or rejects parts one by one. A part "
    "is defective if its colour differs from the specification above it.",
    env=AssemblySettings,
    tasks=("assembly",),
    defaults=(
        Rule(
            {
                "steps": 150_000,
                "agent.rollout_length": 32,
                "agent.discount": 0.99,
                "actor.learning_rate": 2e-3,
                "critic.learning_rate": 2e-3,
                "agent.auxiliary_period": 4,
                "agent.auxiliary_rollouts": 4,
                "agent.auxiliary_epochs": 3,
                "agent.auxiliary_minibatch_rollouts": 8,
            }
        ),
        Rule({"agent.encoder": "small"}, ON_POLICY),
    ),
)
