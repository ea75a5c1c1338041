"""Recording a policy's steps in an environment, to measure on."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.data.records import as_observations, as_records
from repscope.analysis.data.transitions import EPISODES_A_LEVEL, LevelRows, Scenes, Transitions
from repscope.analysis.encoding.acting import acting
from repscope.analysis.encoding.models import Model
from repscope.analysis.estimators.mutual_information import check_settings
from repscope.components.observations import Observations
from repscope.envs.contract import Environment, Step
from repscope.envs.episodes import EpisodeTally
from repscope.errors import UserError
from repscope.system.progress import progress

_LONGEST_EPISODE = 10_000
_LONGER_PLAY = 8  # times `steps`, at most, in search of more episodes of each level


def collect(
    env: Environment,
    policy: Model,
    *,
    steps: int = 2**16,
    min_rows: int = 0,
    level_rows: int = 4096,
    info: Sequence[str] = (),
) -> Transitions:
    """Reset an environment from `make_env`, and record a policy in it.

    Args:
        env: The environment.
        policy: Any module or function from observations to actions, or a `Recurrent`. It is given
            what the environment gives, as float tensors. If it gives a tuple, the first entry is
            taken.
        steps: Agent steps over all envs, rounded up to whole steps of the batch.
        min_rows: Go on past `steps` until the finished episodes hold this many rows for
            `measure`, but by no more than 10,000 steps an env.
        level_rows: If there are fewer than five episodes for each level, play on until there are,
            up to eight times `steps`. Only this many observations of that play are kept, for the
            probe of `level`. 0 never plays on.
        info: Entries of a Gymnasium environment's `info` to record as targets.

    Examples:
        >>> def always_accept(observations):
        ...     return torch.zeros(len(observations), dtype=torch.long)
        >>> with repscope.make_env("assembly", num_envs=4) as env:
        ...     steps = repscope.collect(env, always_accept, steps=400, level_rows=0)
        >>> steps.rewards.shape
        (100, 4)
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
    factors, targets, poses = [], [], []
    level_rows = level_rows if env.num_levels else 0
    reservoir = _Reservoir(level_rows, env.num_envs)
    with acting(policy, env.num_envs) as act:
        with progress("collecting", steps, "steps") as task:
            while len(record) < length + (_LONGEST_EPISODE if rows < min_rows else 0):
                actions = env.actions.executed(act(observation, tally.at_start), env.num_envs)
                factors.append(env.factors())
                targets.append(env.targets([info] if isinstance(info, str) else info))
                poses.append(env.poses())
                step = env.step(actions)
                record.append(
                    (as_records(observation), actions, step.reward, step.ended, step.level)
                )
                reservoir.add(observation, step)
                observation = step.observation
                rows += sum(episode.length // 2 for episode in tally.add(step))
                task.advance(env.num_envs)
        wanted = EPISODES_A_LEVEL * env.num_levels
        played_on = tally.count < wanted <= level_rows
        if played_on:
            with progress("collecting more of each level", wanted, "episodes") as task:
                while tally.count < wanted and reservoir.steps < _LONGER_PLAY * length:
                    step = env.step(act(observation, tally.at_start))
                    reservoir.add(observation, step)
                    observation = step.observation
                    tally.add(step)
                    task.update(tally.count)
    names = ("observations", "actions", "rewards", "ended", "levels")
    columns: dict[str, Any] = dict(
        zip(names, map(np.stack, zip(*record, strict=True)), strict=True)
    )
    columns["observations"] = as_observations(columns["observations"])
    if not env.num_levels:
        del columns["levels"]
    transitions = Transitions(
        **columns,
        autoreset="same_step",
        in_order=True,
        num_levels=env.num_levels or None,
        frame_channels=env.frame_channels or None,
        factors=_stacked(factors, "factors"),
        targets=_stacked(targets, "targets"),
    )
    transitions._level_rows = reservoir.rows() if played_on else None
    if env.repaint:
        transitions._scenes = Scenes(np.array(poses), env.repaint, env.frame_channels, env.named)
    return transitions


class _Reservoir:
    """A uniform sample of all the observations that are added: those with the highest draws."""

    def __init__(self, size: int, num_envs: int) -> None:
        self.steps, self._size, self._episodes = 0, size, np.arange(num_envs)
        self._generator = np.random.default_rng(0)
        self._heap: list[tuple[float, int, int, NDArray[Any]]] = []

    def add(self, observations: Observations, step: Step) -> None:
        if not self._size:
            return
        observation = as_records(observations)
        draws, heap = self._generator.random(len(observation)), self._heap
        least = heap[0][0] if len(heap) == self._size else 0
        for i in np.flatnonzero(draws > least):
            row = draws[i], self._episodes[i], step.level[i], observation[i].copy()
            (heapq.heappushpop if len(heap) == self._size else heapq.heappush)(heap, row)
        self._episodes = self._episodes + len(observation) * step.ended
        self.steps += 1

    def rows(self) -> LevelRows:
        _, episodes, levels, observations = map(np.array, zip(*sorted(self._heap), strict=True))
        return LevelRows(observations, levels, episodes)


def _stacked(steps: list[dict[str, NDArray[Any]]], kind: str) -> dict[str, NDArray[Any]]:
    if any(each.keys() != steps[0].keys() for each in steps):
        raise UserError(f"the environment must name the same {kind} at every step.")
    return {name: np.stack([each[name] for each in steps]) for name in steps[0]}
