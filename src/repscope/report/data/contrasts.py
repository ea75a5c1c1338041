"""One measure in two samples, with the test of their difference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from repscope.analysis.statistics.intervals import SIGNIFICANCE, Sample, interval, mean
from repscope.analysis.statistics.t_tests import Difference, differences
from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import ROLES, Measure

_Side = tuple[str, Measure]


class Case(NamedTuple):
    """A method, on one task or on all."""

    method: str
    task: str | None = None

    def __str__(self) -> str:
        return f"{self.method} on {self.task}" if self.task else self.method


@dataclass(frozen=True)
class Contrast:
    sample: Sample
    other: Sample
    test: Difference | None
    """None where there is no noise to test against."""

    @property
    def change(self) -> float:
        return float(mean(self.sample) - mean(self.other))

    @property
    def verdict(self) -> int:
        """1 if significantly higher, −1 if significantly lower, and else 0."""
        return int(np.sign(self.change)) if self.test and self.test.p < SIGNIFICANCE else 0

    @property
    def has_firm_base(self) -> bool:
        """Whether a percentage of the other mean says something: it is known to within a half."""
        bounds = interval(mean, self.other)
        return bool(bounds and bounds[0] > mean(self.other) / 2 > 0)


@lru_cache(maxsize=256)
def against_baseline(comparison: Comparison, measure: Measure) -> dict[Case, Contrast]:
    """Each method against its baseline."""
    return against(comparison, measure, comparison.baselines, comparison.tasks_of(measure))


def against(
    comparison: Comparison, measure: Measure, bases: Mapping[str, str], tasks: Sequence[str | None]
) -> dict[Case, Contrast]:
    """Each of these methods against the one that is named for it."""
    pairs = {
        Case(method, task): ((method, measure), (base, measure))
        for task in tasks
        for method, base in bases.items()
    }
    return _tested(comparison, pairs, paired=comparison.manifest.test == "paired")


@lru_cache(maxsize=256)
def actor_against_critic(comparison: Comparison, measure: Measure) -> dict[Case, Contrast]:
    """For each method that has both. The test is paired, as the two come from the same runs."""
    actor, critic = (measure.of(role) for role in ROLES)
    has = comparison.samples.has
    methods = [each for each in comparison.methods if has(each, actor) and has(each, critic)]
    pairs = {Case(each): ((each, actor), (each, critic)) for each in methods}
    return _tested(comparison, pairs, paired=True)


def _tested(
    comparison: Comparison, pairs: dict[Case, tuple[_Side, _Side]], *, paired: bool
) -> dict[Case, Contrast]:
    """The tests are corrected for their number. A paired one takes the seeds of both sides."""
    samples = {}
    for case, sides in pairs.items():
        first, second = (comparison.by_seed(*side, case.task) for side in sides)
        if paired:
            first = {seed: row for seed, row in first.items() if seed in second}
            second = {seed: second[seed] for seed in first}
        if first and second:
            samples[case] = np.array([*first.values()]), np.array([*second.values()])
    tests = differences([*samples.values()], paired=paired)
    return {case: Contrast(*samples[case], test) for case, test in zip(samples, tests, strict=True)}
