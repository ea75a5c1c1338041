import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from repscope.analysis.statistics.intervals import (
    band,
    interquartile_interval,
    interquartile_mean,
    interval,
    mean,
    probability_of_improvement,
    standard_error,
)
from repscope.analysis.statistics.t_tests import difference


def one_task(*values):
    return np.array(values, float)[:, None]


def test_values_worked_by_hand():
    assert interquartile_mean(one_task(0, 1, 2, 3, 4, 5, 6, 100)) == 3.5
    assert interquartile_mean(np.array([[0, 100], [1, 6], [2, 5], [3, 4.0]])) == 3.5
    assert standard_error(np.array([[0, 2], [2, 4.0]])) == 1
    assert probability_of_improvement(one_task(1, 3), one_task(1, 2)) == (0.5 + 0 + 1 + 1) / 4
    assert band("range", one_task(1, 2, 6)) == (1, 6)
    assert band("standard-error", one_task(1, 3)) == (1, 3)
    assert band("interval", one_task(0.25, 0.39, 0.42)) == pytest.approx((0.128, 0.579), abs=1e-3)


@given(st.integers(2, 8), st.integers(2, 8), st.integers(1, 4), st.integers(0, 99))
def test_they_agree_with_scipy(seeds, baseline_seeds, tasks, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(seeds, tasks)), 3 * rng.normal(size=(baseline_seeds, tasks))
    assert standard_error(a) == pytest.approx(stats.sem(a.mean(axis=1)))
    expected = stats.ttest_ind(a.mean(axis=1), b.mean(axis=1), equal_var=False).pvalue
    assert difference(a, b).p == pytest.approx(expected)
    wins = stats.mannwhitneyu(a.round(), b.round(), method="asymptotic").statistic
    assert probability_of_improvement(a.round(), b.round()) == pytest.approx(
        wins.mean() / seeds / baseline_seeds
    )


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_the_interval_of_a_mean_is_scipys_t_interval(seeds):
    sample = np.random.default_rng(0).normal(size=(seeds, 3)) + np.array([0, 1, 2])
    expected = stats.ttest_1samp(sample.mean(axis=1), 0).confidence_interval()
    assert interval(mean, sample) == pytest.approx(expected)


def test_the_interval_of_an_iqm_of_five_runs_has_two_degrees_of_freedom():
    # Without one run, the IQMs are 3, 3, 2.5, 1.5 and 1.5. Their variance is 0.46.
    reach = 4.3027 * np.sqrt(4 * 0.46)
    bounds = interquartile_interval(one_task(0, 1, 2, 4, 100))
    assert bounds == pytest.approx((7 / 3 - reach, 7 / 3 + reach), abs=1e-3)


def test_only_seeds_vary_and_in_any_order_alike():
    assert interval(mean, np.array([[0, 100], [0, 100.0]])) == (50, 50)
    sample = np.random.default_rng(0).normal(size=(5, 2))
    assert interval(mean, sample) == pytest.approx(interval(mean, sample[::-1]))
    low, high = interval(mean, np.stack([sample, 2 * sample]))
    np.testing.assert_allclose([low, high], np.outer(interval(mean, sample), [1, 2]))


def test_what_cannot_be_known_is_not_given():
    one, two = one_task(1), one_task(1, 2)
    assert standard_error(one) is interval(mean, one) is band("range", one) is None
    assert difference(one, two) is difference(one_task(1, 1), one_task(2, 2)) is None


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("tasks", [1, 3])
@pytest.mark.parametrize(
    ("scores", "of_mean", "of_others"),
    [
        (stats.norm(9), 0.93, 0.93),
        (stats.expon(), 0.85, 0.9),
        (stats.beta(5, 0.7), 0.85, 0.9),
        (stats.lognorm(1), 0.8, 0.9),
    ],
)
def test_intervals_cover_the_truth_as_often_as_the_manual_says(
    scores, of_mean, of_others, seeds, tasks
):
    a = scores.rvs((1500, seeds, tasks), random_state=np.random.default_rng(0))
    middle = scores.ppf(np.linspace(0.25, 0.75, 10_001)).mean()
    for truth, least, (low, high) in [
        (scores.mean(), of_mean, interval(mean, a)),
        (middle, of_others, interquartile_interval(a)),
    ]:
        assert np.mean((low <= truth) & (truth <= high)) >= least


def test_a_value_that_is_not_finite_is_never_significant():
    assert difference(one_task(1, np.nan, 2), one_task(5, 6, 7)) is None
