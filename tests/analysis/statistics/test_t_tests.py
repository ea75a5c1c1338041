import numpy as np
import pytest
from scipy import stats

from repscope.analysis.statistics.t_tests import Difference, difference, differences


@pytest.mark.parametrize("paired", [False, True])
def test_p_and_the_interval_are_scipys(paired):
    a, b = np.random.default_rng(0).normal(size=(2, 6, 3)) * [[[1]], [[3]]]
    means = a.mean(axis=1), b.mean(axis=1)
    expected = stats.ttest_rel(*means) if paired else stats.ttest_ind(*means, equal_var=False)
    found = difference(a, b, paired=paired)
    assert found.p == pytest.approx(expected.pvalue)
    assert found.interval == pytest.approx(expected.confidence_interval())


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("shared", [0, 3])
@pytest.mark.parametrize("noise", ["standard_normal", "standard_exponential"])
def test_the_paired_test_errs_in_five_of_a_hundred_or_fewer(seeds, shared, noise):
    """The methods share each seed's luck with its levels."""
    generator = np.random.default_rng(seeds)
    luck = shared * generator.normal(size=(1000, 1, seeds, 1))
    studies = luck + getattr(generator, noise)((1000, 2, seeds, 1))
    rate = np.mean([difference(*study, paired=True).p < 0.05 for study in studies])
    assert 0.02 < rate < 0.07


def test_pairing_finds_what_shared_luck_hides_from_welch():
    generator = np.random.default_rng(0)
    studies = 3 * generator.normal(size=(200, 1, 5, 1)) + generator.normal(size=(200, 2, 5, 1))
    found = {
        paired: np.mean([difference(a + 3, b, paired=paired).p < 0.05 for a, b in studies])
        for paired in (False, True)
    }
    assert found[False] < 0.4 < 0.9 < found[True]


@pytest.mark.parametrize(
    ("effect", "sides", "needed"),
    [(1, 2, 17), (0.5, 2, 64), (0.5, 1, 34), (0.01, 2, None), (1e9, 1, 2)],
)
def test_the_seeds_needed_are_those_of_cohens_tables(effect, sides, needed):
    assert Difference(0.5, (0, 1), effect, paired=sides == 1).seeds_needed() == needed


def test_a_constant_difference_has_no_paired_test():
    sample = np.array([[0.1], [0.7], [0.3]])
    assert difference(sample + 0.1, sample, paired=True) is None


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("seeds", [3, 10])
def test_corrected_intervals_hold_together_and_agree_with_their_verdicts(seeds, paired):
    """Three methods of unequal spread, of which only the last differs from the baseline."""
    generator, truths = np.random.default_rng(seeds), np.array([0, 0, 2])
    all_held, false_alarms = [], []
    for _ in range(400):
        base, *others = generator.normal(size=(4, seeds, 1)) * [[[1]], [[1]], [[2]], [[0.5]]]
        pairs = [(each + truth, base) for each, truth in zip(others, truths, strict=True)]
        found = differences(pairs, paired=paired)
        (low, high), p = (
            np.transpose([each.interval for each in found]),
            np.array([f.p for f in found]),
        )
        np.testing.assert_array_equal(p < 0.05, (low > 0) | (high < 0))
        all_held.append(((low <= truths) & (truths <= high)).all())
        false_alarms.append((p[:2] < 0.05).any())
    assert np.mean(all_held) >= 0.93
    assert np.mean(false_alarms) <= 0.05


def test_a_test_that_cannot_be_made_does_not_count_in_the_correction():
    a, b = np.random.default_rng(0).normal(size=(2, 4, 1))
    first, second, third = differences([(a + 3, b), (a[:1], b), (a + 3, b)])
    assert (second, first, first.p) == (None, third, pytest.approx(2 * difference(a + 3, b).p))


def test_the_seeds_needed_give_welchs_test_its_power_at_unequal_variances():
    found = difference(np.array([[7.5], [9.5]]), np.array([[0.0], [0.01]]))
    seeds, generator = found.seeds_needed(), np.random.default_rng(0)

    def power(seeds):
        first, second = generator.normal(size=(2, seeds, 2000)) * [[[2**0.5]], [[0.007]]]
        return np.mean(stats.ttest_ind(first + 8.5, second, equal_var=False).pvalue < 0.05)

    assert power(seeds - 1) < 0.8 <= power(seeds)
