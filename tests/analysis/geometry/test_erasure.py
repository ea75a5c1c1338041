"""LEACE, against its paper's formula and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from sklearn.linear_model import LinearRegression, LogisticRegression

from repscope.analysis.geometry.erasure import fit_eraser, independence_weights, random_eraser


def data(seed, labels=3, rows=400):
    generator = np.random.default_rng(seed)
    y = generator.integers(labels, size=rows)
    x = generator.normal(size=(rows, 6)) + generator.normal(size=(labels, 6))[y]
    return x @ generator.normal(size=(6, 6)) + 5, y


@given(st.integers(0, 100), st.integers(2, 4))
def test_it_is_the_papers_closed_form(seed, labels):
    x, y = data(seed, labels)
    whiten = linalg.inv(linalg.sqrtm(np.cov(x.T)))
    cross = whiten @ np.cov(x.T, np.eye(labels)[y].T)[:6, 6:]
    projection = cross @ linalg.pinv(cross, rtol=1e-7)
    expected = x - (x - x.mean(0)) @ (linalg.inv(whiten) @ projection @ whiten).T
    eraser = fit_eraser(x, y)
    assert eraser.rank == labels - 1
    np.testing.assert_allclose(eraser(x), expected, atol=1e-5)


def test_no_linear_model_reads_what_was_erased_but_one_does_after_a_random_erasure():
    x, y = data(0, labels=2)
    eraser = fit_eraser(x, y)
    assert np.abs(LogisticRegression(solver="newton-cholesky").fit(eraser(x), y).coef_).max() < 1e-3
    other = random_eraser(x, 1, np.random.default_rng(1))(x)
    assert np.linalg.matrix_rank(other - other.mean(0)) == 5
    assert LogisticRegression(max_iter=1000).fit(other, y).score(other, y) > 0.7


def test_continuous_columns_of_any_scale_are_erased_and_dead_units_stay():
    x, _ = data(1)
    y = x[:, :2] * [1e-6, 1e6] + [1, 0]
    eraser = fit_eraser(x := np.column_stack([x, np.zeros(len(x))]), y)
    assert (eraser.rank, np.abs(eraser(x)[:, -1]).max()) == (2, pytest.approx(0, abs=1e-9))
    for column in y.T:
        assert (
            LinearRegression().fit(eraser(x)[:, 2:], column).score(eraser(x)[:, 2:], column) < 1e-9
        )


def test_with_weights_a_correlated_factor_is_spared():
    generator = np.random.default_rng(0)
    shape = generator.integers(2, size=4000)
    colour = shape ^ (generator.random(4000) < 0.05)
    x = np.column_stack([shape, colour]) + 0.01 * generator.normal(size=(4000, 2))
    spared = fit_eraser(x, colour, independence_weights(colour, [shape]))(x)
    assert (np.abs(spared[:, 0] - shape).max() < 0.1, spared[:, 1].std() < 0.02) == (True, True)
    assert np.abs(fit_eraser(x, colour)(x)[:, 0] - shape).mean() > 0.3
    assert independence_weights(colour, [colour]) is None
