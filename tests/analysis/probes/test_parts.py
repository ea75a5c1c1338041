import numpy as np
import pytest
import torch
from scipy import special, stats
from sklearn.covariance import empirical_covariance
from sklearn.linear_model import Ridge

from repscope.analysis.probes.features import standardise
from repscope.analysis.probes.folds import make_folds, margin
from repscope.analysis.probes.linear import Moments, discriminant, ridge
from repscope.analysis.probes.scoring import Calibration, Choices
from tests.analysis.probes.cases import levels


def test_folds_share_no_group_test_each_row_once_and_keep_every_label_in_training():
    rng = np.random.default_rng(0)
    case = levels(rng, 1000)
    groups, labels = case["groups"], case["y"]
    folds = make_folds(groups, rng, labels)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(1000))
    for fold in folds:
        assert sorted(np.concatenate(fold)) == list(range(1000))
        assert sum(len(set(groups[rows])) for rows in fold) == len(set(groups))
        assert set(labels[fold.fit]) == set(labels)


def test_the_margin_is_students_over_groups_with_nadeau_and_bengios_term_for_the_fit():
    rng = np.random.default_rng(0)
    means, groups = rng.normal(size=10), np.arange(50) // 5
    folds = make_folds(groups, rng)
    by_fold = [means[groups[fold.test]].mean() for fold in folds]
    variance = stats.sem(means) ** 2 + np.var(by_fold, ddof=1) * 10 / 40  # test over training rows
    expected = stats.t.ppf(0.975, 9) * variance**0.5
    assert margin(means[groups], groups, folds) == pytest.approx(expected)


def test_held_out_rows_have_no_say_in_standardising():
    x, train = np.random.default_rng(0).uniform(size=(100, 3)), np.arange(80)
    x[80:] *= 1e9
    features = standardise(x, train).numpy()
    np.testing.assert_allclose(features[:80], stats.zscore(x[:80]), atol=1e-5)
    np.testing.assert_array_equal(features[80:].max(axis=0), features[:80].max(axis=0))


def test_the_closed_forms_equal_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    y, scores = np.arange(90) % 3, np.array([-1.0, 0.2, 3.0])
    x = rng.normal(size=(90, 4)) + y[:, None]
    features, answers = torch.tensor(x).float(), torch.tensor(y)
    halves = [Moments.of(features[rows], answers[rows], 3) for rows in (slice(40), slice(40, 90))]
    moments, penalty = halves[0].plus(halves[1]), torch.full((4,), 0.5).double()

    expected = Ridge(alpha=0.5 * 90).fit(x, scores[y]).coef_
    np.testing.assert_allclose(ridge(moments, penalty, torch.tensor(scores)), expected, atol=1e-5)

    means = np.array([x[y == label].mean(axis=0) for label in range(3)])
    covariance = empirical_covariance(x - means[y]) + 0.5 * np.eye(4)
    densities = np.array([stats.multivariate_normal(mean, covariance).logpdf(x) for mean in means])
    found = discriminant(moments, penalty)(features).softmax(dim=1)
    np.testing.assert_allclose(found, special.softmax(densities.T, axis=1), atol=1e-5)


def test_an_unseen_label_keeps_its_prior_and_the_others_share_the_rest():
    prior, known = torch.tensor([0.4, 0.4, 0.2]), torch.tensor([True, True, False])
    logits = torch.tensor([[np.log(3), 0, 50]]).float()
    ratios = Choices(torch.tensor([0]), prior, known).ratios(logits, Calibration(floor=0.1))
    assert (ratios[0] * prior).tolist() == pytest.approx([0.58, 0.22, 0.2])
