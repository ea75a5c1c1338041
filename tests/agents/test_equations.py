import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from repscope import DivergedError
from repscope.agents.on_policy.equations import (
    clipped_policy_loss,
    gae,
)
from repscope.agents.on_policy.reward_scaling import RewardScaler
from repscope.agents.terms import TermRecord, standardise


@pytest.mark.parametrize(("terminated", "expected"), [(False, [-0.5, 1, 2]), (True, [-2, -2, 2])])
def test_advantages_worked_by_hand(terminated, expected):
    advantages = gae(
        rewards=torch.zeros(1, 3),
        values=torch.tensor([[2.0, 2, 2]]),
        next_values=torch.tensor([[2.0, 6, 8]]),
        terminated=torch.tensor([[False, terminated, False]]),
        ended=torch.tensor([[False, True, False]]),
        discount=0.5,
        gae_lambda=1,
    )
    assert advantages.tolist() == [expected]


@given(st.floats(0, 1), st.integers(1, 12))
def test_advantages_reduce_to_td_errors_and_to_returns(discount, length):
    rewards, values = torch.randn(
        2, length + 1, generator=torch.Generator().manual_seed(0)
    ).double()
    ended = torch.arange(length)[None] == length - 1
    rewards, values, next_values = rewards[None, :-1], values[None, :-1], values[None, 1:]
    td, monte_carlo = (
        gae(
            rewards=rewards,
            values=values,
            next_values=next_values,
            terminated=ended,
            ended=ended,
            discount=discount,
            gae_lambda=gae_lambda,
        )
        for gae_lambda in (0, 1)
    )
    torch.testing.assert_close(td, rewards + discount * next_values * ~ended - values)
    total = sum(discount**time * reward for time, reward in enumerate(rewards[0]))
    torch.testing.assert_close(monte_carlo[0, 0] + values[0, 0], total)


def test_the_surrogate_stops_pushing_past_the_clip():
    log_ratio = torch.tensor([1.5, 1.5, 0.5, 0.5]).log().requires_grad_()
    loss = clipped_policy_loss(log_ratio, torch.tensor([1.0, -1, 1, -1]), 0.2)
    assert loss.item() == pytest.approx(-(1.2 - 1.5 + 0.5 - 0.8) / 4)
    assert torch.autograd.grad(loss, log_ratio)[0].tolist() == pytest.approx([0, 0.375, -0.125, 0])


def test_constant_advantages_standardise_to_zero():
    assert standardise(torch.full((4,), 2.0)).tolist() == [0, 0, 0, 0]


def test_a_rare_large_reward_is_clipped():
    scaler, going = RewardScaler(2, 0.9, 10), np.zeros((1, 2), bool)
    for _ in range(500):
        scaler(np.zeros((1, 2), np.float32), going)
    assert scaler(np.array([[5, -5]], np.float32), going).tolist() == [[10, -10]]


def test_the_first_term_to_diverge_is_named():
    record = TermRecord()
    record.add({"a": torch.tensor(1.0), "b": torch.tensor(torch.inf)})
    record.add({"a": torch.tensor(torch.nan), "b": torch.tensor(torch.nan)})
    with pytest.raises(DivergedError, match="the term b became inf"):
        record.means()
