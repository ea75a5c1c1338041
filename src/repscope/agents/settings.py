"""The `agent.*`, `actor.*` and `critic.*` keys that both families of agent have."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import field_validator

from repscope import user_code
from repscope.agents.routes import Routes
from repscope.components.dotted import Keys
from repscope.components.registry import Rule
from repscope.components.settings import Epochs, Fraction, Listed, NonNegative, Positive, Settings
from repscope.envs.contract import Spaces
from repscope.errors import UserError, unknown
from repscope.networks.architecture import Architecture
from repscope.networks.pretrained import read_name
from repscope.objectives.interface import Role


class NetworkSettings(Architecture):
    """How one network is built and trained."""

    learning_rate: Positive = 5e-4
    """Adam's learning rate."""
    epochs: Epochs = 3
    """The number of epochs on each rollout."""
    adam_epsilon: Positive = 1e-5
    """Adam's ε."""
    weight_decay: NonNegative = 0.0
    """Decoupled weight decay, as in AdamW."""
    max_gradient_norm: Positive = 0.5
    """The network's gradient is clipped at this norm."""
    objectives: dict[str, dict[str, Any]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Objectives, such as mico,dynamics. Each has keys of its own, such as mico.weight."""
    encoder_from: str = ""
    """Start this network's encoder from a finished run's, named as RUN:actor, RUN:critic or
    RUN:shared."""
    freeze_encoder: bool = False
    """Keep the encoder's weights fixed, and train only the heads."""


Networks = Mapping[Role, NetworkSettings]
DEFAULT_NETWORKS: Networks = {"actor": NetworkSettings(), "critic": NetworkSettings()}


class Memory(NamedTuple):
    """What a family's updates need, beside the weights."""

    minibatch: int
    """The rows that an objective sees at once."""
    working: int
    """Bytes."""
    buffer: int
    """Bytes."""
    keys: str
    """Those that lower them."""


class AgentSettings(Settings, ABC):
    """The algorithm and its architecture. Each family gives these keys its own defaults."""

    family: ClassVar[str]
    built_in_encoders: ClassVar[tuple[str, ...]]
    scale_caps: ClassVar[tuple[Rule, ...]]
    long_updates: ClassVar[bool]
    """Whether one update may take hours. Each then has a row in the log, and may be abandoned."""

    algorithm: str
    shared_encoder: bool
    encoder: str
    discount: Fraction
    state_vector: Literal["none", "critic", "both"] = "none"
    """Give the environment's true state to some heads, beside the image's latent: none, critic or
    both."""
    critic_only: Listed = ""
    """Entries of a dictionary observation that the actor does not see, with commas between."""
    normalise_observations: bool = False
    """Standardise an observation's numbers by their running mean and std, and clip them at ±10."""
    weights_from: str = ""
    """Start from all the weights of this finished run."""

    @field_validator("encoder")
    @classmethod
    def _is_an_encoder(cls, encoder: str) -> str:
        if user_code.is_pretrained(encoder):
            read_name(encoder)
        elif encoder not in cls.built_in_encoders and not user_code.is_reference(encoder):
            error = unknown(f"{cls.family} encoder", encoder, cls.built_in_encoders)
            raise UserError(f"{error} For another, write FILE.py:NAME or hf:OWNER/MODEL.")
        return encoder

    @property
    def name(self) -> str:
        """What to call the algorithm."""
        return self.algorithm

    @property
    def augments(self) -> bool:
        """Whether it trains on changed images."""
        return False

    def capacity(self, num_envs: int) -> int:
        """How many transitions a replay buffer holds for it."""
        return num_envs * self.steps_at_a_time

    def update_count(self, rollouts: int, num_envs: int, networks: Networks) -> int:
        """How many optimiser steps that could be compiled so many rollouts lead to."""
        return 0

    def completed(self) -> "AgentSettings":
        """With any settings of a user's class checked and filled in."""
        return self

    @property
    def has_memory(self) -> bool:
        """Whether it is recurrent."""
        return False

    def routes(self, spaces: Spaces) -> Routes:
        """Where it sends each entry of these observations."""
        return Routes(
            spaces.observations, self.state_vector, self.critic_only, shared=self.shared_encoder
        )

    def encoder_of(self, role: str) -> str:
        """The name of the encoder that plays the actor's or the critic's part."""
        return role if role in self.encoder_names else "shared"

    @abstractmethod
    def weights_prefix(self, encoder: str) -> str:
        """What the names of an encoder's tensors begin with in the weights file."""

    @property
    @abstractmethod
    def encoder_names(self) -> tuple[str, ...]:
        """`shared` if actor and critic have one latent, else `actor` and `critic`."""

    @property
    @abstractmethod
    def steps_at_a_time(self) -> int:
        """Steps of each env between the points at which training can stop."""

    @abstractmethod
    def algorithm_defaults(self) -> Keys:
        """The published settings of this algorithm, where they differ from the fields' defaults."""

    @abstractmethod
    def unused_keys(self) -> dict[str, str]:
        """The keys that mean nothing to this agent, each with the reason."""

    @abstractmethod
    def check(self, num_envs: int, networks: dict[Role, NetworkSettings]) -> None:
        """Refuse settings that do not fit together."""

    @abstractmethod
    def untrained_parts(self, rollouts: int, num_envs: int) -> str:
        """What so few rollouts would not reach, and the key that brings it nearer; or nothing."""

    @abstractmethod
    def rehearsal(self, num_envs: int, *, real_minibatch: bool) -> Keys:
        """The keys of the shortest way to an update, for trying a user's code."""

    @abstractmethod
    def memory_needed(self, num_envs: int, spaces: Spaces, steps: int, chunk_size: int) -> Memory:
        """Roughly what a run of so many agent steps needs."""
