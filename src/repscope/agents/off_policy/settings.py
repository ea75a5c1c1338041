"""The `agent.*` keys of off-policy agents. Defaults are those of Dunion et al. (2023)."""

import math
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from repscope.agents.settings import AgentSettings, Memory, Networks, NetworkSettings
from repscope.components.dotted import Keys
from repscope.components.registry import Rule
from repscope.components.settings import Count, Few, Fraction, NonNegative, Positive, Whole, Width
from repscope.envs.contract import Spaces
from repscope.errors import UserError
from repscope.objectives.interface import Role

_SMOKE = {
    "steps": 48,
    "shift.step": 44,
    "evaluation.interval": 22,
    "measurement.interval": 24,
    "evaluation.episodes": 1,
    "env.num_envs": 4,
    "agent.random_steps": 40,
    "agent.batch_size": 4,
    "agent.buffer_size": 1000,
    "agent.channels": 8,
    "agent.hidden_size": 64,
}


class OffPolicySettings(AgentSettings):
    """The algorithm and its architecture."""

    family = "off-policy"
    built_in_encoders = ("convolutions", "mlp")
    long_updates = False
    scale_caps = (Rule(_SMOKE, {"scale": "smoke"}),)

    algorithm: Literal["sac", "drq", "svea"] = "svea"
    """The algorithm: sac, drq or svea. For an on-policy agent, name ppo, ppg or dcpg."""
    shared_encoder: bool = True
    """If true, the actor reads the critic's convolutions and does not train them. If false, it has
    an encoder of its own."""
    shared_features: bool = False
    """The actor also reads the critic's dense layer, so the two have one latent."""
    per_frame: bool = False
    """Encode each frame of the stack by itself. The latent is then that of the newest frame."""
    encoder: str = "convolutions"
    """The kind of encoder: convolutions or mlp. It may also be your own module, as FILE.py:NAME, or
    a pretrained one, as hf:OWNER/MODEL."""
    early_action: bool = True
    """On state vectors, each Q network takes the action in its first layer, as is usual. If false,
    the action joins after the encoder."""
    convolutions: Few = 4
    """The number of convolutional layers in the encoder."""
    channels: Width = 32
    """The number of channels in each of those layers."""
    latent_size: Width = 56
    """The number of features in the latent."""
    hidden_size: Width = 1024
    """Units in each of the two hidden layers of the policy and of both Q heads."""
    lowest_log_scale: float = -10.0
    """The lowest log std that the policy can have."""
    highest_log_scale: float = 2.0
    """The highest log std that the policy can have."""

    discount: Fraction = 0.99
    """The discount γ. The objectives and the value metric use it too."""
    batch_size: Count = 128
    """The number of transitions in each update."""
    buffer_size: Count = 100_000
    """Transitions that the replay buffer holds."""
    random_steps: Whole = 1000
    """Agent steps with random actions before the first update, over all envs."""
    updates_per_step: Annotated[Positive, Field(le=1024)] = 1.0
    """Updates for each transition that is collected. With 8 envs, 0.125 gives one update each time
    that they all step."""
    overlap: bool = False
    """Start the updates before the envs step, so that a GPU and the simulator work at once. An
    update then cannot draw the newest step."""
    actor_interval: Count = 2
    """Updates of the critic for each update of the actor and the temperature."""
    target_interval: Count = 2
    """Updates between two moves of the target networks."""
    head_target_rate: Fraction = 0.01
    """The Polyak rate τ of the target Q heads."""
    encoder_target_rate: Fraction = 0.05
    """The Polyak rate τ of the target encoder."""
    initial_temperature: Positive = 0.1
    """The temperature, which weights the entropy, at the start of training."""
    temperature_learning_rate: Positive = 1e-4
    """The learning rate of the log temperature."""

    shifts: bool = False
    """Use the random shift augmentation with plain SAC too, as CURL does."""
    padding: Few = 4
    """The most that an image is shifted, in pixels."""
    shifted_weight: NonNegative = 0.5
    """SVEA's weight of the critic's loss on the shifted view."""
    convolved_weight: NonNegative = 0.5
    """SVEA's weight of the critic's loss on the randomly convolved view."""

    @property
    def encoder_names(self) -> tuple[str, ...]:
        return ("shared",) if self.shared_encoder and self.shared_features else ("actor", "critic")

    @property
    def is_plain_mlp(self) -> bool:
        """Whether the actor and the two Q networks are each one MLP, as in SAC from states."""
        return self.encoder == "mlp" and self.early_action and not self.shared_encoder

    @property
    def steps_at_a_time(self) -> int:
        return 1

    @property
    def augments(self) -> bool:
        return self.algorithm != "sac" or self.shifts

    def capacity(self, num_envs: int) -> int:
        return self.buffer_size

    def updates_after(self, steps: int, num_envs: int) -> int:
        """How many are due once so many agent steps have been taken."""
        learning = steps - math.ceil(self.random_steps / num_envs) * num_envs
        return int(max(0, learning) * Decimal(str(self.updates_per_step)))

    def update_count(self, rollouts: int, num_envs: int, networks: Networks) -> int:
        return self.updates_after(rollouts * num_envs, num_envs)

    def weights_prefix(self, encoder: str) -> str:
        return "actor_encoder." if encoder == "actor" else "critic.encoder."

    def algorithm_defaults(self) -> Keys:
        adam = {"learning_rate": 1e-3, "adam_epsilon": 1e-8}
        networks = {f"{role}.{k}": v for role in ("actor", "critic") for k, v in adam.items()}
        return networks | {"env.num_envs": 1}

    def unused_keys(self) -> dict[str, str]:
        unused = {}

        def add(condition: bool, reason: str, *names: str) -> None:
            unused.update({f"agent.{name}": reason for name in names if condition})

        plain = self.algorithm == "sac"
        add(not self.shared_encoder, "agent.shared_encoder is false", "shared_features")
        add(self.encoder != "convolutions", "another encoder is named", "convolutions", "channels")
        own_mlp = self.encoder == "mlp" and not self.shared_encoder
        add(not own_mlp, "it is for an mlp encoder that is not shared", "early_action")
        add(
            self.is_plain_mlp,
            "the latent is the last hidden layer. Set critic.encoder_width",
            "latent_size",
        )
        add(not plain, f"{self.algorithm} always shifts its images", "shifts")
        add(self.algorithm != "svea", "only svea has it", "shifted_weight", "convolved_weight")
        of_encoder = "encoder_from", "freeze_encoder", "encoder_depth", "encoder_options"
        for name in of_encoder if self.shared_encoder else ():
            unused[f"actor.{name}"] = (
                f"the actor reads the critic's encoder. Set critic.{name}, "
                "or agent.shared_encoder=false"
            )
        for role in ("actor", "critic"):
            unused[f"{role}.epochs"] = "an off-policy agent has no epochs"
            unused[f"{role}.max_gradient_norm"] = "an off-policy agent does not clip its gradient"
        return unused

    def check(self, num_envs: int, networks: dict[Role, NetworkSettings]) -> None:
        if self.buffer_size < num_envs:
            raise UserError("agent.buffer_size must be at least env.num_envs.")
        if self.batch_size < 2:
            raise UserError("agent.batch_size must be at least 2.")
        if self.lowest_log_scale >= self.highest_log_scale:
            raise UserError("agent.lowest_log_scale must be below agent.highest_log_scale.")
        objectives = networks["actor"].objectives
        if self.shared_encoder and objectives:
            raise UserError(
                f"actor.objectives.{next(iter(objectives))} needs an encoder that the "
                "actor trains. Set agent.shared_encoder=false, or put it on the critic."
            )

    def untrained_parts(self, rollouts: int, num_envs: int) -> str:
        updates = self.updates_after(rollouts * num_envs, num_envs)
        return "" if updates else "first update. Lower agent.random_steps"

    def rehearsal(self, num_envs: int, *, real_minibatch: bool) -> Keys:
        rows = self.batch_size if real_minibatch else 2
        return {
            "env.num_envs": min(num_envs, 2),
            "agent.updates_per_step": 1.0,
            "agent.batch_size": rows,
            "agent.random_steps": min(self.random_steps, 2 * rows),
            "agent.buffer_size": min(self.buffer_size, 2 * rows),
        }

    def memory_needed(self, num_envs: int, spaces: Spaces, steps: int, chunk_size: int) -> Memory:
        """Two views' images and activations, and the gradients of one layer's."""
        space = spaces.observations
        channels, pixels = space.stack * space.frame_channels, space.pixels
        passes = 2 * self.batch_size * (space.stack if self.per_frame else 1)
        working = passes * (self.convolutions + 2) * self.channels + 24 * self.batch_size * channels
        buffer = space.newest_frame.row_bytes * min(self.buffer_size, steps)
        keys = "agent.buffer_size, agent.batch_size, agent.hidden_size or env.size"
        return Memory(self.batch_size, working * pixels, buffer, keys)
