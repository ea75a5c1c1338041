"""The rows of recorded steps that the metrics use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.data.transitions import LevelRows, Transitions
from repscope.errors import UserError

_BLOCKS = 32
_FEWEST_PAIRS = 0.1  # as a share of all steps

HeldOutBy = Literal["episodes", "blocks", "rows"]
Saved = Mapping[Any, NDArray[Any]]
"""Latents that are known for every step, [steps, envs, ...], by encoder or by encoder and layer."""


@dataclass(frozen=True)
class Rows:
    """Pairs of consecutive steps, each within one episode. What the data lacks is None."""

    observations: Any
    """As `as_records` gives them."""
    next_observations: Any
    actions: Any
    values: Any
    """The discounted sum of raw rewards from this step to the episode's end."""
    levels: NDArray[Any] | None
    times: NDArray[np.int64]
    env_ids: NDArray[np.int64]
    episode_ids: NDArray[np.int64]
    targets: dict[str, NDArray[Any]]
    saved: dict[Any, NDArray[Any]]
    """Latents that were known beforehand."""
    saved_next: dict[Any, NDArray[Any]]
    """The same a step later, if the steps are in order."""
    level_rows: LevelRows | None
    """Other rows for the probe of `level`, from longer play, if these have too few episodes."""
    largest_return: float
    """The largest absolute, undiscounted return of any finished episode."""
    held_out_by: HeldOutBy
    """What `episode_ids` really names. Data without episodes has only blocks of time, or rows."""

    def __len__(self) -> int:
        return len(self.times)

    @property
    def episodes(self) -> int:
        """How many the rows come from."""
        return len(np.unique(self.episode_ids))


def draw_rows(
    transitions: Transitions,
    count: int,
    discount: float,
    seed: int,
    *,
    pairs: bool = True,
    saved: Saved | None = None,
) -> Rows:
    """Up to `count` of the steps 0, 2, 4, … of finished episodes, but never an episode's last.

    Without `pairs`, of all their steps, and with no next observations.
    """
    ended, rewards, saved = transitions.ended, transitions.rewards, saved or {}
    time, start_time = np.arange(len(ended))[:, None], start_times(ended)
    finishes = np.logical_or.accumulate(ended[::-1], axis=0)[::-1]
    usable = (finishes if transitions._has_true_ends else True) & ~transitions._fillers
    next_row_follows = pairs
    if pairs:
        inside = usable & ~ended & ((time - start_time) % 2 == 0) & (time < len(ended) - 1)
        if transitions.next_observations is None or inside.mean() >= _FEWEST_PAIRS:
            usable = inside
        else:
            next_row_follows = False
    at = times, env_ids = tuple(
        np.random.default_rng(seed).permutation(np.argwhere(usable))[:count].T
    )

    values, largest = transitions.returns, 0.0
    if rewards is not None and transitions._in_order and transitions._has_true_ends:
        returns = _sums_to_end(rewards, ended, 1.0)[(time == start_time) & finishes]
        largest = float(np.abs(returns).max(initial=0))
        values = _sums_to_end(rewards, ended, discount) if values is None else values
    observed = transitions.observations is not None
    groups, held_out_by = groups_of(transitions)
    return Rows(
        observations=transitions.records(at) if observed else None,
        next_observations=transitions.records(at, following=True) if observed and pairs else None,
        actions=None if transitions.actions is None else transitions.actions[at],
        values=None if values is None else values[at],
        levels=None if transitions.levels is None else transitions.levels[at],
        times=times,
        env_ids=env_ids,
        episode_ids=groups[at],
        targets={name: each[at] for name, each in transitions.targets.items()},
        saved={name: each[at] for name, each in saved.items()},
        saved_next={k: v[times + 1, env_ids] for k, v in saved.items() if next_row_follows},
        level_rows=None if saved else transitions._level_rows,
        largest_return=largest,
        held_out_by=held_out_by,
    )


def groups_of(transitions: Transitions) -> tuple[NDArray[np.int64], HeldOutBy]:
    """For each step, the group that it is held out with: its episode, if that is known."""
    ended = transitions.ended
    if ended.any():
        return episode_ids(ended), "episodes" if transitions._in_order else "rows"
    block_ends = np.zeros_like(ended)
    length = max(2, ended.size // _BLOCKS)
    block_ends[length - 1 :: length] = True
    return episode_ids(block_ends), "blocks"


def pool_rows(parts: Sequence[Rows], count: int) -> Rows:
    """Up to `count` rows, an equal share from each part. No two parts share an episode."""

    def joined(columns: Sequence[Any], *, ids: bool = False) -> Any:
        if any(each is None for each in columns):
            return None
        if len({(each.shape[1:], each.dtype.names and each.dtype) for each in columns}) > 1:
            raise UserError(
                "these agents' observations or actions differ in shape, so they cannot be "
                "measured on the same data."
            )
        share = min(count // len(parts), *map(len, columns))
        kept = [each[:share] for each in columns]
        return np.concatenate([len(parts) * e + i if ids else e for i, e in enumerate(kept)])

    def in_common(tables: Sequence[Mapping[Any, Any]]) -> dict[Any, Any]:
        names = [name for name in tables[0] if all(name in table for table in tables)]
        return {name: joined([table[name] for table in tables]) for name in names}

    columns = "observations", "next_observations", "actions", "values", "levels", "times", "env_ids"
    arrays = {name: joined([getattr(part, name) for part in parts]) for name in columns}
    level_rows = None
    if arrays["levels"] is not None and any(part.level_rows for part in parts):
        own = (p.level_rows or LevelRows(p.observations, p.levels, p.episode_ids) for p in parts)  # type: ignore[arg-type]
        observations, levels, episodes = zip(*own, strict=True)
        level_rows = LevelRows(joined(observations), joined(levels), joined(episodes, ids=True))
    return Rows(
        **arrays,
        episode_ids=joined([part.episode_ids for part in parts], ids=True),
        targets=in_common([part.targets for part in parts]),
        saved=in_common([part.saved for part in parts]),
        saved_next=in_common([part.saved_next for part in parts]),
        level_rows=level_rows,
        largest_return=max(part.largest_return for part in parts),
        held_out_by=next((p.held_out_by for p in parts if p.held_out_by != "episodes"), "episodes"),
    )


def episode_ids(ended: NDArray[np.bool_]) -> NDArray[np.int64]:
    """For each step, [steps, envs], a number that only its episode has."""
    return np.asarray(start_times(ended) * ended.shape[1] + np.arange(ended.shape[1]))


def start_times(ended: NDArray[np.bool_]) -> NDArray[np.int64]:
    """For each step, [steps, envs], the step at which its episode began."""
    starts = np.concatenate([np.ones_like(ended[:1]), ended[:-1]])
    return np.maximum.accumulate(np.where(starts, np.arange(len(ended))[:, None], 0), axis=0)


def _sums_to_end(
    rewards: NDArray[np.float64], ended: NDArray[np.bool_], discount: float
) -> NDArray[np.float64]:
    sums = rewards.copy()
    for time in reversed(range(len(sums) - 1)):
        sums[time] += np.where(ended[time], 0, discount * sums[time + 1])
    return sums
