from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from repscope import UserError, mutual_information
from repscope.analysis.estimators import ksg
from repscope.analysis.estimators.mutual_information import information
from repscope.analysis.estimators.shuffles import shuffled_rows
from repscope.analysis.estimators.variables import Labels, Points
from tests.analysis.estimators.literal import literal_with_groups
from tests.analysis.estimators.test_mutual_information import KINDS, draw, gaussians

CPU = torch.device("cpu")


def episodes(lengths):
    """Each row's episode, and its time in that."""
    return np.repeat(np.arange(len(lengths)), lengths), np.concatenate([*map(np.arange, lengths)])


def in_any_order(rng, x, y, groups, times):
    """The estimate on 500 rows drawn at random, with groups for the shuffles alone."""
    rows = rng.permutation(len(x))[:500]
    options = {"groups": groups[rows], "order": times[rows], "exclude_groups": False}
    return information(
        Points(x[rows], CPU), Points(y[rows], CPU), k=3, shuffles=12, seed=0, **options
    )


@settings(max_examples=40)
@given(KINDS, KINDS, st.none() | KINDS, st.integers(1, 5), st.integers(4, 30), st.integers(0, 999))
def test_it_equals_the_literal_estimator(kind_x, kind_y, kind_w, k, count, seed):
    rng = np.random.default_rng(seed)
    cause, groups, kinds = (
        rng.integers(4, size=70),
        7 * rng.integers(count, size=70),
        (kind_x, kind_y, kind_w),
    )
    x, y, w = (kind and draw(rng, kind, 70, cause) for kind in kinds)
    discrete = [kind == "labels" for kind in kinds]
    flags = dict(zip(["discrete_x", "discrete_y", "discrete_given"], discrete, strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ksg._BLOCK_ENTRIES, "cpu", 1)
        patch.setattr(ksg, "_GROUP_ROWS", 16)
        result = mutual_information(x, y, given=w, groups=groups, k=k, shuffles=1, **flags)
    expected = literal_with_groups(x, y, w, groups, k=k, discrete=discrete)
    assert (result.nats, result.ceiling, result.dropped) == pytest.approx(expected)


def test_groups_of_one_row_change_nothing():
    case = gaussians(np.random.default_rng(0), 300)
    plain = mutual_information(**case, shuffles=3)
    assert mutual_information(**case, groups=np.arange(300), shuffles=3) == plain


def test_a_code_for_each_episode_holds_nothing_of_its_return():
    rng = np.random.default_rng(0)
    groups = np.arange(1000) // 5
    x, y = rng.normal(size=(200, 16))[groups], rng.normal(size=200)[groups]
    assert mutual_information(x, y, groups=np.arange(len(x)), shuffles=0).nats > 3
    result = mutual_information(x, y, groups=groups, shuffles=10)
    assert abs(result.nats) < 0.15
    assert result.no_information


def test_groups_for_the_shuffles_alone_change_only_the_null():
    rng = np.random.default_rng(0)
    groups, _ = episodes(rng.integers(2, 12, size=60))
    x = Points(rng.normal(size=(60, 4))[groups] + 0.01 * rng.normal(size=(len(groups), 4)), CPU)
    y = Points(rng.normal(size=60)[groups], CPU)
    plain = information(x, y, k=3, shuffles=10, seed=0)
    grouped = information(x, y, k=3, shuffles=10, seed=0, groups=groups, exclude_groups=False)
    null = {"shuffled": plain.shuffled, "shuffled_deviation": plain.shuffled_deviation}
    assert grouped.no_information
    assert replace(grouped, **null, no_information=False, serial_rows=True) == plain


def test_a_discounted_return_of_its_own_for_each_episode_is_no_information():
    rng = np.random.default_rng(0)
    lengths = rng.integers(2, 30, size=50)
    groups, times = episodes(lengths)
    x = rng.normal(size=(50, 16))[groups] + 0.02 * rng.normal(size=(len(groups), 16))
    y = rng.normal(size=50)[groups] * 0.98 ** (lengths[groups] - times)
    result = in_any_order(rng, x, y, groups, times)
    assert result.nats > 1
    assert result.no_information


@pytest.mark.parametrize("shared", [False, True])
def test_long_random_walks_hold_information_only_if_they_share_a_part(shared):
    rng = np.random.default_rng(0)
    lengths = rng.integers(20, 60, size=25)
    steps = [rng.normal(size=3) + 0.15 * rng.normal(size=(n, 3)).cumsum(axis=0) for n in lengths]
    walks = np.concatenate(steps)
    y = walks[:, 2] + 2 * shared * walks[:, 0]
    assert in_any_order(rng, walks[:, :2], y, *episodes(lengths)).no_information is not shared


def test_knowing_the_time_is_information_though_every_episode_has_the_same_values():
    rng = np.random.default_rng(0)
    groups, times = episodes([40] * 20)
    x = times + 10 * rng.normal(size=800)
    assert not in_any_order(rng, x, 0.97 ** (40 - times), groups, times).no_information


@pytest.mark.parametrize("constant", [False, True])
def test_a_shuffle_gives_each_group_the_rows_of_one_group_with_its_label(constant):
    rng = np.random.default_rng(0)
    groups, times = episodes(rng.integers(1, 20, size=60))
    rows = rng.permutation(len(groups))
    groups, times = groups[rows], times[rows]
    y, w = Points(groups if constant else rows, CPU), Labels(groups % 3, CPU)
    for moved in islice(shuffled_rows(y, w, torch.from_numpy(groups), times, rng), 5):
        assert len(set(zip(groups, groups[moved], strict=True))) == 60
        assert len(set(groups[moved])) == 60
        assert (groups[moved] % 3 == groups % 3).all()
        assert (groups[moved] != groups).mean() > 0.5
        in_time = np.lexsort((times, groups))
        steps = np.diff(times[moved][in_time])[np.diff(groups[in_time]) == 0]
        assert np.abs(steps).max() <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.zeros(20)}, "all rows lie in one group"),
        ({"groups": np.arange(19)}, "groups has 19"),
        ({"groups": np.full(20, np.nan)}, "groups holds NaN"),
        ({"groups": np.arange(20) // 5, "discrete_y": True}, "a label that no other group has"),
    ],
)
def test_bad_groups_are_named(options, message):
    with pytest.raises(UserError, match=message):
        mutual_information(np.arange(20), np.arange(20) // 5, **options)


@pytest.mark.cuda
def test_a_gpu_gives_the_cpus_estimate():
    x, y, w = np.random.default_rng(0).normal(size=(3, 300, 2))
    options = {"given": w, "groups": np.arange(300) // 6, "shuffles": 2}
    on_cpu = mutual_information(x, y, **options)
    on_gpu = mutual_information(torch.tensor(x).cuda(), y, **options)
    assert (on_gpu.nats, on_gpu.shuffled) == pytest.approx((on_cpu.nats, on_cpu.shuffled))


@given(st.data(), st.integers(1, 5), st.booleans(), st.integers(0, 1000))
def test_the_cpus_scan_gives_the_counts_of_the_gpus_form(data, k, grouped, seed):
    generator, device, count = np.random.default_rng(seed), torch.device("cpu"), 150

    def draw():
        width = data.draw(st.sampled_from([0, 1, 3]))
        values = generator.integers(data.draw(st.sampled_from([3, 1000])), size=(count, width or 1))
        made = Points(values, device) if width else Labels(values % 3, device)
        return made.take(torch.tensor(generator.integers(count, size=count))) if seed % 2 else made

    x, y, w = draw(), draw(), draw() if data.draw(st.booleans()) else None
    groups = torch.tensor(generator.integers(30, size=count)) if grouped else None
    ranks = torch.tensor(generator.integers(k + 1, size=count))
    found, expected = (
        f(x, y, w, ranks, groups, slice(20, 140)) for f in (ksg._scanned, ksg._counts)
    )
    compared = slice(None) if grouped else [0, 1, 2, 3, 8]
    assert torch.equal(found[compared], expected[compared])
