"""Summaries of several seeds' results (Agarwal et al., 2021), and their 95% intervals.

A sample is an array [seeds, tasks]. The seed is the unit of chance, and never the episode. What
needs two seeds gives None with one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Sample = NDArray[np.float64]
Statistic = Callable[..., Any]
"""Of one or more samples, over their last two axes."""

SIGNIFICANCE = 0.05


def mean(sample: Sample) -> Any:
    """The mean over seeds and tasks."""
    return sample.mean(axis=(-2, -1))


def standard_error(sample: Sample) -> float | None:
    """The standard error of the mean, from each seed's mean over the tasks."""
    return float(stats.sem(sample.mean(axis=1))) if len(sample) > 1 else None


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
    """Student's t interval, with the jackknife's standard error over seeds (Tukey, 1958).

    For a mean, that is exactly the usual t interval. Samples may have leading axes, such as the
    points of a curve, and the interval then has them too.
    """
    fewest_seeds = min(sample.shape[-2] for sample in samples)
    if fewest_seeds < 2:
        return None
    if statistic is probability_of_improvement:
        return _score_interval(*samples)
    variance = 0.0
    for index, sample in enumerate(samples):
        seeds = sample.shape[-2]
        without_one_seed = [
            statistic(*samples[:index], np.delete(sample, seed, axis=-2), *samples[index + 1 :])
            for seed in range(seeds)
        ]
        variance += (seeds - 1) * np.var(without_one_seed, axis=0)
    if not np.isfinite(variance).all():
        return None
    centre = statistic(*samples)
    reach = stats.t.isf(SIGNIFICANCE / 2, fewest_seeds - 1) * np.sqrt(variance)
    return centre - reach, centre + reach


def _score_interval(sample: Sample, baseline: Sample) -> tuple[float, float]:
    """For the probability of improvement (Newcombe, 2006), which has no spread if all runs win."""
    (m, tasks), n, p = sample.shape, len(baseline), np.linspace(0, 1, 1001)
    pairs = 1 + ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
    error = np.sqrt(p * (1 - p) * pairs / (m * n * tasks))
    reach = 1.96 * error + max(0.5 / (m * n * tasks), 5e-4)  # half a pair, as wins are whole
    held = p[np.abs(probability_of_improvement(sample, baseline) - p) <= reach]
    return float(held[0]), float(held[-1])
