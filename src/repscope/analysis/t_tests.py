"""Welch's t-test and the paired one, on one across-task mean a seed."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from repscope.analysis.statistics import SIGNIFICANCE, Sample

POWER = 0.8
MOST_SEEDS = 1000
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Difference:
    """Of two means."""

    value: float
    variances: Sample
    """Over seeds: of each side, or of the paired differences."""
    seeds: Sample
    """Behind each variance."""

    @property
    def p(self) -> float:
        """Two-sided."""
        error, freedom = self._error(self.seeds)
        return float(2 * stats.t.sf(abs(self.value) / error, freedom))

    @property
    def interval(self) -> tuple[float, float]:
        """At 95%. It leaves out 0 just if p is below 0.05."""
        error, freedom = self._error(self.seeds)
        reach = float(error * stats.t.isf(SIGNIFICANCE / 2, freedom))
        return self.value - reach, self.value + reach

    def seeds_needed(self, tests: int = 1) -> int | None:
        """For each side, to find this difference at this spread, after correcting for `tests`.

        None if that is more than `MOST_SEEDS`.
        """
        counts = np.arange(2, MOST_SEEDS + 1)
        error, freedom = self._error(counts[:, None].astype(float))
        critical = stats.t.isf(SIGNIFICANCE / tests / 2, freedom)
        shift = np.minimum(abs(self.value) / error, 1e3)  # beyond which SciPy's series fails
        enough = counts[stats.nct.sf(critical, freedom, shift) >= POWER]
        return int(enough[0]) if len(enough) else None

    def _error(self, seeds: Sample) -> tuple[Sample, Sample]:
        """The standard error, and Satterthwaite's degrees of freedom."""
        total = (parts := self.variances / seeds).sum(axis=-1, keepdims=True)
        return np.sqrt(total[..., 0]), 1 / ((parts / total) ** 2 / (seeds - 1)).sum(axis=-1)


def difference(sample: Sample, baseline: Sample, *, paired: bool = False) -> Difference | None:
    """If `paired`, row i of both samples is the same seed.

    None with one seed, or where nothing varies, since there is then no noise to test against.
    """
    first, second = sample.mean(axis=1), baseline.mean(axis=1)
    sides = [first - second] if paired else [first, second]
    if min(map(len, sides)) < 2 or not np.isfinite(both := np.r_[first, second]).all():
        return None
    if max(map(np.ptp, sides)) <= _ROUNDING * np.abs(both).max():
        return None
    variances, seeds = np.array([(each.var(ddof=1), len(each)) for each in sides]).T
    return Difference(float(first.mean() - second.mean()), variances, seeds)
