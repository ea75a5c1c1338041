import json
import random
from dataclasses import asdict
from inspect import signature

import numpy as np
import pytest
import torch
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from repscope import UserError
from repscope.analysis.estimators.mutual_information import TooFewRowsError
from repscope.analysis.probes.probe import pair_information, predictive_information, probe
from tests.analysis.probes import cases
from tests.analysis.probes.cases import GAUSSIAN, TRUTH, noisy


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def linear(x, y, groups=None, discrete_y=False):
    return predictive_information(x, y, groups=groups, discrete_y=discrete_y, seed=0, mlp=False)


@pytest.mark.parametrize(
    ("case", "least"),
    [
        (cases.wide_gaussian, 0.35),
        (cases.relu_latent, 0.35),
        (cases.xor, 0.50),
        (cases.episode_code, -0.03),
        (cases.levels, -0.03),
        (cases.half_cube, 0.35),
        (cases.normal_cdf, 0.35),
        (cases.spiral, 0.30),
        (cases.student, 0.40),
        (cases.sawtooth, 1.10),
    ],
)
def test_known_values(rng, case, least):
    result = probe(**case(rng, 4096))
    assert result.nats >= least
    assert result.low <= TRUTH[case]
    assert result.no_information == (TRUTH[case] == 0)


@pytest.mark.slow
@pytest.mark.parametrize("case", TRUTH)
def test_the_interval_holds_the_probes_own_mean_in_at_least_35_of_40_draws(case):
    width = {"width": 32} if "width" in signature(case).parameters else {}
    results = [probe(**case(np.random.default_rng(seed), 512, **width)) for seed in range(40)]
    mean = np.mean([each.nats for each in results])
    assert sum(each.low <= mean <= each.high for each in results) >= 35
    assert sum(each.low > TRUTH[case] for each in results) <= 3


@pytest.mark.parametrize("dtype", [int, bool, np.float32])
@pytest.mark.parametrize("discrete", [False, True])
def test_one_hot_rows_read_as_their_labels_do(rng, dtype, discrete):
    labels = rng.integers(6, size=600)
    x = rng.normal(size=(600, 4)) + labels[:, None]
    found = probe(x, np.eye(6, dtype=dtype)[labels], discrete_y=discrete)
    assert found == probe(x, labels, discrete_y=True)


def test_labels_stored_as_floats_read_as_labels_do(rng):
    labels = rng.integers(15, size=1500)
    x = 3 * np.eye(15)[labels] + rng.normal(size=(1500, 15))
    expected = linear(x, labels, discrete_y=True).nats
    assert linear(x, labels.astype(float)).nats == pytest.approx(expected, abs=0.05)


def test_masked_rows_are_left_out(rng):
    x, y, masked = *rng.normal(size=(2, 300)), rng.random(300) < 0.3
    hidden = np.ma.array(np.where(masked, np.nan, x), mask=masked)
    assert probe(hidden, y * ~masked) == probe(x[~masked], y[~masked])


def test_copies_of_a_row_are_never_on_both_sides_of_a_fold(rng):
    rows = rng.integers(300, size=900)
    found = probe(rng.normal(size=(300, 4))[rows], rng.normal(size=300)[rows])
    assert (found.groups, found.no_information) == (len(set(rows)), True)


def test_rows_that_follow_on_are_flagged_without_groups(rng):
    x, y = rng.normal(size=(2, 150)).cumsum(axis=1)
    assert probe(x, y).serial_rows
    assert not probe(x, y, groups=np.arange(150) // 10).serial_rows
    assert not probe(x, rng.permutation(y)).serial_rows


def test_only_the_mlp_reads_xor(rng):
    x = rng.normal(size=(600, 2))
    result = probe(x, x.prod(axis=1) > 0, discrete_y=True)
    assert (result.model, result.r2) == ("mlp", None)
    assert result.linear < 0.02 < 0.5 < result.nats
    assert result.accuracy > 0.9
    assert linear(x, x.prod(axis=1) > 0, discrete_y=True).nats == result.linear


def test_labels_are_read_as_well_as_by_logistic_regression(rng):
    x = rng.normal(size=(2000, 6))
    y = (x[:, :4] * 1.5 + [1, 0, 0, -1] + rng.gumbel(size=(2000, 4))).argmax(axis=1)
    q = cross_val_predict(LogisticRegression(), x, y, method="predict_proba")
    shares, result = np.bincount(y) / 2000, linear(x, y, discrete_y=True)
    assert result.nats == pytest.approx(np.log(q[np.arange(2000), y] / shares[y]).mean(), abs=0.02)
    assert result.accuracy == pytest.approx((q.argmax(axis=1) == y).mean(), abs=0.02)
    assert (result.chance, result.ceiling) == pytest.approx((shares.max(), stats.entropy(shares)))


def test_a_gaussian_gives_its_r2_and_an_interval_no_narrower_than_theory(rng):
    result = linear(**cases.wide_gaussian(rng, 4000, 2))
    assert result.r2 == pytest.approx(0.75**2, abs=0.03)
    of_scoring_alone = 2 * 1.96 * 0.75 / 4000**0.5
    assert 0.9 < (result.high - result.low) / of_scoring_alone < 2.2
    assert (result.accuracy, result.chance) == (None, None)


def test_copies_within_groups_do_not_narrow_the_interval(rng):
    groups, ratios = np.arange(4000) // 10, []
    for _ in range(6):  # five folds give only a rough variance of the fit
        case = cases.wide_gaussian(rng, 400, 2)
        once, copied = linear(**case), linear(case["x"][groups], case["y"][groups], groups)
        ratios.append((copied.high - copied.low) / (once.high - once.low))
    assert np.mean(ratios) == pytest.approx(1, abs=0.25)
    assert (copied.rows, copied.groups) == (4000, 400)


def test_a_level_that_is_plain_to_see_reads_its_entropy_and_no_more(rng):
    case = cases.levels(rng, 4000, signal=10)
    result = linear(**case)
    assert result.ceiling == pytest.approx(stats.entropy(np.bincount(case["y"])))
    assert result.saturated
    assert result.nats <= result.high <= result.ceiling


def test_a_label_of_one_episode_neither_earns_nor_costs(rng):
    groups = np.maximum(np.arange(400) - 9, 0)  # one of ten rows, and the rest of one
    y = np.where(groups == 0, 2, groups % 2)
    result = probe(np.eye(3)[y], y, groups=groups, discrete_y=True)
    assert result.nats == pytest.approx(0.975 * np.log(2), abs=0.03)
    assert result.accuracy == pytest.approx(0.975)


def test_luck_on_four_validation_groups_costs_at_most_log_five():
    groups, found = np.arange(600) // 30, []
    for seed in range(8):
        x, y = np.random.default_rng(seed).normal(size=(2, 20, 16))[:, groups]
        found.append(
            [linear(x, y[:, 0], groups), pair_information(x, y, groups=groups, seed=0, mlp=False)]
        )
    for results in zip(*found, strict=True):
        assert min(each.nats for each in results) > -np.log(5)
        assert all(each.no_information for each in results)


def test_only_the_ranks_of_a_continuous_target_matter(rng):
    case = cases.wide_gaussian(rng, 300, 3)
    assert probe(case["x"], np.exp(20 * case["y"])) == probe(**case)


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.9, 0.07, 0.03]])
def test_a_target_of_few_values_is_bounded_by_its_entropy(rng, shares):
    y = rng.choice(len(shares), size=1000, p=shares)
    result = probe(y, y * 2.5)
    assert result.ceiling == pytest.approx(stats.entropy(np.bincount(y)), abs=1e-5)
    assert result.saturated
    assert result.nats <= result.ceiling


def test_a_target_that_x_all_but_determines_reads_its_entropy_in_every_draw():
    """Such a target gets a sharp calibration, which the MLP's last rounds must not undo."""
    counts = [352, 478, 366, 295, 237, 214, 103]
    for draw in range(24):
        rng = np.random.default_rng(draw)
        x = rng.permutation(np.repeat(np.arange(2.0, 9), counts))
        y = x.copy()
        y[:3] *= rng.random(3)
        found = probe(x, y, groups=np.arange(len(x)), seed=draw)
        assert found.nats == pytest.approx(stats.entropy(counts), abs=0.04)


def test_coordinates_add_up_but_a_copy_adds_nothing(rng):
    x = rng.normal(size=(2000, 4))
    y = noisy(rng, x[:, :2])
    both = linear(x, y).nats
    assert both == pytest.approx(2 * GAUSSIAN, abs=0.08)
    assert linear(x, y[:, [0, 0, 1]]).nats == pytest.approx(both, abs=0.02)
    bits = x[:, [0, 1, 0]] > 0
    assert linear(bits, bits, discrete_y=True).nats == pytest.approx(2 * np.log(2), abs=0.01)


def test_outliers_dead_units_and_scale_change_little(rng):
    case = cases.wide_gaussian(rng, 2000, 4)
    expected, x = linear(**case).nats, case["x"].copy()
    assert linear(1e200 * x, case["y"]).nats == pytest.approx(expected, abs=1e-3)
    assert linear(x + 1e8, case["y"]).nats == pytest.approx(expected, abs=1e-3)
    x[:3] = [[1e6], [-1e30], [1e3]]
    x = np.column_stack([x, np.zeros(2000), np.arange(2000) == 7, rng.standard_cauchy(2000)])
    assert probe(x, case["y"]).nats == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("discrete", [False, True])
def test_a_constant_holds_nothing(rng, discrete):
    varied = rng.integers(3, size=100)
    for x, y in [(np.ones((100, 4)), varied), (varied, np.ones(100))]:
        result = probe(x, y, discrete_y=discrete)
        assert (result.nats, result.low, result.high, result.linear) == (0, 0, 0, 0)
        assert (result.no_information, result.saturated) == (True, False)
        assert result.accuracy == result.chance
        json.dumps(asdict(result), allow_nan=False)


@pytest.mark.parametrize("seed", range(6))
def test_the_fewest_rows_and_groups_give_finite_plain_values(seed):
    rng = np.random.default_rng(seed)
    groups = np.array([0] * 16 + [1, 2, 3, 4]) if seed % 2 else np.arange(20) // 4
    x, y = rng.poisson(0.3, size=(20, 30)), rng.integers(3, size=(20, 2))
    results = [probe(x, y, groups=groups, discrete_y=seed < 3, seed=seed)]
    results.append(pair_information(x, y, groups=groups, seed=seed))
    for result in results:
        assert result.low <= result.nats <= result.high
        assert {type(v) for v in asdict(result).values()} <= {float, int, str, bool, type(None)}
        json.dumps(asdict(result), allow_nan=False)


def test_the_seed_alone_decides_the_result_in_any_grad_mode(rng):
    x = rng.normal(size=(200, 2))
    y, before = np.where(x.prod(axis=1) > 0, "same", "other"), x.copy()

    def states():
        return torch.get_rng_state().tolist(), str(np.random.get_state()), random.getstate()  # noqa: NPY002

    start, expected = states(), probe(x, y, discrete_y=True)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert probe(torch.tensor(x), y, discrete_y=True) == expected
    assert probe(x, y, discrete_y=True, seed=1) != expected
    assert states() == start
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"groups": np.zeros(40)}, TooFewRowsError, "at least 5 groups, one for each fold, not 1"),
        ({"groups": np.arange(40) % 4}, TooFewRowsError, "at least 5 groups, .* not 4"),
        ({"x": [], "y": []}, TooFewRowsError, "at least 20 rows, not 0"),
        ({"discrete_y": True}, TooFewRowsError, "each of the 40 labels lies in one group only"),
        ({"x": np.full(40, np.nan)}, UserError, "x holds NaN"),
        ({"y": np.full(40, np.inf)}, UserError, "y holds NaN or infinite"),
        ({"groups": np.arange(39)}, UserError, "groups has 39"),
        ({"x": ["a"] * 40}, UserError, "x holds text"),
        ({"y": ["a"] * 40}, UserError, "mark it as discrete"),
        ({"x": np.zeros((40, 0))}, UserError, "holds no values"),
        ({"x": np.zeros((40, 100, 100))}, UserError, "at most 8,192 numbers a row, not 10,000"),
        ({"seed": -1}, UserError, "seed must be"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=message):
        probe(**{"x": np.arange(40), "y": np.arange(40)} | options)


def test_infonce_nears_that_of_the_true_density_ratio(rng):
    x = rng.normal(size=(2560, 8))
    x_next = np.column_stack([noisy(rng, x[:, :3]), rng.normal(size=(2560, 5))])
    a, b = (each[:, :3].reshape(10, 256, 3) for each in (x, x_next))
    given_x = stats.norm.logpdf(b[:, None], 0.75 * a[:, :, None], np.sqrt(1 - 0.75**2))
    critic = (given_x - stats.norm.logpdf(b[:, None])).sum(axis=3)
    best = special.log_softmax(critic, axis=2).diagonal(axis1=1, axis2=2).mean() + np.log(256)
    result = pair_information(x, x_next, groups=None, seed=0)
    assert result.nats == pytest.approx(best, abs=0.04)
    assert (result.ceiling, result.chance) == pytest.approx((np.log(256), 1 / 256))


def test_infonce_has_fewer_candidates_if_a_fold_has(rng):
    x = rng.normal(size=(500, 8))
    result = pair_information(x, x, groups=None, seed=0, mlp=False)
    assert (result.ceiling, result.accuracy, result.saturated) == (
        pytest.approx(np.log(100)),
        1,
        True,
    )


def test_infonce_reads_no_more_than_the_entropy_of_repeated_codes(rng):
    groups = np.arange(1500) // 50
    x = rng.normal(size=(4, 8))[groups % 4]
    assert 0.8 < pair_information(x, x, groups=groups, seed=0).nats <= np.log(4)


def test_infonce_finds_nothing_in_unrelated_episode_codes_or_a_constant(rng):
    groups = np.arange(800) // 8
    x, other = rng.normal(size=(2, 100, 16))[:, groups]
    assert pair_information(x, other, groups=groups, seed=0).no_information
    dead = pair_information(x, np.zeros(800), groups=groups, seed=0)
    assert (dead.nats, dead.accuracy) == (0, pytest.approx(dead.chance))


def test_the_mlp_critic_reads_a_pair_that_is_not_linear(rng):
    x = rng.normal(size=(1000, 2))
    result = pair_information(x, np.abs(x) + 0.2 * rng.normal(size=x.shape), groups=None, seed=0)
    assert result.model == "mlp"
    assert result.linear < 0.1 < 1.5 < result.nats


def test_groups_named_by_text_give_what_their_numbers_give():
    generator, episodes = np.random.default_rng(0), np.arange(150) // 5
    y = (x := generator.random(150)) + generator.random(150)
    named = np.char.add("e", episodes.astype(str))
    assert probe(x, y, groups=named) == probe(x, y, groups=episodes)


@pytest.mark.parametrize("rows", [150, 250])  # without the MLP, and with it
@pytest.mark.parametrize("kind", ["labels", "vector", "pair"])
def test_a_latent_wider_than_its_rows_reads_as_it_does_from_the_full_system(
    rng, monkeypatch, kind, rows
):
    cause = rng.normal(size=(rows, 2))
    x, other = cause @ rng.normal(size=(2, 2, 500)) + rng.normal(size=(2, rows, 500))

    def read():
        if kind == "pair":
            return pair_information(x, other, groups=None, seed=0)
        return probe(x, cause[:, 0] > 0, discrete_y=True) if kind == "labels" else probe(x, cause)

    found = read()
    for module in ("probe", "contrastive"):
        monkeypatch.setattr(f"repscope.analysis.probes.{module}.in_span", lambda x, rows: x)
    full = read()
    assert full.linear > 0.3
    # Rounding alone moves the full system's canonical variates by 0.003 nats, and an MLP by more.
    assert found.linear == pytest.approx(full.linear, abs=0.01 if kind == "pair" else 1e-4)
    assert full.low < found.nats < full.high
