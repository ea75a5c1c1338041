"""The `agent.*`, `actor.*` and `critic.*` keys of on-policy agents. Defaults are Procgen's."""

from typing import Literal

from repscope.errors import UserError
from repscope.settings import Count, Fraction, NonNegative, Positive, Settings


class NetworkSettings(Settings):
    """How one network is optimised. A shared agent has one network, and uses the actor's keys."""

    learning_rate: Positive = 5e-4
    """Adam's constant rate."""
    epochs: Count = 3
    """Passes over each rollout."""
    adam_epsilon: Positive = 1e-5
    """Adam's ε."""
    max_gradient_norm: Positive = 0.5
    """The network's gradient is scaled down to this norm."""


class OnPolicySettings(Settings):
    """The algorithm and its architecture."""

    algorithm: Literal["ppo"] = "ppo"
    """The learning algorithm."""
    shared_encoder: bool = True
    """One encoder for actor and critic, or one each."""
    encoder: Literal["impala", "small"] = "impala"
    """impala, or small for pictures of a few hundred pixels."""
    rollout_length: Count = 256
    """Steps of each member between updates."""
    minibatches: Count = 8
    """Minibatches an epoch."""
    discount: Fraction = 0.999
    """γ, for advantages, reward scaling and the value metric."""
    gae_lambda: Fraction = 0.95
    """λ of the advantage estimate."""
    clip_range: Positive = 0.2
    """How far the probability ratio may move from 1."""
    entropy_weight: NonNegative = 0.01
    """Weight of the entropy bonus."""
    value_weight: NonNegative = 0.5
    """Weight of the value loss, ½·mean((V − R)²)."""
    scale_rewards: bool = True
    """Divide rewards by the running deviation of the discounted return."""
    reward_clip: Positive = 10.0
    """Scaled rewards are held within ± this."""

    def unused_keys(self) -> dict[str, str]:
        """The keys that mean nothing to this agent, each with the reason."""
        unused = {}
        if self.shared_encoder:
            for name in NetworkSettings.model_fields:
                unused[f"critic.{name}"] = (
                    f"a shared agent has one optimiser. Set actor.{name}, "
                    "or agent.shared_encoder=false"
                )
        if not self.scale_rewards:
            unused["agent.reward_clip"] = "agent.scale_rewards is false"
        return unused

    def check_sizes(self, num_envs: int) -> None:
        """Refuse a rollout that cannot be cut into equal minibatches."""
        rows = num_envs * self.rollout_length
        if rows % self.minibatches:
            raise UserError(
                f"env.num_envs × agent.rollout_length = {rows} does not divide into "
                f"{self.minibatches} minibatches. Change one of them, or agent.minibatches."
            )
        if not self.shared_encoder and num_envs % self.minibatches:
            raise UserError(
                f"env.num_envs = {num_envs} does not divide into {self.minibatches} minibatches, "
                "and a decoupled critic's are made of whole members' rollouts. "
                "Change it, or agent.minibatches."
            )
