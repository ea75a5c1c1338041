"""Recorded steps of a policy."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.data.layout import Layout
from repscope.analysis.data.minari_datasets import minari_arrays
from repscope.analysis.data.records import as_records
from repscope.analysis.data.time_order import (
    NumbersAt,
    evidence_of_order,
    may_have_filler_steps,
    names_filler_steps,
    steps_after_ends,
)
from repscope.components.observations import named, rows_at
from repscope.envs.contract import Repaint
from repscope.errors import UserError

EPISODES_A_LEVEL = 5
_MOST_FLOAT_LABELS = 256
_MOSTLY = 0.9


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
    """Recorded steps of one or more environments, to measure on.

    Every array is [steps, envs, ...]. For a single environment, all may leave out that axis. Steps
    are in order of time, from an episode's start, unless `next_observations` is given. Any array
    may be missing: `measure` then leaves out the metrics that need it, and says why.

    Args:
        observations: What was acted on: an array, or a dictionary or tuple of arrays. Images are
            [..., channels, height, width]. They can be left out if every encoder is an array of
            saved latents.
        actions: The action as executed. Whole numbers and one-hot rows are discrete, in any type.
        rewards: The raw reward for that action.
        ended: Whether that action ended the episode, by termination or by a time limit.
        next_observations: What each action led to, as replay buffers and D4RL store it. Each row
            is then a transition of its own, and the rows need no order.
        returns: Each step's discounted return, for the `value` metric. By default it is summed from
            the rewards, which takes whole episodes in order.
        levels: The level's id. Without it, no metric of levels is measured.
        num_levels: How many levels there are to train on. By default, those seen.
        factors: By name, anything else that is known of each observation, such as its colour.
            Floats are continuous, and all else labels.
        targets: By name, anything that a probe should try to read from each latent, likewise.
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
        observations: Any = None,
        actions: Any = None,
        rewards: Any = None,
        ended: Any = None,
        next_observations: Any = None,
        returns: Any = None,
        levels: Any = None,
        num_levels: int | None = None,
        factors: Mapping[str, Any] | None = None,
        targets: Mapping[str, Any] | None = None,
        frame_channels: int | None = None,
        autoreset: Any = None,
        in_order: bool = False,
    ) -> None:
        by_step = {"rewards": rewards, "ended": ended, "returns": returns, "levels": levels}
        self._layout = layout = Layout.of(by_step, [actions, observations, targets])
        self.observations = layout.observations(observations, "observations")
        self.next_observations = layout.observations(next_observations, "next_observations")
        _check_alike(self.observations, self.next_observations)
        self.actions = None if actions is None else _as_actions(layout.checked(actions, "actions"))
        self.rewards = layout.scalars(rewards, "rewards", np.float64)
        self.returns = layout.scalars(returns, "returns", np.float64)
        self.levels = layout.scalars(levels, "levels")
        flags = layout.scalars(ended, "ended", bool)
        self.ended = np.zeros(layout.steps_and_envs, bool) if flags is None else flags
        self.num_levels, self.frame_channels = num_levels, frame_channels
        self.factors = {k: layout.checked(v, f"the factor {k}") for k, v in (factors or {}).items()}
        self.targets = {k: layout.checked(v, f"the target {k}") for k, v in (targets or {}).items()}
        self._scenes: Scenes | None = None
        self._level_rows: LevelRows | None = None
        self._notes: list[str] = []

        self._has_true_ends = bool(self.ended.any())
        self._in_order = self.next_observations is None or self._find_breaks()
        self._fillers = self._find_fillers(autoreset)
        self.ended |= self._fillers  # each is an episode of one step, which no row is drawn from
        self._order_is_known = in_order or self.next_observations is not None
        if self.observations is not None:
            self.check_order(self._numbers_at)

    @classmethod
    def from_minari(cls, dataset: Any, *, steps: int = 2**16) -> "Transitions":
        """The first whole episodes of a Minari dataset that hold so many steps.

        Args:
            dataset: A `MinariDataset`, or the id of one that has been downloaded.
            steps: How many steps are enough.
        """
        return cls(**minari_arrays(dataset, steps), autoreset="disabled")

    def records(self, at: Any, *, following: bool = False) -> NDArray[Any]:
        """The observations at some `(times, envs)`, or those that followed them."""
        if self.observations is None:
            raise UserError(
                "these Transitions have no observations, so each encoder must be an array of "
                "saved latents."
            )
        if following and self.next_observations is not None:
            return as_records(rows_at(self.next_observations, at))
        return as_records(rows_at(self.observations, (at[0] + 1, at[1]) if following else at))

    def _find_breaks(self) -> bool:
        """Whether rows mostly go on from the row before. Where one does not, an episode ends."""
        goes_on = np.ones_like(self.ended)
        for name, entry in named(self.observations).items():
            same = entry[1:] == named(self.next_observations)[name][:-1]
            goes_on[:-1] &= same.all(axis=tuple(range(2, same.ndim)))
        inside = goes_on[:-1][~self.ended[:-1]]
        if inside.size and inside.mean() < _MOSTLY:
            self.ended[:] = True
            return False
        self.ended |= ~goes_on
        return True

    def _find_fillers(self, autoreset: Any) -> NDArray[np.bool_]:
        rewards = np.zeros(self.ended.shape) if self.rewards is None else self.rewards
        if not (self._in_order and self._has_true_ends):
            has_fillers = False
        elif autoreset is not None:
            has_fillers = names_filler_steps(autoreset)
        else:
            has_fillers = may_have_filler_steps(self._numbers_at, rewards, self.ended)
            if has_fillers:
                self._notes.append(
                    "The step after each episode looks like the filler that a Gymnasium vector "
                    'environment adds, and is left out. If it is real, pass autoreset="same_step".'
                )
        if not has_fillers:
            return np.zeros_like(self.ended)
        fillers = steps_after_ends(self.ended)
        if rewards[fillers].any() or self.ended[fillers].any():
            raise UserError(
                'under autoreset="next_step", the step after an episode has no reward and ends '
                'nothing, but some of these do. Did you mean autoreset="same_step"?'
            )
        return fillers

    def _numbers_at(self, at: Any) -> NDArray[Any]:
        """Some steps' observations as rows of numbers. Without any, each row is a 0."""
        if self.observations is None:
            return np.zeros((len(at[0]), 1))
        entries = named(rows_at(self.observations, at)).values()
        return np.hstack([each.reshape(len(each), -1) for each in entries])

    def check_order(self, numbers_at: NumbersAt) -> None:
        """Refuse rows that show no sign of time order, in their observations or their latents."""
        if self._order_is_known:
            return
        evidence = evidence_of_order(numbers_at, self.actions, self.ended)
        if evidence == "none":
            raise UserError(
                "these rows are not in time order, as far as repscope can tell: no observation "
                "depends on the step before it, and episodes end at random. If they were sampled "
                "from a replay buffer, pass next_observations too. If they are in fact in order, "
                "add in_order=True."
            )
        self._order_is_known = True
        if evidence == "episodes":
            self._notes.append(
                "No step seems to depend on the one before it. That is fine if your data is like "
                "that. But if the rows were shuffled, then value, inverse and forward mean "
                "nothing."
            )

    def __len__(self) -> int:
        return self.ended.size

    def __repr__(self) -> str:
        steps, env_ids = self.ended.shape
        return f"<repscope.Transitions: {steps} steps of {env_ids} envs>"


def _check_alike(observations: Any, next_observations: Any) -> None:
    if next_observations is None:
        return
    if observations is None:
        raise UserError("next_observations needs observations too.")
    own, following = (
        {name: entry.shape[2:] for name, entry in named(each).items()}
        for each in (observations, next_observations)
    )
    if own != following:
        shapes = [each.get("", each) for each in (following, own)]
        raise UserError(
            "each of next_observations is {}, but each of observations is {}.".format(*shapes)
        )


def _as_actions(actions: NDArray[Any]) -> NDArray[Any]:
    """Buffers often keep discrete actions as floats, whose order would then be taken to matter."""
    whole = actions.dtype.kind == "f" and (actions == actions.round()).all()
    if whole and len(np.unique(actions)) <= _MOST_FLOAT_LABELS:
        return actions.astype(np.int64)
    return actions
