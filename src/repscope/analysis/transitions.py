"""Recorded steps of a policy, and the rows of them that the metrics use."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.arrays import as_array
from repscope.analysis.estimators.mutual_information import check_settings
from repscope.analysis.models import Model, inference
from repscope.envs.contract import Environment, Repaint
from repscope.envs.episodes import EpisodeTally
from repscope.errors import UserError
from repscope.progress import progress

_LONGEST_EPISODE = 10_000


class Scenes(NamedTuple):
    """What lets recorded steps be drawn again, in any variant and colour."""

    poses: NDArray[np.float64]
    """[steps, envs, joints]"""
    repaint: Repaint
    frame_channels: int


class Transitions:
    """Steps of one or more environments, in order of time. Each begins with an episode's start.

    Every array is [steps, envs, ...]. For a single environment, all may leave out that axis.

    Args:
        observations: The image acted on, [..., channels, height, width], from 0 to 255.
        actions: The action as executed. Integers are discrete, and floats continuous.
        rewards: The raw reward for that action.
        ended: Whether that action ended the episode, by termination or by a time limit.
        levels: The level's id. Without it, no metric of levels is measured.
        num_levels: How many levels there are to train on. By default, those seen.
        factors: By name, anything else that is known of each image, such as its colour.
            Floats are continuous, and all else labels.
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
    ) -> None:
        shape = as_array(rewards, "rewards").shape
        if len(shape) > 2:
            raise UserError(f"rewards must be [steps] or [steps, envs], not shape {shape}.")

        def checked(values: Any, name: str, *, scalar: bool = False) -> NDArray[Any]:
            array = as_array(values, name)
            if (array.shape if scalar else array.shape[: len(shape)]) != shape:
                raise UserError(f"{name} has shape {array.shape}, but rewards has {shape}.")
            return array if len(shape) == 2 else array[:, None]

        self.observations = checked(observations, "observations")
        self.actions = checked(actions, "actions")
        self.rewards = checked(rewards, "rewards").astype(np.float64)
        self.ended = checked(ended, "ended", scalar=True).astype(bool)
        self.levels = None if levels is None else checked(levels, "levels", scalar=True)
        self.num_levels = num_levels
        self.factors = {k: checked(v, f"the factor {k}") for k, v in (factors or {}).items()}
        self._scenes: Scenes | None = None
        if self.observations.ndim != 5:
            raise UserError(
                "each observation must be [channels, height, width], "
                f"not shape {self.observations.shape[2:]}."
            )

    def __len__(self) -> int:
        return self.rewards.size

    def __repr__(self) -> str:
        steps, env_ids = self.rewards.shape
        return f"<repscope.Transitions: {steps} steps of {env_ids} envs>"


def collect(
    env: Environment, policy: Model, *, steps: int = 2**16, min_rows: int = 0
) -> Transitions:
    """Reset an environment from `make_env`, and record a policy in it.

    Args:
        env: The environment.
        policy: Any module or function from a float tensor [batch, channels, height, width], on
            the scale 0 to 255, to actions. If it gives a tuple, the first entry is taken.
        steps: Agent steps over all envs, rounded up to whole steps of the batch.
        min_rows: Go on past `steps` until the finished episodes hold this many rows for
            `measure`, but by no more than 10,000 steps an env.
    """
    if not isinstance(env, Environment):
        raise UserError(
            f"env must come from make_env, not be a {type(env).__name__}. "
            "For another environment, record it yourself and make Transitions from the arrays."
        )
    check_settings(steps=steps)
    length = -(-steps // env.num_envs)
    observation, tally, rows = env.reset(), EpisodeTally(env.num_envs), 0
    record: list[tuple[NDArray[Any], ...]] = []
    factors, poses = [], []
    with inference(policy, "the policy") as act, progress("collecting", steps, "steps") as task:
        while len(record) < length + (_LONGEST_EPISODE if rows < min_rows else 0):
            actions = env.actions.executed(act(observation), env.num_envs)
            factors.append(env.factors())
            poses.append(env.poses())
            step = env.step(actions)
            record.append((observation, actions, step.reward, step.ended, step.level))
            observation = step.observation
            rows += sum(episode.length // 2 for episode in tally.add(step))
            task.advance(env.num_envs)
    names = ("observations", "actions", "rewards", "ended", "levels")
    columns = dict(zip(names, map(np.stack, zip(*record, strict=True)), strict=True))
    if any(each.keys() != factors[0].keys() for each in factors):
        raise UserError("the environment must name the same factors at every step.")
    by_name = {name: np.stack([each[name] for each in factors]) for name in factors[0]}
    transitions = Transitions(**columns, num_levels=env.num_levels, factors=by_name)
    if env.repaint:
        transitions._scenes = Scenes(np.array(poses), env.repaint, env.frame_channels)
    return transitions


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
    episodes: int
    """How many episodes the rows come from."""
    largest_return: float
    """The largest absolute, undiscounted return of any finished episode."""

    def __len__(self) -> int:
        return len(self.values)


def draw_rows(transitions: Transitions, count: int, discount: float, seed: int) -> Rows:
    """Up to `count` of the steps 0, 2, 4, … of finished episodes, but never an episode's last."""
    ended = transitions.ended
    time = np.arange(len(ended))[:, None]
    start_time = start_times(ended)
    starts = time == start_time
    finishes = np.logical_or.accumulate(ended[::-1], axis=0)[::-1]

    usable = np.argwhere(finishes & ~ended & ((time - start_time) % 2 == 0))
    times, env_ids = np.random.default_rng(seed).permutation(usable)[:count].T
    returns = _sums_to_end(transitions.rewards, ended, 1.0)[starts & finishes]
    return Rows(
        observations=transitions.observations[times, env_ids],
        next_observations=transitions.observations[times + 1, env_ids],
        actions=transitions.actions[times, env_ids],
        values=_sums_to_end(transitions.rewards, ended, discount)[times, env_ids],
        levels=None if transitions.levels is None else transitions.levels[times, env_ids],
        times=times,
        env_ids=env_ids,
        episodes=len(set(zip(start_time[times, env_ids], env_ids, strict=True))),
        largest_return=float(np.abs(returns).max(initial=0)),
    )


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
