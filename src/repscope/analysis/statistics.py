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
_MANY_SEEDS = 30
_CAUTION, _SKEW = 6, 1.5
"""Set by simulation, so that 3 to 10 log-normal seeds are covered at least 90% of the time."""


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
    """A 95% interval, from a bootstrap that resamples seeds within each task.

    Its percentiles are too close with few seeds. So they are moved out to Student's t times the
    bootstrap's standard error, and further on the side of any skew (Johnson, 1978).

    The same runs give the same interval, in whatever order their seeds come. Samples may have
    leading axes, such as the points of a curve, and the interval then has them too.
    """
    if (fewest := min(sample.shape[-2] for sample in samples)) < 2:
        return None
    if statistic is probability_of_improvement:
        return _score_interval(*samples)
    generator, resampled = np.random.default_rng(0), []
    for sample in samples:
        seeds, tasks = sample.shape[-2:]
        picks = generator.integers(seeds, size=(RESAMPLES, seeds, tasks))
        resampled.append(np.sort(sample, axis=-2)[..., picks, np.arange(tasks)])
    draws = statistic(*resampled)
    if not np.isfinite(draws).all():
        return None
    centre = statistic(*(np.sort(sample, axis=-2) for sample in samples))
    low, high = np.percentile(draws, [2.5, 97.5], axis=-1)
    freedom = np.minimum.reduce([_degrees_of_freedom(each) for each in samples])
    if statistic is percent_change and (draws > -100).all():  # a ratio errs by a factor
        ends = _widened(np.log1p(centre / 100), np.log1p(draws / 100), fewest, freedom, caution=0)
        below, above = 100 * np.expm1(np.minimum(ends, 100))
    else:
        below, above = _widened(centre, draws, fewest, freedom, caution=fewest > 2)
    return np.minimum(low, below), np.maximum(high, above)


def _widened(centre: Any, draws: Any, seeds: int, freedom: Any, caution: int) -> tuple[Any, Any]:
    """Few seeds tend to miss a long tail altogether, so with `caution` their quantile is taken
    further out. A log ratio has no need of that, and for two seeds Student's t is already 12.7.
    """
    errors = draws - draws.mean(axis=-1, keepdims=True)
    spread = errors.std(axis=-1)
    skew = (errors**3).mean(axis=-1) / np.maximum(spread**3, 1e-300)
    skew *= caution * min(1, _MANY_SEEDS / seeds)  # with more, it is the resampling's own noise
    t = stats.t.isf(0.025 * seeds / (seeds + caution * _CAUTION), freedom)
    error, extra = spread * np.sqrt(seeds / (seeds - 1)), _SKEW * skew * (2 * t**2 + 1) / 6
    return centre - error * (t + np.maximum(-extra, 0)), centre + error * (t + np.maximum(extra, 0))


def _degrees_of_freedom(sample: Sample) -> Any:
    """Satterthwaite's, for a sum over tasks."""
    variances = sample.var(axis=-2)
    shares = variances / np.maximum(variances.sum(axis=-1, keepdims=True), 1e-300)
    return (sample.shape[-2] - 1) / np.maximum((shares**2).sum(axis=-1), 1 / sample.shape[-1])


def _score_interval(sample: Sample, baseline: Sample) -> tuple[float, float]:
    """For the probability of improvement (Newcombe, 2006). If every run wins, no resample loses."""
    (m, tasks), n, p = sample.shape, len(baseline), np.linspace(0, 1, 1001)
    pairs = 1 + ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
    error = np.sqrt(p * (1 - p) * pairs / (m * n * tasks))
    reach = 1.96 * error + max(0.5 / (m * n * tasks), 5e-4)  # half a pair, as wins are whole
    held = p[np.abs(probability_of_improvement(sample, baseline) - p) <= reach]
    return float(held[0]), float(held[-1])


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down adjustment. Tests that could not be made do not count."""
    adjusted, highest = [None if p is None or np.isnan(p) else p for p in p_values], 0.0
    ranked = sorted((p, index) for index, p in enumerate(adjusted) if p is not None)
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = highest = min(1.0, max(highest, (len(ranked) - rank) * p))
    return adjusted
