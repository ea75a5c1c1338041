import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from repscope import Transitions, UserError, collect
from repscope.analysis.data.rows import draw_rows
from tests.counting import TIME, Counting, read


def by_time(images):
    return images[:, TIME, 0, 0].long() % 3


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(10, 30))
def test_rows_pair_an_env_with_its_own_next_step_in_a_finished_episode(lengths, steps):
    transitions = collect(Counting(lengths), by_time, steps=steps * len(lengths))
    rows = draw_rows(transitions, 10_000, 0.5, seed=0)
    env_id, episode, time = read(rows.observations)

    np.testing.assert_array_equal(read(rows.next_observations), [env_id, episode, time + 1])
    assert sorted(zip(env_id, episode, time, strict=True)) == [
        (m, e, t)
        for m, length in enumerate(lengths)
        for e in range(steps // length)
        for t in range(0, length - 1, 2)
    ]
    np.testing.assert_array_equal(rows.actions, time % 3)
    np.testing.assert_array_equal(rows.levels, 100 * env_id + episode)
    assert rows.episodes == len(set(rows.levels))
    assert rows.largest_return == sum(range(max(lengths) + 1))
    for m, t, value in zip(env_id, time, rows.values, strict=True):
        assert value == pytest.approx(sum(0.5 ** (u - t) * (u + 1) for u in range(t, lengths[m])))


def test_rows_are_drawn_without_replacement_from_a_seed():
    transitions = collect(Counting([7, 9]), by_time, steps=200)
    first, again, other = (read(draw_rows(transitions, 30, 1, s).observations) for s in (0, 0, 1))
    assert len(np.unique(first, axis=1).T) == 30
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_more_is_collected_until_there_are_enough_rows():
    transitions = collect(Counting([40, 50]), by_time, steps=10, min_rows=60)
    assert len(transitions) == 2 * 80
    assert len(draw_rows(transitions, 1000, 1, 0)) == 65


def test_a_policy_gets_floats_without_gradient_in_evaluation_mode():
    class Policy(torch.nn.Module):
        def forward(self, images):
            assert (images.dtype, images.shape) == (torch.float32, (2, 3, 2, 2))
            assert not self.training
            assert not torch.is_grad_enabled()
            return np.array([2, 1]), "a state, as Stable-Baselines3 gives"

    policy = Policy()
    assert collect(Counting([3, 3]), policy, steps=4).actions.tolist() == [[2, 1], [2, 1]]
    assert policy.training


def test_a_policy_that_gives_logits_is_told_so():
    with pytest.raises(UserError, match=r"one an env, not shape \(2, 3\)"):
        collect(Counting([3, 3]), lambda images: torch.zeros(2, 3), steps=4)


def arrays(**changes):
    fields = {"actions": np.zeros(6, int), "rewards": np.ones(6), "ended": np.arange(6) % 3 == 2}
    return {"observations": np.arange(6).reshape(6, 1, 1, 1)} | fields | changes


def test_one_environments_arrays_need_no_env_axis():
    rows = draw_rows(Transitions(**arrays()), 10, 1, 0)
    assert sorted(rows.next_observations.ravel()) == [1, 4]
    assert rows.values.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": [1, 1, np.nan, 1, 1, 1]}, "rewards holds NaN"),
        ({"actions": np.zeros(5)}, r"actions has shape \(5,\)"),
        ({"ended": np.zeros((6, 2))}, "ended has shape"),
        ({"observations": np.zeros((5, 4))}, "observations has shape"),
    ],
)
def test_bad_arrays_are_named(changes, message):
    with pytest.raises(UserError, match=message):
        Transitions(**arrays(**changes))
