"""The `agent.*`, `actor.*` and `critic.*` keys that both families of agent have."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from pydantic import field_validator

from repscope import user_code
from repscope.errors import UserError, unknown
from repscope.settings import Count, Fraction, Positive, Settings


class NetworkSettings(Settings):
    """How one network is trained."""

    learning_rate: Positive = 5e-4
    """Adam's constant rate."""
    epochs: Count = 3
    """Passes over each rollout."""
    adam_epsilon: Positive = 1e-5
    """Adam's ε."""
    max_gradient_norm: Positive = 0.5
    """The network's gradient is scaled down to this norm."""
    objectives: dict[str, dict[str, Any]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Objectives, such as mico,dynamics. Each has keys of its own, such as mico.weight."""


class AgentSettings(Settings, ABC):
    """The algorithm and its architecture. Each family gives these keys its own defaults."""

    family: ClassVar[str]
    built_in_encoders: ClassVar[tuple[str, ...]]

    algorithm: str
    shared_encoder: bool
    encoder: str
    discount: Fraction

    @field_validator("encoder")
    @classmethod
    def _is_an_encoder(cls, encoder: str) -> str:
        if encoder not in cls.built_in_encoders and not user_code.is_reference(encoder):
            error = unknown(f"{cls.family} encoder", encoder, cls.built_in_encoders)
            raise UserError(f"{error} For your own, write FILE.py:NAME.")
        return encoder

    @property
    @abstractmethod
    def encoder_names(self) -> tuple[str, ...]:
        """`shared` if actor and critic have one latent, else `actor` and `critic`."""

    @property
    @abstractmethod
    def steps_at_a_time(self) -> int:
        """Steps of each member between the points at which training can stop."""

    @abstractmethod
    def algorithm_defaults(self) -> dict[str, Any]:
        """The published settings of this algorithm, where they differ from the fields' defaults."""

    @abstractmethod
    def unused_keys(self) -> dict[str, str]:
        """The keys that mean nothing to this agent, each with the reason."""

    @abstractmethod
    def check_sizes(self, num_envs: int) -> None:
        """Refuse sizes that do not fit together."""
