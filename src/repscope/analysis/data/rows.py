"""The rows of recorded steps that the metrics use."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.data.transitions import LevelRows, Transitions
from repscope.errors import UserError


@dataclass(frozen=True)
class Rows:
    """Pairs of consecutive steps, each within one finished episode of one env."""

    observations: NDArray[Any]
    next_observations: NDArray[Any]
    actions: NDArray[Any]
    values: NDArray[np.float64]
    """The discounted sum of raw rewards from this step to the episode's end."""
    levels: NDArray[Any] | None
    times: NDArray[np.int64]
    env_ids: NDArray[np.int64]
    episode_ids: NDArray[np.int64]
    targets: dict[str, NDArray[Any]]
    level_rows: LevelRows | None
    """Other rows for the probe of `level`, from longer play, if these have too few episodes."""
    largest_return: float
    """The largest absolute, undiscounted return of any finished episode."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def episodes(self) -> int:
        """How many the rows come from."""
        return len(np.unique(self.episode_ids))


def draw_rows(
    transitions: Transitions, count: int, discount: float, seed: int, *, pairs: bool = True
) -> Rows:
    """Up to `count` of the steps 0, 2, 4, … of finished episodes, but never an episode's last.

    Without `pairs`, of all their steps; `next_observations` then means nothing.
    """
    ended = transitions.ended
    time = np.arange(len(ended))[:, None]
    start_time = start_times(ended)
    starts = time == start_time
    finishes = np.logical_or.accumulate(ended[::-1], axis=0)[::-1]

    usable = finishes & ~transitions._fillers
    if pairs:
        usable &= ~ended & ((time - start_time) % 2 == 0)
    times, env_ids = np.random.default_rng(seed).permutation(np.argwhere(usable))[:count].T
    returns = _sums_to_end(transitions.rewards, ended, 1.0)[starts & finishes]
    return Rows(
        observations=transitions.observations[times, env_ids],
        next_observations=transitions.observations[times + pairs, env_ids],
        actions=transitions.actions[times, env_ids],
        values=_sums_to_end(transitions.rewards, ended, discount)[times, env_ids],
        levels=None if transitions.levels is None else transitions.levels[times, env_ids],
        times=times,
        env_ids=env_ids,
        episode_ids=episode_ids(ended)[times, env_ids],
        targets={name: each[times, env_ids] for name, each in transitions.targets.items()},
        level_rows=transitions._level_rows,
        largest_return=float(np.abs(returns).max(initial=0)),
    )


def pool_rows(parts: Sequence[Rows], count: int) -> Rows:
    """Up to `count` rows, an equal share from each part. No two parts share an episode."""
    if len({(part.observations.shape[1:], part.actions.shape[1:]) for part in parts}) > 1:
        raise UserError("the agents' observations or actions differ in shape, so cannot be pooled.")

    def joined(columns: Sequence[Any], *, ids: bool = False) -> Any:
        if any(each is None for each in columns):
            return None
        share = min(count // len(parts), *map(len, columns))
        kept = [each[:share] for each in columns]
        return np.concatenate([len(parts) * e + i if ids else e for i, e in enumerate(kept)])

    arrays = {
        name: joined([getattr(part, name) for part in parts], ids=name == "episode_ids")
        for name in {each.name for each in fields(Rows)}
        - {"targets", "level_rows", "largest_return"}
    }
    level_rows = None
    if arrays["levels"] is not None and any(part.level_rows for part in parts):
        own = (p.level_rows or LevelRows(p.observations, p.levels, p.episode_ids) for p in parts)  # type: ignore[arg-type]
        images, levels, episodes = zip(*own, strict=True)
        level_rows = LevelRows(joined(images), joined(levels), joined(episodes, ids=True))
    common = [name for name in parts[0].targets if all(name in part.targets for part in parts)]
    return Rows(
        **arrays,
        targets={name: joined([part.targets[name] for part in parts]) for name in common},
        level_rows=level_rows,
        largest_return=max(part.largest_return for part in parts),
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
