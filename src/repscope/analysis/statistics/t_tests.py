"""Whether two methods differ: Welch's t-test or the paired one, on each seed's mean over tasks."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from repscope.analysis.statistics.intervals import SIGNIFICANCE, Sample

POWER = 0.8
MOST_SEEDS = 1000
_ROUNDING = 1e-12
_LARGEST_EFFECT = 30  # beyond this, SciPy's noncentral t fails


@dataclass(frozen=True)
class Difference:
    """The test of a difference between two means."""

    p: float
    """Two-sided."""
    interval: tuple[float, float]
    """At 95%. It leaves out 0 just if p is below 0.05."""
    effect_size: float
    """Cohen's d: the difference over the seeds' std, or over that of the paired differences."""
    paired: bool

    def seeds_needed(self, tests: int = 1) -> int | None:
        """How many each side needs to find an effect of this size, after correcting for `tests`.

        None if that is more than `MOST_SEEDS`.
        """
        from statsmodels.stats.power import TTestIndPower, TTestPower  # slow to import

        seeds = np.arange(2, MOST_SEEDS + 1)
        test = TTestPower() if self.paired else TTestIndPower()
        effect = min(abs(self.effect_size), _LARGEST_EFFECT)
        power = test.power(effect, seeds, alpha=SIGNIFICANCE / tests / 2, alternative="larger")
        enough = seeds[power >= POWER]
        return int(enough[0]) if len(enough) else None


def difference(sample: Sample, baseline: Sample, *, paired: bool = False) -> Difference | None:
    """Test a sample against a baseline. If `paired`, row i of both is the same seed.

    None with one seed, or where nothing varies, since there is then no noise to test against.
    """
    first, second = sample.mean(axis=1), baseline.mean(axis=1)
    both, sides = np.r_[first, second], [first - second] if paired else [first, second]
    if min(map(len, sides)) < 2 or not np.isfinite(both).all():
        return None
    if max(map(np.ptp, sides)) <= _ROUNDING * np.abs(both).max():
        return None
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one side is constant
        if paired:
            test = stats.ttest_rel(first, second)
        else:
            test = stats.ttest_ind(first, second, equal_var=False)
    low, high = test.confidence_interval(1 - SIGNIFICANCE)
    std = np.sqrt(np.mean([side.var(ddof=1) for side in sides]))
    effect_size = float((first.mean() - second.mean()) / std)
    return Difference(float(test.pvalue), (float(low), float(high)), effect_size, paired)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """The p-values after Holm's correction. Tests that could not be made do not count."""
    made = {index: p for index, p in enumerate(p_values) if p is not None and not np.isnan(p)}
    if len(made) > 1:
        from statsmodels.stats.multitest import multipletests  # slow to import

        corrected = multipletests(list(made.values()), method="holm")[1]
        made = dict(zip(made, corrected.tolist(), strict=True))
    return [made.get(index) for index in range(len(p_values))]
