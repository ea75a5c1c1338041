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
Statistic = Callable[[Sample], Any]
"""Of a sample, over its last two axes."""

SIGNIFICANCE = 0.05
BANDS = {
    "interval": "the mean's 95% t interval",
    "standard-error": "one standard error",
    "range": "the range of the seeds",
    "none": "",
}
"""What a figure can draw about a mean, in words."""


def mean(sample: Sample) -> Any:
    """The mean over seeds and tasks."""
    return sample.mean(axis=(-2, -1))


def standard_error(sample: Sample) -> float | None:
    """The standard error of the mean, from each seed's mean over the tasks."""
    seeds = sample.mean(axis=1)
    return float(seeds.std(ddof=1) / np.sqrt(len(seeds))) if len(seeds) > 1 else None


def interquartile_mean(sample: Sample) -> Any:
    """The mean of all runs but the lowest and the highest quarter, each rounded down."""
    return stats.trim_mean(sample.reshape(*sample.shape[:-2], -1), 0.25, axis=-1)


def probability_of_improvement(sample: Sample, baseline: Sample) -> Any:
    """The chance that a run beats a baseline run on a random task. A tie counts as half."""
    wins = np.sign(sample[..., :, None, :] - baseline[..., None, :, :])
    return (wins.mean(axis=(-3, -2, -1)) + 1) / 2


def interval(
    statistic: Statistic, sample: Sample, degrees: int | None = None
) -> tuple[Any, Any] | None:
    """Student's t interval, with the jackknife's standard error over seeds (Tukey, 1958).

    For a mean, that is exactly the usual t interval. The sample may have leading axes, such as the
    points of a curve, and the interval then has them too. By default, the `degrees` of freedom are
    one fewer than the seeds.
    """
    seeds = sample.shape[-2]
    if seeds < 2:
        return None
    without_one_seed = [statistic(np.delete(sample, seed, axis=-2)) for seed in range(seeds)]
    error = np.sqrt((seeds - 1) * np.var(without_one_seed, axis=0))
    reach = stats.t.isf(SIGNIFICANCE / 2, degrees or seeds - 1) * error
    return statistic(sample) - reach, statistic(sample) + reach


def interquartile_interval(sample: Sample) -> tuple[Any, Any] | None:
    """A run that is trimmed off gives no degree of freedom (Tukey and McLaughlin, 1963)."""
    seeds, tasks = sample.shape[-2:]
    runs = seeds * tasks
    kept = runs - 2 * (runs // 4)
    return interval(interquartile_mean, sample, degrees=min(seeds, kept) - 1)


def band(kind: str, sample: Sample) -> tuple[Any, Any] | None:
    """The spread of the seeds about their mean, as one of `BANDS`."""
    seeds = sample.mean(axis=-1)
    if kind == "none" or seeds.shape[-1] < 2:
        return None
    if kind == "range":
        return seeds.min(axis=-1), seeds.max(axis=-1)
    if kind == "standard-error":
        error = seeds.std(axis=-1, ddof=1) / np.sqrt(seeds.shape[-1])
        return mean(sample) - error, mean(sample) + error
    return interval(mean, sample)
