"""Statistics over seeds (Agarwal et al., 2021). Episodes are never resampled.

A sample is an array [seeds, tasks]. What needs two seeds gives None with one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Sample = NDArray[np.float64]
Statistic = Callable[..., Any]
"""Of one or more samples, over their last two axes."""

SIGNIFICANCE = 0.05
RESAMPLES = 2000


def mean(sample: Sample) -> Any:
    """The mean over seeds and tasks."""
    return sample.mean(axis=(-2, -1))


def standard_error(sample: Sample) -> float | None:
    """Of the mean, from one across-task mean a seed."""
    if len(sample) < 2:
        return None
    return float(sample.mean(axis=1).std(ddof=1) / np.sqrt(len(sample)))


def interquartile_mean(sample: Sample) -> Any:
    """The mean of all runs but the lowest and the highest quarter, each rounded down."""
    return stats.trim_mean(sample.reshape(*sample.shape[:-2], -1), 0.25, axis=-1)


def probability_of_improvement(sample: Sample, baseline: Sample) -> Any:
    """The chance that a run beats a baseline run on a random task. A tie counts as half."""
    wins = np.sign(sample[..., :, None, :] - baseline[..., None, :, :])
    return (wins.mean(axis=(-3, -2, -1)) + 1) / 2


def percent_change(sample: Sample, baseline: Sample) -> Any:
    """The ratio of the across-task means, as a change. NaN unless the baseline's is positive."""
    base = mean(baseline)
    return 100 * (mean(sample) / np.where(base > 0, base, np.nan) - 1)


def interval(statistic: Statistic, *samples: Sample) -> tuple[Any, Any] | None:
    """The 95% percentile bootstrap interval, with seeds resampled within each task.

    The same runs give the same interval, in whatever order their seeds come. Samples may have
    leading axes, such as the points of a curve, and the interval then has them too.
    """
    if min(sample.shape[-2] for sample in samples) < 2:
        return None
    generator, resampled = np.random.default_rng(0), []
    for sample in samples:
        seeds, tasks = sample.shape[-2:]
        picks = generator.integers(seeds, size=(RESAMPLES, seeds, tasks))
        resampled.append(np.sort(sample, axis=-2)[..., picks, np.arange(tasks)])
    low, high = np.percentile(statistic(*resampled), [2.5, 97.5], axis=-1)
    return (low, high) if np.isfinite([low, high]).all() else None


def welch_test(sample: Sample, baseline: Sample) -> float | None:
    """The two-sided p of Welch's t-test, on one across-task mean a seed.

    None with one seed, or where neither side varies, since there is then no noise to test against.
    """
    first, second = sample.mean(axis=1), baseline.mean(axis=1)
    if min(len(first), len(second)) < 2 or np.ptp(first) == np.ptp(second) == 0:
        return None
    a, b = ((each.mean(), each.std(ddof=1), len(each)) for each in (first, second))
    return float(stats.ttest_ind_from_stats(*a, *b, equal_var=False).pvalue)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down adjustment. Tests that could not be made do not count."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted, highest = list(p_values), 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = highest = min(1.0, max(highest, (len(ranked) - rank) * p))
    return adjusted
