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
    """The test of a difference between two means, which was one of `tests`.

    Both p and the interval have Bonferroni's correction for that number. Holm's would find a little
    more, but no interval goes with it.
    """

    p: float
    """Two-sided."""
    interval: tuple[float, float]
    """It leaves out 0 just if p is below 0.05."""
    effect_size: float
    """Cohen's d: the difference over the seeds' std, or over that of the paired differences."""
    paired: bool
    tests: int = 1
    freedom_a_seed: float = 2
    """Welch's degrees of freedom for each seed past the first: 2 at equal variances, down to 1."""

    def seeds_needed(self) -> int | None:
        """How many each side needs to find an effect of this size. None if over `MOST_SEEDS`."""
        from statsmodels.stats.power import TTestIndPower, TTestPower  # slow to import

        seeds = np.arange(2, MOST_SEEDS + 1)
        test = TTestPower() if self.paired else TTestIndPower()
        freedom = (seeds - 1) * (1 if self.paired else self.freedom_a_seed)
        effect = min(abs(self.effect_size), _LARGEST_EFFECT)
        alpha = SIGNIFICANCE / self.tests / 2
        power = test.power(effect, seeds, alpha=alpha, df=freedom, alternative="larger")
        enough = seeds[power >= POWER]
        return int(enough[0]) if len(enough) else None


def differences(
    pairs: Sequence[tuple[Sample, Sample]], *, paired: bool = False
) -> list[Difference | None]:
    """Test each sample against its baseline. Tests that cannot be made do not count."""
    tests = sum(_is_testable(*pair, paired) for pair in pairs)
    return [difference(*pair, paired=paired, tests=tests) for pair in pairs]


def difference(
    sample: Sample, baseline: Sample, *, paired: bool = False, tests: int = 1
) -> Difference | None:
    """Test a sample against a baseline. If `paired`, row i of both is the same seed.

    None with one seed, or where nothing varies, since there is then no noise to test against.
    """
    if not _is_testable(sample, baseline, paired):
        return None
    first, second = sample.mean(axis=1), baseline.mean(axis=1)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one side is constant
        if paired:
            test = stats.ttest_rel(first, second)
        else:
            test = stats.ttest_ind(first, second, equal_var=False)
    low, high = test.confidence_interval(1 - SIGNIFICANCE / tests)
    variances = np.array([side.var(ddof=1) for side in _noisy_sides(sample, baseline, paired)])
    effect_size = float((first.mean() - second.mean()) / np.sqrt(variances.mean()))
    freedom_a_seed = float(1 / np.square(variances / variances.sum()).sum())
    p = min(1.0, tests * float(test.pvalue))
    return Difference(p, (float(low), float(high)), effect_size, paired, tests, freedom_a_seed)


def _noisy_sides(sample: Sample, baseline: Sample, paired: bool) -> list[Sample]:
    first, second = sample.mean(axis=1), baseline.mean(axis=1)
    return [first - second] if paired else [first, second]


def _is_testable(sample: Sample, baseline: Sample, paired: bool) -> bool:
    sides, both = _noisy_sides(sample, baseline, paired), np.r_[sample.ravel(), baseline.ravel()]
    if min(map(len, sides)) < 2 or not np.isfinite(both).all():
        return False
    return bool(max(map(np.ptp, sides)) > _ROUNDING * np.abs(both).max())
