import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.stats import ortho_group
from sklearn.decomposition import PCA

from repscope.analysis.geometry.shape import (
    cka,
    dormant_share,
    effective_rank,
    principal_components,
    principal_plane,
)


@pytest.mark.parametrize("rank", [1, 3, 20])
def test_equal_directions_give_their_number(rank):
    directions = ortho_group.rvs(32, random_state=0)[:rank]
    assert effective_rank(5 + np.r_[directions, -directions]) == pytest.approx(rank)


def test_a_constant_has_no_rank_and_no_similarity():
    noise = np.random.default_rng(0).normal(size=(50, 4))
    constant = (3 + 1e-7 * noise).astype(np.float32)
    assert (effective_rank(constant), cka(constant, noise)) == (0, None)
    assert not principal_plane(principal_components(constant))[0].any()


def test_the_dormant_share_worked_by_hand():
    assert dormant_share(np.array([[0, 0.02, -0.03, 3.95]] * 2)) == 0.5
    assert dormant_share(np.zeros((2, 3))) == 1


def hsic(x, y):
    """Equation 5 of Song et al. (2012)."""
    n, ones = len(x), np.ones(len(x))
    k, m = (each @ each.T - np.diag(np.diag(each @ each.T)) for each in (x, y))
    sums = (ones @ k @ ones) * (ones @ m @ ones) / ((n - 1) * (n - 2))
    return (np.trace(k @ m) + sums - 2 / (n - 2) * ones @ k @ m @ ones) / (n * (n - 3))


@given(st.integers(8, 40), st.integers(1, 6), st.integers(0, 99))
def test_cka_is_its_equation(rows, width, seed):
    x, y = 2 + np.random.default_rng(seed).normal(size=(2, rows, width))
    y = x + y
    assert cka(x, y) == pytest.approx(hsic(x, y) / np.sqrt(hsic(x, x) * hsic(y, y)))


def test_cka_ignores_rotation_and_scale_and_is_not_raised_by_width():
    x, y = np.random.default_rng(0).normal(size=(2, 200, 400))
    assert cka(x, 7 * x @ ortho_group.rvs(400, random_state=0)) == pytest.approx(1)
    assert abs(cka(x, y)) < 0.03


def test_the_plane_is_scikit_learns():
    x = np.random.default_rng(0).normal(size=(100, 5)) * [1, 5, 3, 1, 1]
    (plane, share), theirs = principal_plane(principal_components(x)), PCA(2).fit(x)
    np.testing.assert_allclose(np.abs(plane), np.abs(theirs.transform(x)), atol=1e-8)
    assert share == pytest.approx(theirs.explained_variance_ratio_.sum())


def test_a_layer_wider_than_its_rows_has_the_geometry_of_all_its_units():
    x, y = np.random.default_rng(0).normal(size=(2, 60, 3000)) * np.logspace(0, -3, 3000)
    y += x
    values = np.linalg.svd(x - x.mean(axis=0), compute_uv=False)
    assert effective_rank(x) == pytest.approx(np.exp(stats.entropy(values)))
    assert cka(*map(principal_components, (x, y))) == pytest.approx(cka(x, y))


def test_the_units_of_a_map_are_its_channels_and_those_of_tokens_their_features():
    maps = np.zeros((5, 4, 8, 8))
    maps[:, :3, 0, 0] = 1
    assert dormant_share(maps) == 0.25
    assert dormant_share(maps.reshape(5, 4, 64).swapaxes(1, 2)) == 0.25
