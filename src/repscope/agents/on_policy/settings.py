"""The `agent.*` keys of on-policy agents. Defaults are Procgen's."""

import math
from typing import Annotated, Literal

from pydantic import Field

from repscope.agents.settings import AgentSettings, Memory, Networks, NetworkSettings
from repscope.components.dotted import Keys
from repscope.components.registry import Rule
from repscope.components.settings import (
    Count,
    Epochs,
    Fraction,
    NonNegative,
    Positive,
    Whole,
    Width,
)
from repscope.envs.contract import Spaces
from repscope.errors import UserError
from repscope.networks.encoders import BUILT_IN
from repscope.objectives.interface import Role
from repscope.user_code import is_pretrained

_SMOKE = {
    "steps": 256,
    "shift.step": 128,
    "evaluation.interval": 128,
    "measurement.interval": 128,
    "env.num_envs": 8,
    "agent.rollout_length": 16,
    "agent.minibatches": 2,
    "agent.sequence_length": 8,
    "agent.auxiliary_period": 2,
    "agent.auxiliary_rollouts": 2,
    "agent.auxiliary_epochs": 1,
    "agent.auxiliary_minibatch_rollouts": 4,
    "actor.epochs": 2,
    "critic.epochs": 2,
}
_LONGEST_COMPILED = 32  # steps of a sequence. Compiling takes about 4 s for each
_ACTIVATION_BYTES_A_PIXEL = 500  # IMPALA, forward and backward
_BYTES_A_ROW = 4096  # of a rollout, beside its image: mostly copies of its latent


class OnPolicySettings(AgentSettings):
    """The algorithm and its architecture. If shared, it has the actor's optimiser alone."""

    family = "on-policy"
    built_in_encoders = (*BUILT_IN, "none")
    long_updates = True
    scale_caps = (Rule(_SMOKE, {"scale": "smoke"}),)

    algorithm: Literal["ppo", "ppg", "dcpg"] = "ppo"
    """The algorithm: ppo, ppg or dcpg. For an off-policy agent, name sac, drq or svea."""
    shared_encoder: bool = True
    """If true, the actor and the critic share one encoder. If false, each has its own."""
    encoder: str = "impala"
    """The kind of encoder: impala, nature, small (for tiny images), mlp, or none (a vector goes
    straight to the memory). It may also be your own module, as FILE.py:NAME, or a pretrained one,
    as hf:OWNER/MODEL."""
    memory: Literal["none", "gru", "lstm"] = "none"
    """A recurrent cell after each encoder: none, gru or lstm. Its state is then the latent."""
    memory_size: Width = 64
    """The number of units in the recurrent cell."""
    gaussian: Literal["bounded", "plain"] = "bounded"
    """The continuous policy. bounded has a tanh mean and a std for each state. plain has a linear
    mean and one std for all states, as in CleanRL."""
    per_frame: bool = False
    """Encode each frame of the stack by itself. The latent is then that of the newest frame."""
    head_size: Annotated[Whole, Field(le=2**16)] = 0
    """Give both heads two hidden layers of this many units. With 0 they are linear, as published.
    To size one head alone, use its head_width."""
    width: Literal[1, 2, 4] = 1
    """IMPALA's size: 1, 2 or 4 times the parameters."""
    initialisation: Literal["orthogonal", "fixed_norm", "pytorch"] = "orthogonal"
    """How weights start: orthogonal, as published for PPO; fixed_norm, as for PPG and DCPG on
    Procgen; or pytorch, with each layer's own default."""
    rollout_length: Count = 256
    """Steps of each env between updates."""
    minibatches: Count = 8
    """The number of minibatches in each epoch."""
    sequence_length: Whole = 0
    """Minibatches are made of sequences of this many steps, for a recurrent agent and for any
    decoupled critic. With 0, a sequence is one env's whole rollout."""
    standardise_advantages: Literal["rollout", "minibatch"] = "rollout"
    """Give advantages mean 0 and std 1 over each rollout, or within each minibatch."""
    discount: Fraction = 0.999
    """The discount γ. Reward scaling, the objectives and the value metric use it too."""
    gae_lambda: Fraction = 0.95
    """λ of GAE, the generalised advantage estimate."""
    clip_range: Positive = 0.2
    """How far the probability ratio may move from 1."""
    entropy_weight: NonNegative = 0.01
    """Weight of the entropy bonus."""
    value_weight: NonNegative = 0.5
    """Weight of the value loss, ½·mean((V − R)²), on each new rollout."""
    scale_rewards: bool = True
    """Divide rewards by the running std of the discounted return."""
    reward_clip: Positive = 10.0
    """Scaled rewards are clipped at plus and minus this value."""
    sign_rewards: bool = False
    """Learn from the rewards' signs: the reward clipping of Atari."""
    episodic_life: bool = False
    """In a game with several lives, learn as if losing one ended the episode."""
    anneal_steps: Whole = 0
    """The learning rates fall linearly, to 0 at this step. With 0 they are constant."""
    target_rate: Fraction = 0.05
    """The Polyak rate τ of the target encoder, which only some objectives need."""
    view_padding: Annotated[Whole, Field(le=1024)] = 0
    """The largest random shift, in pixels, of the augmented images that objectives ask for. With 0
    it is 4 pixels for an image of 84, and in proportion for others."""

    auxiliary_period: Count = 32
    """Rollouts between auxiliary phases."""
    auxiliary_rollouts: Count = 32
    """How many of the newest rollouts a phase trains on."""
    auxiliary_epochs: Epochs = 6
    """Epochs in each auxiliary phase."""
    auxiliary_minibatch_rollouts: Count = 4
    """The size of an auxiliary minibatch, counted in rollouts of a single env."""
    auxiliary_value_weight: NonNegative = 1.0
    """Weight of the value loss in the auxiliary phase."""
    distillation_weight: NonNegative = 1.0
    """Weight of a decoupled actor's own value loss in the auxiliary phase."""
    clone_weight: NonNegative = 1.0
    """β_c, the weight of the KL that holds the policy still in the auxiliary phase."""

    delay_weight: NonNegative = 1.0
    """Weight of the term that holds DCPG's value to a frozen copy between phases."""
    delay_refresh: Literal["phase", "rollout"] = "phase"
    """When DCPG renews that frozen copy: after each auxiliary phase, or before every rollout."""

    @property
    def encoder_names(self) -> tuple[str, ...]:
        return ("shared",) if self.shared_encoder else ("actor", "critic")

    @property
    def steps_at_a_time(self) -> int:
        return self.rollout_length

    @property
    def has_memory(self) -> bool:
        return self.memory != "none"

    @property
    def sequence(self) -> int:
        """Steps in each of the sequences that are kept together."""
        return self.sequence_length or self.rollout_length

    @property
    def has_auxiliary_phase(self) -> bool:
        return self.algorithm != "ppo"

    def buffer_rows(self, num_envs: int) -> int:
        """The most rows that wait for an auxiliary phase."""
        if not self.has_auxiliary_phase:
            return 0
        return self.auxiliary_rollouts * num_envs * self.rollout_length

    def update_count(self, rollouts: int, num_envs: int, networks: Networks) -> int:
        if self.has_memory and self.sequence > _LONGEST_COMPILED:
            return 0
        epochs = networks["actor"].epochs + (
            0 if self.shared_encoder else networks["critic"].epochs
        )
        return rollouts * epochs * self.minibatches

    def weights_prefix(self, encoder: str) -> str:
        return f"{encoder}.encoder."

    def algorithm_defaults(self) -> Keys:
        defaults = {"actor.epochs": 1, "critic.epochs": 1} if self.has_auxiliary_phase else {}
        past_encoder = self.state_vector != "none" or (self.critic_only and self.shared_encoder)
        if past_encoder or is_pretrained(self.encoder):
            defaults["agent.head_size"] = 256
        return defaults | ({"agent.value_weight": 1.0} if self.algorithm == "dcpg" else {})

    def unused_keys(self) -> dict[str, str]:
        unused = {}

        def add(condition: bool, reason: str, *names: str) -> None:
            unused.update({f"agent.{name}": reason for name in names if condition})

        shared, delayed = self.shared_encoder, self.algorithm == "dcpg"
        auxiliary = [name for name in type(self).model_fields if name.startswith("auxiliary_")]
        add(self.encoder != "impala", "only the impala encoder has a width", "width")
        add(not self.has_memory, "agent.memory is none", "memory_size")
        add(shared and not self.has_memory, "its minibatches are single steps", "sequence_length")
        add(not self.scale_rewards, "agent.scale_rewards is false", "reward_clip")
        add(not delayed, "only dcpg delays its value", "delay_weight", "delay_refresh")
        add(shared and delayed, "shared dcpg learns values in its auxiliary phase", "value_weight")
        add(shared, "only a decoupled actor has a value head of its own", "distillation_weight")
        add(
            not self.has_auxiliary_phase,
            "ppo has no auxiliary phase. Set agent.algorithm=ppg or dcpg",
            *auxiliary,
            "distillation_weight",
            "clone_weight",
        )
        for role in ("actor", "critic") if self.encoder == "none" else ():
            keys = f"{role}.encoder_width", f"{role}.encoder_depth"
            unused |= dict.fromkeys(keys, "agent.encoder is none")
        for name in NetworkSettings.model_fields:
            if shared and name not in ("objectives", "head_width", "head_depth"):
                unused[f"critic.{name}"] = (
                    f"a shared agent has one optimiser and one encoder. Set actor.{name}, "
                    "or agent.shared_encoder=false"
                )
        return unused

    def check(self, num_envs: int, networks: dict[Role, NetworkSettings]) -> None:
        """Refuse a rollout or a buffer that cannot be cut into equal minibatches."""
        for role, network in networks.items():
            if is_pretrained(self.encoder) and network.objectives:
                raise UserError(
                    f"{role}.objectives cannot shape {self.encoder}, as a pretrained encoder is "
                    "frozen. Leave the objectives out, or choose another agent.encoder."
                )
        rows = num_envs * self.rollout_length
        if rows % self.minibatches:
            raise UserError(
                f"env.num_envs × agent.rollout_length = {rows} does not divide into "
                f"{self.minibatches} minibatches. Change one of them, or agent.minibatches."
            )
        if self.encoder == "none" and not self.has_memory:
            raise UserError(
                "agent.encoder=none passes the observation straight to a recurrent cell, and this "
                "agent has none. Set agent.memory=gru or lstm, or choose another encoder."
            )
        if self.has_memory and self.per_frame:
            raise UserError(
                "agent.memory and agent.per_frame cannot be used together. Leave one out."
            )
        if self.has_memory or not self.shared_encoder:
            self._check_sequences(rows)
        kept = self.auxiliary_rollouts  # the buffer grows to this by a period at a time
        segments = num_envs * math.gcd(kept, min(kept, self.auxiliary_period))
        if self.has_auxiliary_phase and segments % self.auxiliary_minibatch_rollouts:
            raise UserError(
                "env.num_envs × the rollouts in some auxiliary phase does not divide by "
                f"agent.auxiliary_minibatch_rollouts = {self.auxiliary_minibatch_rollouts}. Set "
                "that key to a number that divides env.num_envs."
            )

    def _check_sequences(self, rows: int) -> None:
        if self.rollout_length % self.sequence:
            raise UserError(
                f"agent.rollout_length = {self.rollout_length} does not divide into sequences of "
                f"agent.sequence_length = {self.sequence}. Change one of them."
            )
        count = rows // self.sequence
        if count % self.minibatches:
            whose = "a recurrent agent's" if self.has_memory else "a decoupled critic's"
            pieces = "sequences" if self.sequence_length else "whole envs' rollouts"
            raise UserError(
                f"{whose} minibatches are made of {pieces}, and {count} of those do not divide "
                f"into {self.minibatches}. Change env.num_envs, agent.minibatches or "
                "agent.sequence_length."
            )

    def untrained_parts(self, rollouts: int, num_envs: int) -> str:
        if not self.has_auxiliary_phase or rollouts >= self.auxiliary_period:
            return ""
        return "first auxiliary phase, so no objective will act. Lower agent.auxiliary_period"

    def rehearsal(self, num_envs: int, *, real_minibatch: bool) -> Keys:
        length, rollouts, minibatches = 8, min(2, num_envs), 1
        if real_minibatch and self.has_auxiliary_phase:
            length, rollouts = self.rollout_length, self.auxiliary_minibatch_rollouts
        elif real_minibatch:
            length, part = self.rollout_length, math.gcd(num_envs, self.minibatches)
            rollouts, minibatches = num_envs // part, self.minibatches // part
        once = [f"agent.auxiliary_{name}" for name in ("period", "rollouts", "epochs")]
        return dict.fromkeys([*once, "actor.epochs", "critic.epochs"], 1) | {
            "env.num_envs": rollouts,
            "agent.rollout_length": length,
            "agent.minibatches": minibatches,
            "agent.sequence_length": math.gcd(self.sequence_length, length),
            "agent.auxiliary_minibatch_rollouts": rollouts,
        }

    def memory_needed(self, num_envs: int, spaces: Spaces, steps: int, chunk_size: int) -> Memory:
        """A rollout, and one chunk's activations."""
        size, rollout = spaces.observations.row_bytes, num_envs * self.rollout_length
        minibatch, keys = rollout // self.minibatches, "env.num_envs or agent.rollout_length"
        pixels = min(chunk_size, minibatch) * spaces.observations.pixels
        if self.has_auxiliary_phase:
            minibatch = self.auxiliary_minibatch_rollouts * self.rollout_length
            keys = f"agent.auxiliary_rollouts, {keys}"
        working = rollout * _BYTES_A_ROW + (rollout + 4 * num_envs) * size
        working += int(pixels * _ACTIVATION_BYTES_A_PIXEL * math.sqrt(self.width))
        return Memory(minibatch, working, size * min(self.buffer_rows(num_envs), steps), keys)
