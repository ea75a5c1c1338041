"""The equations of SAC (Haarnoja et al., 2018). `q` holds both heads, on its first axis."""

from torch import Tensor


def soft_target(
    rewards: Tensor,
    terminated: Tensor,
    next_q: Tensor,
    next_log_probability: Tensor,
    temperature: Tensor,
    discount: float,
) -> Tensor:
    """y = r + γ·(1 − terminated)·(min Q̄(o′, a′) − T·log π(a′ | o′)). A time limit bootstraps."""
    soft_value = next_q.amin(dim=0) - temperature * next_log_probability
    return rewards + discount * soft_value.masked_fill(terminated, 0)


def critic_loss(q: Tensor, target: Tensor) -> Tensor:
    """l = MSE(Q1, y) + MSE(Q2, y)."""
    return (q - target).square().mean(dim=1).sum()


def actor_loss(q: Tensor, log_probability: Tensor, temperature: Tensor) -> Tensor:
    """mean(sg(T)·log π − min Q)."""
    return (temperature.detach() * log_probability - q.amin(dim=0)).mean()


def temperature_loss(log_probability: Tensor, temperature: Tensor, action_size: int) -> Tensor:
    """mean(T·sg(−log π + A)), which holds the entropy near −A."""
    return (temperature * (action_size - log_probability.detach())).mean()
