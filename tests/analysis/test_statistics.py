import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from repscope.analysis.statistics import (
    holm,
    interquartile_mean,
    interval,
    mean,
    percent_change,
    probability_of_improvement,
    standard_error,
    welch_test,
)


def one_task(*values):
    return np.array(values, float)[:, None]


def test_values_worked_by_hand():
    assert interquartile_mean(one_task(0, 1, 2, 3, 4, 5, 6, 100)) == 3.5
    assert interquartile_mean(np.array([[0, 100], [1, 6], [2, 5], [3, 4.0]])) == 3.5
    assert standard_error(np.array([[0, 2], [2, 4.0]])) == 1
    assert probability_of_improvement(one_task(1, 3), one_task(1, 2)) == (0.5 + 0 + 1 + 1) / 4
    assert percent_change(np.array([[2, 10.0]]), np.array([[1, 9.0]])) == pytest.approx(20)
    assert holm([0.01, 0.04, None, 0.03, 0.005]) == pytest.approx([0.03, 0.06, None, 0.06, 0.02])
    assert holm([0.6, 0.9]) == [1, 1]


@given(st.integers(2, 8), st.integers(2, 8), st.integers(1, 4), st.integers(0, 99))
def test_they_agree_with_scipy(seeds, baseline_seeds, tasks, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(seeds, tasks)), 3 * rng.normal(size=(baseline_seeds, tasks))
    assert standard_error(a) == pytest.approx(stats.sem(a.mean(axis=1)))
    expected = stats.ttest_ind(a.mean(axis=1), b.mean(axis=1), equal_var=False).pvalue
    assert welch_test(a, b) == pytest.approx(expected)
    wins = stats.mannwhitneyu(a.round(), b.round(), method="asymptotic").statistic
    assert probability_of_improvement(a.round(), b.round()) == pytest.approx(
        wins.mean() / seeds / baseline_seeds
    )


@pytest.mark.parametrize(
    ("ours", "theirs"), [(mean, np.mean), (interquartile_mean, lambda x: stats.trim_mean(x, 0.25))]
)
def test_the_interval_agrees_with_scipys_stratified_bootstrap(ours, theirs):
    sample = np.random.default_rng(0).normal(size=(10, 3)) + np.array([0, 1, 2])
    expected = stats.bootstrap(
        tuple(sample.T),
        lambda *tasks: theirs(np.concatenate(tasks)),
        n_resamples=4000,
        method="percentile",
        rng=np.random.default_rng(1),
    ).confidence_interval
    assert interval(ours, sample) == pytest.approx(
        expected, abs=0.05 * (expected.high - expected.low)
    )


def test_seeds_are_resampled_within_each_task_and_in_any_order_alike():
    assert interval(mean, np.array([[0, 100], [0, 100.0]])) == (50, 50)
    sample = np.random.default_rng(0).normal(size=(5, 2))
    assert interval(mean, sample) == interval(mean, sample[::-1])
    low, high = interval(mean, np.stack([sample, 2 * sample]))
    np.testing.assert_allclose([low, high], np.outer(interval(mean, sample), [1, 2]))


def test_what_cannot_be_known_is_not_given():
    one, two = one_task(1), one_task(1, 2)
    assert standard_error(one) is interval(mean, one) is interval(percent_change, two, one) is None
    assert welch_test(one, two) is welch_test(one_task(1, 1), one_task(2, 2)) is None
    assert np.isnan(percent_change(two, one_task(-1, 1)))
    assert interval(percent_change, two, one_task(-1, 3)) is None
