import numpy as np
import pytest
from scipy.linalg import hadamard

from repscope.analysis.geometry.disentanglement import dependence, disentanglement, raked_weights

ROWS, SCORES = 2048, ("mig", "disentanglement", "completeness")
TRUTH = np.random.default_rng(0).uniform(-1, 1, (ROWS, 4))


def scores(latents, truth=TRUTH, weights=None):
    weights = np.ones(ROWS) if weights is None else weights
    return disentanglement(
        latents, dict(zip("abcd", truth.T, strict=False)), weights, np.arange(ROWS), 0
    )


def test_factors_in_any_order_and_under_any_monotone_map_are_disentangled():
    found = scores(
        np.c_[np.exp(3 * TRUTH[:, 2]), -(TRUTH[:, 0] ** 3), TRUTH[:, [3, 1]], np.ones(ROWS)]
    )
    assert min(found[name] for name in (*SCORES, "informativeness")) > 0.95


def test_a_rotation_keeps_the_information_and_loses_the_disentanglement():
    """This one gives every feature an equal part of every factor."""
    found = scores(TRUTH @ hadamard(4) / 2)
    assert max(found[name] for name in SCORES) < 0.05 < 0.8 < found["informativeness"]


def test_copies_of_a_factor_are_disentangled_but_not_complete():
    found = scores(np.c_[TRUTH, TRUTH])
    assert found["mig"] == pytest.approx(0, abs=1e-9)
    assert found["disentanglement"] > 0.95
    assert found["completeness"] == pytest.approx(1 - np.log(2) / np.log(8), abs=0.1)


@pytest.mark.parametrize(
    "latents", [np.ones((ROWS, 3)), np.random.default_rng(1).random((ROWS, 6))]
)
def test_a_latent_that_holds_nothing_scores_nothing(latents):
    found = scores(latents)
    assert max(found[name] for name in (*SCORES, "informativeness")) < 0.05


def test_weights_undo_a_correlation_of_labels():
    generator = np.random.default_rng(0)
    shape = generator.integers(2, size=ROWS)
    factors = {"shape": shape, "colour": shape ^ (generator.random(ROWS) < 0.1)}
    weights = raked_weights(factors)
    assert dependence(factors, weights) < 0.01 < 0.4 < dependence(factors, np.ones(ROWS))
    perfect = np.c_[shape, factors["colour"]].astype(float)
    plain, raked = (
        disentanglement(perfect, factors, w, np.arange(ROWS), 0)["mig"]
        for w in (np.ones(ROWS), weights)
    )
    assert plain < 0.6 < 0.97 < raked


def test_recognising_the_episode_is_not_informative():
    generator, episodes = np.random.default_rng(0), np.arange(ROWS) // 16
    codes, truth = generator.random((2, 128, 4))[:, episodes]
    factors = dict(zip("abcd", truth.T, strict=True))
    found = disentanglement(codes, factors, np.ones(ROWS), episodes, 0)
    assert max(found[name] for name in ("informativeness", "disentanglement")) < 0.1


@pytest.mark.parametrize("share", [0.005, 0.03, 0.33])
def test_a_perfect_code_has_a_mig_of_one_however_rare_its_factors(share):
    generator = np.random.default_rng(0)
    flags = generator.random((ROWS, 2)) < share
    assert scores(flags + 0.1 * generator.random((ROWS, 2)), flags)["mig"] > 0.9
