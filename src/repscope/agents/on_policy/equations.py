"""The equations of PPO (Schulman et al., 2017), each a pure function of tensors."""

import torch
from torch import Tensor


def gae(
    *,
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    terminated: Tensor,
    ended: Tensor,
    discount: float,
    gae_lambda: float,
) -> Tensor:
    """GAE: A_t = δ_t + γλ·(1 − ended_t)·A_{t+1}, with δ_t = r_t + γ·(1 − terminated_t)·V′_t − V_t.

    Every tensor is [envs, time]. `next_values` are those of the true next observations, so a
    time limit bootstraps from the episode's last image, and cuts the trace.
    """
    errors = rewards + discount * torch.where(terminated, 0, next_values) - values
    decay = discount * gae_lambda * (~ended).to(errors.dtype)
    advantages, decays = errors.clone(), decay.unbind(1)
    by_time = advantages.unbind(1)
    for time in reversed(range(len(by_time) - 1)):
        by_time[time].add_(decays[time] * by_time[time + 1])
    return advantages


def explained_variance(advantages: Tensor, returns: Tensor) -> Tensor:
    """1 − Var(R − V) / Var(R), with R − V = A. It is 0 where the returns are constant."""
    spread = returns.var(correction=0)
    return torch.where(spread > 0, 1 - advantages.var(correction=0) / spread, 0)


def clipped_policy_loss(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """−mean(min(ρ·Â, clip(ρ, 1 − ε, 1 + ε)·Â)), with ρ = π / π_old. Both tensors are [batch]."""
    ratio = log_ratio.exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def half_squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    """½·mean((x − y)²). Both tensors are [batch]."""
    return 0.5 * (prediction - target).square().mean()
