import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

import repscope
from repscope import UserError, mutual_information
from repscope.analysis.estimators import ksg, variables
from tests.analysis.estimators.literal import literal

N = 2000


def nats(x, y, **options):
    return mutual_information(x, y, shuffles=0, **options).nats


def gaussians(rng, n=N):
    x = rng.normal(size=n)
    return {"x": x, "y": 0.75 * x + np.sqrt(1 - 0.75**2) * rng.normal(size=n)}


def overlapping_uniforms(rng):
    label = rng.integers(5, size=N)
    return {"x": label + 2 * rng.random(N), "y": label, "discrete_y": True}


def dead_encoder(rng):
    return {"x": np.full((N, 16), 0.3), "y": rng.normal(size=N)}


def repeated_codes(rng):
    label = rng.integers(5, size=N)
    return {"x": rng.normal(size=(5, 256))[label], "y": label, "discrete_y": True}


def wide_independent(rng):
    return {"x": rng.normal(size=(N, 256)), "y": rng.normal(size=(N, 256))}


def relu_latent(rng):
    s = rng.normal(size=(N, 8))
    v = 0.9 * s[:, 0] + np.sqrt(1 - 0.9**2) * rng.normal(size=N)
    return {"x": np.maximum(s @ rng.normal(size=(8, 256)), 0), "y": v}


def conditional_gaussians(rng):
    x, y, w = rng.multivariate_normal([0, 0, 0], [[4, 3, 1], [3, 4, 1], [1, 1, 2]], N).T
    return {"x": x, "y": y, "given": w}


def bits_given_xor(rng):
    x, y = rng.integers(2, size=(2, N))
    flags = dict.fromkeys(["discrete_x", "discrete_y", "discrete_given"], True)
    return {"x": x, "y": y, "given": x ^ y, **flags}


@pytest.mark.parametrize(
    ("case", "expected", "tolerance"),
    [
        (gaussians, 0.41, 0.03),
        (overlapping_uniforms, 1.05, 0.03),
        (dead_encoder, 0, 0),
        (repeated_codes, 1.61, 0.03),
        (wide_independent, 0.02, 0.06),
        (relu_latent, 0.59, 0.06),
        (conditional_gaussians, 0.36, 0.03),
        (bits_given_xor, 0.69, 0.03),
    ],
)
def test_known_values(case, expected, tolerance):
    mean = np.mean([nats(**case(np.random.default_rng(seed))) for seed in range(10)])
    assert abs(mean - expected) <= tolerance


@pytest.mark.parametrize("k", [1, 3, 7])
def test_it_equals_scikit_learn_in_one_dimension(k):
    case = gaussians(np.random.default_rng(k))
    expected = mutual_info_regression(case["x"][:, None], case["y"], n_neighbors=k, random_state=0)
    assert nats(**case, k=k) == pytest.approx(expected[0], abs=1e-6)

    case = overlapping_uniforms(np.random.default_rng(k))
    case["y"][:2] = 5, 6  # labels of one env, which both drop
    expected = mutual_info_classif(case["x"][:, None], case["y"], n_neighbors=k, random_state=0)
    assert nats(**case, k=k) == pytest.approx(expected[0], abs=1e-6)


def draw(rng, kind, n, cause):
    if kind == "labels":
        return (cause + rng.integers(2, size=n)) * rng.choice([1, 5], n, p=[0.95, 0.05])
    if kind == "lattice":
        return cause[:, None] + rng.integers(3, size=(n, 2))
    if kind == "repeats":
        return rng.normal(size=(12, 40))[cause * 3 + rng.integers(3, size=n)]
    if kind == "clusters":
        return rng.normal(size=(4, 30))[cause] + 1e-6 * rng.normal(size=(n, 30))
    return cause[:, None] + rng.normal(size=(n, 3))


KINDS = st.sampled_from(["labels", "lattice", "repeats", "clusters", "smooth"])


@settings(max_examples=120)
@given(KINDS, KINDS, st.none() | KINDS, st.integers(1, 5), st.booleans(), st.integers(0, 999))
def test_it_equals_the_literal_estimator(kind_x, kind_y, kind_w, k, tabulate, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(50, 110))
    cause, kinds = rng.integers(4, size=n), (kind_x, kind_y, kind_w)
    x, y, w = (kind and draw(rng, kind, n, cause) for kind in kinds)
    discrete = [kind == "labels" for kind in kinds]
    flags = dict(zip(["discrete_x", "discrete_y", "discrete_given"], discrete, strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ksg._BLOCK_ENTRIES, "cpu", 1)
        patch.setattr(ksg, "_GROUP_ROWS", 16)
        if not tabulate:
            patch.setattr(variables, "TABLE_ENTRIES", 0)
        result = mutual_information(x, y, given=w, k=k, shuffles=0, **flags)
    expected = literal(x, y, w, k=k, discrete=discrete)
    assert (result.nats, result.ceiling, result.dropped, result.repeats) == pytest.approx(expected)
    assert result.rows == n - result.dropped


def test_many_small_labels_equal_the_literal_estimator():
    rng = np.random.default_rng(0)
    w = rng.integers(200, size=900)
    x = rng.normal(size=(900, 4)) + w[:, None]
    y = x[:, 0] + rng.normal(size=900)
    expected, *_ = literal(x, y, w, discrete=(False, False, True))
    assert nats(x, y, given=w, discrete_given=True) == pytest.approx(expected)


@given(KINDS.filter(lambda kind: kind != "clusters"), st.integers(0, 999))
def test_invariances(kind, seed):
    rng = np.random.default_rng(seed)
    cause = rng.integers(4, size=200)
    x = np.round(1024 * draw(rng, kind, 200, cause)).reshape(200, -1)
    y = draw(rng, "smooth", 200, cause)
    expected = pytest.approx(nats(x, y), abs=1e-12)
    assert nats(y, x) == expected
    assert nats(x * 1e-3, y) == expected
    assert nats(x * 1e200, y) == expected
    assert nats(x + 1e8, y) == expected
    assert nats(np.column_stack([x, np.full((200, 5), 0.1)]), y) == expected
    assert nats(x.astype(np.int64), y) == expected
    assert (
        nats(torch.tensor(x, dtype=torch.float64, requires_grad=True), torch.tensor(y)) == expected
    )
    assert nats(x[::-1], y[::-1]) == expected


def test_a_function_of_the_given_label_holds_nothing_more():
    rng = np.random.default_rng(0)
    w = rng.integers(7, size=300)
    x = rng.normal(size=(7, 5))[w]
    assert nats(x, rng.normal(size=300), given=w, discrete_given=True) == 0


def test_inputs_are_left_unchanged():
    x, y = np.random.default_rng(0).normal(size=(2, 50, 3))
    before = x.copy()
    nats(x, y)
    np.testing.assert_array_equal(x, before)


def test_flags():
    rng = np.random.default_rng(0)
    case, label = gaussians(rng, 400), rng.integers(4, size=400)
    related = mutual_information(**case)
    assert (related.no_information, related.saturated, related.mostly_repeats) == (False,) * 3
    assert abs(related.shuffled) < 0.03
    assert mutual_information(case["x"], rng.normal(size=400)).no_information
    assert mutual_information(case["x"], case["x"]).saturated
    assert mutual_information(label * 1.5, label, discrete_y=True).mostly_repeats
    dead = mutual_information(np.zeros(400), case["y"])
    assert (dead.nats, dead.no_information, dead.saturated) == (0, True, False)
    once = mutual_information(**case, shuffles=1)
    assert (once.no_information, once.shuffled_deviation) == (None, None)
    assert mutual_information(**case, given=rng.normal(size=400), shuffles=0).ceiling is None


def test_shuffles_are_seeded_and_stay_within_a_discrete_label():
    rng = np.random.default_rng(0)
    case, w = gaussians(rng, 300), rng.integers(3, size=300)
    first, again, other = (mutual_information(**case, shuffles=3, seed=s) for s in (1, 1, 2))
    assert first == again
    assert first.shuffled != other.shuffled
    options = {"given": w, "discrete_given": True, "discrete_y": True}
    assert mutual_information(case["x"], w, **options).shuffled_deviation == 0


def test_labels_may_be_text_or_several_columns():
    rng = np.random.default_rng(0)
    label = rng.integers(4, size=200)
    x = label + rng.normal(size=200)
    expected = nats(x, label, discrete_y=True)
    assert nats(x, np.array(["a", "b", "c", "d"])[label], discrete_y=True) == expected
    assert nats(x, np.column_stack([label // 2, label % 2]), discrete_y=True) == expected


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([1, 2, np.nan, 4, 5], range(5), {}, "x holds NaN or infinite values in 1 of its 5 rows"),
        (range(5), [1, 2, 3, 4, np.inf], {"discrete_y": True}, "y holds NaN or infinite"),
        (range(5), range(6), {}, "x has 5, y has 6"),
        (range(3), range(3), {}, "more than 3 usable rows, not 3"),
        ([], [], {}, "usable rows, not 0"),
        (range(9), range(9), {"discrete_y": True}, "9 more are each the only one"),
        (list("abcde"), range(5), {}, "mark it as discrete"),
        (1.0, range(5), {}, "no axis"),
        ([[1], [1, 2]], range(2), {}, "not an array"),
        (np.ones(5) * 1j, range(5), {}, "real numbers"),
        (range(5), range(5), {"k": 0}, "k must be"),
        (range(5), range(5), {"shuffles": -1}, "shuffles must be"),
        (range(5), range(5), {"discrete_given": True}, "no given= array"),
    ],
)
def test_bad_input_is_named(x, y, options, message):
    with pytest.raises(UserError, match=message):
        mutual_information(x, y, **options)


@pytest.mark.cuda
@pytest.mark.parametrize("case", [relu_latent, repeated_codes, conditional_gaussians])
def test_a_gpu_gives_the_cpus_estimate(case):
    inputs = case(np.random.default_rng(0))
    on_cpu = mutual_information(**inputs, shuffles=2)
    on_gpu = mutual_information(**inputs | {"x": torch.tensor(inputs["x"]).cuda()}, shuffles=2)
    assert (on_gpu.nats, on_gpu.shuffled) == pytest.approx((on_cpu.nats, on_cpu.shuffled))


@pytest.mark.parametrize("given", [None, np.arange(200) % 4])
def test_wide_variables_give_the_same_in_slices(monkeypatch, given):
    generator = np.random.default_rng(0)
    x = generator.integers(3, size=(60, 20))[generator.integers(60, size=200)].astype(np.uint8)
    x[:, 3:9], x[:, 12] = 7, np.arange(200) % 4
    arguments = {"given": given, "discrete_given": given is not None, "shuffles": 2}
    y = x[:, 0] + generator.normal(size=200)
    whole = mutual_information(x, y, **arguments)
    monkeypatch.setattr(variables, "_WIDEST", 3)
    assert mutual_information(x, y, **arguments) == whole


def test_too_many_rows_are_refused():
    with pytest.raises(UserError, match="at most 100,000 rows, not 100,001"):
        mutual_information(*np.zeros((2, 100_001)))


@pytest.mark.parametrize("width", [1, 3])
def test_without_a_table_of_distances_the_estimate_and_its_null_are_the_same(monkeypatch, width):
    x, noise = np.random.default_rng(0).normal(size=(2, 1500, 3))
    y = (x + 3 * noise)[:, :width]
    tabulated = repscope.mutual_information(x, y, shuffles=40)
    monkeypatch.setattr("repscope.analysis.estimators.variables.TABLE_ENTRIES", 0)
    monkeypatch.setitem(ksg._BLOCK_ENTRIES, "cpu", 0)
    in_blocks = repscope.mutual_information(x, y, shuffles=40)
    assert (in_blocks.nats, in_blocks.ceiling) == pytest.approx((tabulated.nats, tabulated.ceiling))
    assert in_blocks.shuffled == pytest.approx(tabulated.shuffled, abs=0.01)
    assert in_blocks.shuffled_deviation == pytest.approx(tabulated.shuffled_deviation, rel=0.4)
