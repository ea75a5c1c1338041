"""What an objective is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from repscope.envs.actions import Actions, Box
from repscope.errors import UserError
from repscope.networks.devices import to_device
from repscope.networks.policies import Distribution
from repscope.registry import Rule
from repscope.settings import NonNegative, Settings

Role = Literal["actor", "critic"]


@dataclass(frozen=True, kw_only=True)
class Host:
    """The network that an objective is attached to."""

    role: Role
    """Whose list named the objective. On a shared agent, both lists act on the one encoder."""
    encoder: nn.Module
    """The live encoder."""
    latent_size: int
    actions: Actions
    discount: float
    generator: torch.Generator
    """This objective's own random stream, on the CPU. It is checkpointed."""

    @property
    def action_size(self) -> int:
        """The length of an action's `features`."""
        return self.actions.size

    def features(self, actions: Tensor) -> Tensor:
        """Actions as a network's input: one-hot if discrete, else clipped to their range."""
        if not isinstance(self.actions, Box):
            choices = zip(actions.reshape(len(actions), -1).T, self.actions.sizes, strict=True)
            ones = [a[:, None] == torch.arange(size, device=a.device) for a, size in choices]
            return torch.cat(ones, dim=1).float()
        ends = torch.tensor([self.actions.low, self.actions.high], dtype=actions.dtype)
        return actions.clamp(*to_device(ends, actions.device))


class Batch(ABC):
    """A whole minibatch of transitions (o, a, r, o′). Each part is computed when first asked for.

    o′ is the true next observation, never the first of another episode. An off-policy agent's
    latents are of the images as it trains on them, which are shifted unless it is plain SAC.
    """

    @property
    @abstractmethod
    def observations(self) -> Tensor:
        """o, [batch, channels, height, width], uint8."""

    @property
    @abstractmethod
    def next_observations(self) -> Tensor:
        """o′, in the same form."""

    @property
    @abstractmethod
    def actions(self) -> Tensor:
        """a, as sampled: integers [batch] or [batch, choices]; unclipped floats [batch, size]."""

    @property
    @abstractmethod
    def rewards(self) -> Tensor:
        """r, [batch], scaled as the agent learns from it."""

    @property
    @abstractmethod
    def terminated(self) -> Tensor:
        """Whether o′ ends its episode other than by a time limit, [batch]."""

    @property
    @abstractmethod
    def latents(self) -> Tensor:
        """z, [batch, latent size], from the live encoder and with gradient."""

    @property
    @abstractmethod
    def next_latents(self) -> Tensor:
        """z′, likewise."""

    @abstractmethod
    def encode(self, pictures: Tensor) -> Tensor:
        """Any images' latents, from the live encoder and with gradient."""

    @abstractmethod
    def latents_of(self, encoder: nn.Module) -> tuple[Tensor, Tensor]:
        """z and z′ from another encoder, such as a target, without gradient."""

    # Only on-policy agents offer these.

    @property
    def advantages(self) -> Tensor:
        """Â, [batch], standardised over all the data that the minibatch is drawn from."""
        raise _only("on-policy", "advantages")

    def policy(self, latents: Tensor) -> Distribution:
        """π(· | z), for an objective on the actor."""
        raise _only("on-policy", "policy")

    def value(self, latents: Tensor) -> Tensor:
        """V(z), [batch], for an objective on the critic."""
        raise _only("on-policy", "value")

    # Only off-policy agents offer these.

    @property
    def number(self) -> int:
        """Which of the agent's updates this is, from 0."""
        raise _only("off-policy", "number")

    @property
    def view_latents(self) -> Tensor:
        """z of each augmented view of o that the critic sees, [views, batch, latent size]."""
        raise _only("off-policy", "view_latents")

    @property
    def target_next_latents(self) -> Tensor:
        """z′ from the critic's target encoder."""
        raise _only("off-policy", "target_next_latents")

    @property
    def previous_observations(self) -> Tensor:
        """The observation before o, which on an episode's first step is o."""
        raise _only("off-policy", "previous_observations")

    @property
    def previous_actions(self) -> Tensor:
        """The action that led to o, which on an episode's first step is 0."""
        raise _only("off-policy", "previous_actions")

    def same_episode_observations(self, generator: torch.Generator) -> Tensor:
        """o′ of a transition of each row's episode that is more than one step from that row.

        Where the buffer holds none, it is of any transition.
        """
        raise _only("off-policy", "same_episode_observations")

    def shift(self, pictures: Tensor, generator: torch.Generator) -> Tensor:
        """Any images, with the `random_shift` that the agent gives its own."""
        raise _only("off-policy", "shift")

    def encode_target(self, pictures: Tensor) -> Tensor:
        """Any images' latents, from the critic's target encoder."""
        raise _only("off-policy", "encode_target")


def _only(family: str, part: str) -> UserError:
    return UserError(f"an objective asks for batch.{part}, which only {family} agents have.")


class Objective(nn.Module):
    """A loss that shapes an encoder. Override `loss`, and if need be `update` and `after_step`.

    Its trainable parameters join the host's optimiser and gradient clip, unless an optimiser
    that it holds has them, be it in a list or a dictionary. Its state, and the optimisers and
    schedulers that it makes in `__init__`, are checkpointed.
    """

    class Settings(Settings):
        """Extend this under the same name, and each field becomes a key."""

        weight: NonNegative = 1.0
        """Multiplies the terms of `loss`. At 0 they are only logged, and `update` is skipped."""

    requires: ClassVar[Mapping[str, Any]] = {}
    """Settings that the run must have, by key. They are filled in, and a conflict is an error."""
    roles: ClassVar[tuple[str, ...]] = ("actor", "critic")
    """The networks that it may be attached to."""
    families: ClassVar[tuple[str, ...]] = ("on-policy", "off-policy")
    """The agents that it may be attached to."""

    preset_defaults: ClassVar[tuple[Rule, ...]] = ()
    """Its settings on the presets and tasks where they differ from the fields' defaults."""
    scale_caps: ClassVar[tuple[Rule, ...]] = ()
    """The most that its sizes may be at a smaller scale."""
    collapse_advice: ClassVar[str] = ""
    """What to tell a user whose features collapse while it is attached."""

    def __init__(self, settings: "Objective.Settings", host: Host) -> None:
        super().__init__()
        self.settings, self.host = settings, host

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Named scalars, added to the host's loss. One without gradient is only logged."""
        return {}

    def update(self, batch: Batch) -> dict[str, Tensor]:
        """Step optimisers of its own, after the host's step on that batch. Gives scalars to log."""
        return {}

    def after_step(self) -> None:
        """Called after every optimiser step of the host, also those without this objective."""

    @staticmethod
    def working_memory(rows: int) -> int:
        """Bytes that a minibatch of this many rows needs, if that is enough to matter."""
        return 0
