"""Checking that steps which a user recorded follow one another as `Transitions` needs them to.

Two things can go wrong without any error of shape. Rows from a sampled buffer are not in time
order. And by default a Gymnasium vector environment adds a filler step after each episode.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from repscope.analysis.estimators.diagnostics import some_columns
from repscope.analysis.geometry.shape import cka
from repscope.errors import unknown

_FEWEST_PAIRS, _MOST_PAIRS = 64, 4096
_MOST_PIXELS, _MOST_ACTIONS, _MOST_EPISODES = 512, 64, 512
_SIGNIFICANCE = 0.001
_CLEAR_JUMP = 1.5
_AUTORESET_MODES = {"nextstep": True, "samestep": False, "disabled": False}

NumbersAt = Callable[[Any], NDArray[Any]]
"""Gives a row of numbers for each of some steps, which are named as `(times, envs)`."""
Evidence = Literal["observations", "episodes", "none"]


def names_filler_steps(autoreset: Any) -> bool:
    """Whether an autoreset mode, given as text or as Gymnasium's enum, adds filler steps."""
    name = str(getattr(autoreset, "value", autoreset))
    mode = name.replace("_", "").replace("-", "").lower()
    if mode not in _AUTORESET_MODES:
        raise unknown("autoreset mode", name, ["next_step", "same_step", "disabled"])
    return _AUTORESET_MODES[mode]


def steps_after_ends(ended: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each step, [steps, envs], whether the step before it ended an episode."""
    return np.concatenate([np.zeros_like(ended[:1]), ended[:-1]])


def may_have_filler_steps(
    numbers_at: NumbersAt, rewards: NDArray[np.float64], ended: NDArray[np.bool_]
) -> bool:
    """Whether the step after each episode could be a filler, and not the next episode's first.

    A filler has no reward, ends nothing, and shows the ended episode's last image, so the jump to a
    new episode comes one step late. In doubt this says yes: to leave out a real first step costs
    one row an episode, but to keep a filler pairs images of two episodes.
    """
    after = steps_after_ends(ended)
    times, envs = np.nonzero(after[:-1])
    if not len(times) or rewards[after].any() or ended[after].any():
        return False
    times, envs = times[:_MOST_EPISODES], envs[:_MOST_EPISODES]
    last, first, second = (numbers_at((times + k, envs)).astype(np.float32) for k in (-1, 0, 1))
    return bool(np.abs(first - last).mean() <= _CLEAR_JUMP * np.abs(second - first).mean())


def evidence_of_order(
    numbers_at: NumbersAt, actions: NDArray[Any] | None, ended: NDArray[np.bool_]
) -> Evidence:
    """What shows that the rows are in time order. Too few rows to tell are taken to be."""
    pairs = np.argwhere(~ended[:-1])
    if len(pairs) < _FEWEST_PAIRS:
        return "observations"
    times, envs = np.random.default_rng(0).permutation(pairs)[:_MOST_PAIRS].T
    both = some_columns(numbers_at((np.r_[times, times + 1], np.r_[envs, envs])), _MOST_PIXELS)
    current, following = np.split(both.astype(np.float64), 2)
    if not following.size:
        return "observations"  # they are constant, so their order changes nothing
    if len(ended) >= _FEWEST_PAIRS:
        following = _less_group_means(following, envs)  # an env's own look is no sign of order
    if _depends(following, current):
        return "observations"
    if actions is not None and _depends(following, _as_numbers(actions[times, envs])):
        return "observations"
    return "episodes" if _episodes_are_regular(ended) else "none"


def _depends(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """The chi-square test of Shen et al. (2022), with a linear kernel."""
    similarity = cka(first, second) or 0.0
    return bool(stats.chi2.sf(len(first) * similarity + 1, 1) < _SIGNIFICANCE)


def _less_group_means(rows: NDArray[np.float64], groups: NDArray[Any]) -> NDArray[np.float64]:
    sums = np.zeros((groups.max() + 1, rows.shape[1]))
    np.add.at(sums, groups, rows)
    return np.asarray(rows - sums[groups] / np.bincount(groups)[groups, None])


def _as_numbers(actions: NDArray[Any]) -> NDArray[Any]:
    """Continuous actions as they are, and discrete ones one-hot."""
    flat = actions.reshape(len(actions), -1)
    if actions.dtype.kind == "f":
        return flat
    labels = np.unique(flat, axis=0, return_inverse=True)[1].reshape(-1, 1)
    return np.asarray(labels == np.arange(_MOST_ACTIONS))


def _episodes_are_regular(ended: NDArray[np.bool_]) -> bool:
    """Whether their lengths are more alike than those between endings that fall at random.

    Random endings give geometric lengths, whose sample variance has a quarter of the degrees of
    freedom that a Gaussian's has. A filler step counts as an episode of one step, so each episode's
    first step is left out. What remains of a geometric length is geometric too.
    """
    lengths = np.concatenate([np.diff(np.flatnonzero(env), prepend=-1) for env in ended.T])
    lengths = lengths[lengths > 1] - 1
    if len(lengths) < 3:
        return bool(ended[-1].all())
    mean, freedom = lengths.mean(), (len(lengths) - 1) / 4
    ratio = lengths.var(ddof=1) / max(mean * (mean - 1), 1e-9)
    return bool(stats.chi2.cdf(freedom * ratio, freedom) < _SIGNIFICANCE)
