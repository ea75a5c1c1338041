import numpy as np
import pytest
from scipy import signal

from repscope import mutual_information
from repscope.analysis.estimators import variables

N = 600


def flags(x, y, **options):
    result = mutual_information(x, y, shuffles=0, **options)
    return {
        name
        for name in ("heavy_tails", "ranked", "repeated_rows", "serial_rows")
        if getattr(result, name)
    }


def test_an_outlier_hides_no_information():
    x, y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 2000).T
    x[0] = 1e6
    assert flags(x, y) == flags(y, x) == {"ranked"}
    assert mutual_information(x, y, shuffles=0).nats == pytest.approx(0.511, abs=0.08)


def test_cauchy_tails_are_ranked():
    rng = np.random.default_rng(0)
    assert flags(rng.standard_cauchy(size=(N, 8)), rng.normal(size=N)) == {"ranked"}


@pytest.mark.parametrize("widest", [3, 4096])
def test_rows_drawn_with_replacement_are_no_information(monkeypatch, widest):
    monkeypatch.setattr(variables, "_WIDEST", widest)
    rng = np.random.default_rng(0)
    rows = rng.integers(N, size=N)
    x, y = rng.normal(size=(N, 5))[rows], rng.normal(size=N)[rows]
    assert flags(x, y) == flags(x, y > 0, discrete_y=True) == {"repeated_rows"}
    assert mutual_information(x, y, shuffles=10).no_information
    assert mutual_information(x, y, shuffles=0).nats == pytest.approx(0, abs=0.05)
    assert flags(x, y, groups=rows) == set()


def test_rows_that_follow_on_are_named_if_both_variables_do():
    rng = np.random.default_rng(0)
    x, y = signal.lfilter([1], [1, -0.95], rng.normal(size=(2, N)))
    assert flags(x, y) == flags(x, y > 0, discrete_y=True) == {"serial_rows"}
    assert flags(x, rng.permutation(y)) == flags(x, y, groups=np.arange(N) // 50) == set()


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_data_raise_no_flag(seed):
    rng = np.random.default_rng(seed)
    s, label = rng.normal(size=(N, 8)), rng.integers(5, size=N)
    sparse = np.maximum(s @ rng.normal(size=(8, 128)) - rng.uniform(0, 10, size=128), 0)
    assert flags(sparse, s[:, 0]) == set()
    assert flags(sparse[:, :3], label, discrete_y=True) == set()
    assert flags(rng.exponential(size=N), rng.random(N) < 0.02) == set()
    assert flags(rng.normal(size=(5, 16))[label], label, discrete_y=True) == set()
    assert flags(*rng.integers(12, size=(2, N))) == set()
    assert flags(label, label // 2, discrete_x=True, discrete_y=True) == set()


@pytest.mark.parametrize(("shared", "expected"), [(0.0, True), (0.4, False)])
def test_given_a_continuous_variable_only_what_it_does_not_explain_is_information(shared, expected):
    rng, calls = np.random.default_rng(0), []
    for _ in range(5):
        w = rng.normal(size=(N, 3))
        x, y = w.sum(axis=1) + shared * rng.normal(size=N) + 0.3 * rng.normal(size=(2, N))
        calls.append(mutual_information(x, y, given=w, shuffles=10).no_information)
    assert calls.count(expected) >= 4
