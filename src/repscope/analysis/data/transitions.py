"""Recorded steps of a policy."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.arrays import as_array, as_floats
from repscope.analysis.data.time_order import (
    evidence_of_order,
    may_have_filler_steps,
    names_filler_steps,
    steps_after_ends,
)
from repscope.envs.contract import Repaint
from repscope.errors import UserError

EPISODES_A_LEVEL = 5
_MOST_FLOAT_LABELS = 256


class LevelRows(NamedTuple):
    """Observations in random order, each with its level and its episode."""

    observations: NDArray[Any]
    levels: NDArray[Any]
    episode_ids: NDArray[np.int64]


class Scenes(NamedTuple):
    """What lets recorded steps be drawn again, in any variant and colour."""

    poses: NDArray[np.float64]
    """[steps, envs, joints]"""
    repaint: Repaint
    frame_channels: int
    named: Callable[[NDArray[np.float64]], dict[str, NDArray[Any]]]


class Transitions:
    """Steps of one or more environments, in order of time. Each begins with an episode's start.

    Every array is [steps, envs, ...]. For a single environment, all may leave out that axis.

    Args:
        observations: The image acted on, [..., channels, height, width], from 0 to 255.
        actions: The action as executed. Whole numbers and one-hot rows are discrete, in any type.
        rewards: The raw reward for that action.
        ended: Whether that action ended the episode, by termination or by a time limit.
        levels: The level's id. Without it, no metric of levels is measured.
        num_levels: How many levels there are to train on. By default, those seen.
        factors: By name, anything else that is known of each image, such as its colour.
            Floats are continuous, and all else labels.
        targets: By name, anything that a probe should try to read from each image, likewise.
        frame_channels: Those of one frame of a stack, for a pretrained encoder. By default 3, or 1
            if the channels do not divide by 3.
        autoreset: The mode of the Gymnasium vector environment that gave the steps. Under
            `"next_step"`, its default, the step after each episode is a filler and is left out.
            Under `"same_step"` or `"disabled"` there is none. By default the steps decide.
        in_order: Skip the check that the rows are in time order. Pass it for an environment whose
            observations do not depend on the step before.
    """

    def __init__(
        self,
        *,
        observations: Any,
        actions: Any,
        rewards: Any,
        ended: Any,
        levels: Any = None,
        num_levels: int | None = None,
        factors: Mapping[str, Any] | None = None,
        targets: Mapping[str, Any] | None = None,
        frame_channels: int | None = None,
        autoreset: Any = None,
        in_order: bool = False,
    ) -> None:
        shape = as_array(rewards, "rewards").shape
        if len(shape) > 2:
            raise UserError(f"rewards must be [steps] or [steps, envs], not shape {shape}.")

        def checked(values: Any, name: str, *, scalar: bool = False) -> NDArray[Any]:
            array = as_array(values, name)
            if (array.shape if scalar else array.shape[: len(shape)]) != shape:
                raise UserError(f"{name} has shape {array.shape}, but rewards has {shape}.")
            return array if len(shape) == 2 else array[:, None]

        self.observations = _as_images(checked(observations, "observations"))
        self.actions = _as_actions(checked(actions, "actions"))
        self.rewards = checked(rewards, "rewards").astype(np.float64)
        self.ended = checked(ended, "ended", scalar=True).astype(bool)
        self.levels = None if levels is None else checked(levels, "levels", scalar=True)
        self.num_levels, self.frame_channels = num_levels, frame_channels
        self.factors = {k: checked(v, f"the factor {k}") for k, v in (factors or {}).items()}
        self.targets = {k: checked(v, f"the target {k}") for k, v in (targets or {}).items()}
        self._scenes: Scenes | None = None
        self._level_rows: LevelRows | None = None
        if self.observations.ndim != 5:
            raise UserError(
                "each observation must be [channels, height, width], "
                f"not shape {self.observations.shape[2:]}."
            )
        self._notes: list[str] = []
        self._fillers = self._find_fillers(autoreset)
        self.ended |= self._fillers  # each is an episode of one step, which no row is drawn from
        if not in_order:
            self._check_order()

    def _find_fillers(self, autoreset: Any) -> NDArray[np.bool_]:
        if autoreset is not None:
            has_fillers = names_filler_steps(autoreset)
        else:
            has_fillers = may_have_filler_steps(self.observations, self.rewards, self.ended)
            if has_fillers:
                self._notes.append(
                    "The step after each episode looks like the filler that a Gymnasium vector "
                    'environment adds, and is left out. If it is real, pass autoreset="same_step".'
                )
        if not has_fillers:
            return np.zeros_like(self.ended)
        fillers = steps_after_ends(self.ended)
        if self.rewards[fillers].any() or self.ended[fillers].any():
            raise UserError(
                'under autoreset="next_step", the step after an episode has no reward and ends '
                'nothing, but some of these do. Did you mean autoreset="same_step"?'
            )
        return fillers

    def _check_order(self) -> None:
        evidence = evidence_of_order(self.observations, self.actions, self.ended)
        if evidence == "none":
            raise UserError(
                "these rows are not in time order: no observation depends on the observation or "
                "the action before it, and episodes end at random. A sampled buffer gives such "
                "rows. Pass them as they were recorded, as [steps, envs, ...]; or if they are, "
                "add in_order=True."
            )
        if evidence == "episodes":
            self._notes.append(
                "No observation depends on the observation or the action before it. If the rows "
                "were shuffled, then value, inverse and forward mean nothing."
            )

    def __len__(self) -> int:
        return self.rewards.size

    def __repr__(self) -> str:
        steps, env_ids = self.rewards.shape
        return f"<repscope.Transitions: {steps} steps of {env_ids} envs>"


def _as_images(observations: NDArray[Any]) -> NDArray[Any]:
    """Bytes stay bytes, as they are large. Other types could overflow in a difference."""
    if observations.dtype.kind in "US":
        raise UserError("observations holds text, but images are numbers.")
    if observations.dtype in (np.uint8, np.bool_):
        return observations.view(np.uint8)
    return as_floats(observations)


def _as_actions(actions: NDArray[Any]) -> NDArray[Any]:
    """Buffers often keep discrete actions as floats, whose order would then be taken to matter."""
    whole = actions.dtype.kind == "f" and (actions == actions.round()).all()
    if whole and len(np.unique(actions)) <= _MOST_FLOAT_LABELS:
        return actions.astype(np.int64)
    return actions
