"""What an objective is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from repscope.components.observations import rows_at
from repscope.components.registry import Rule
from repscope.components.settings import NonNegative, Settings
from repscope.envs.actions import Actions, Box
from repscope.networks.devices import to_device
from repscope.networks.policies import Distribution, SquashedGaussian

Role = Literal["actor", "critic"]


@dataclass(frozen=True, kw_only=True)
class Host:
    """The network that an objective is attached to."""

    role: Role
    """Whose list named the objective. On a shared agent, both lists act on the one encoder."""
    encoder: nn.Module
    """The live encoder, from observations to Z. A class of your own is inside it, as `module`."""
    latent_size: int
    actions: Actions
    discount: float
    generator: torch.Generator
    """This objective's own random stream, on the CPU. It is checkpointed."""
    network: nn.Module = field(default_factory=nn.Module)
    """The real network: that `encoder`, and the heads on it."""
    parameters: Mapping[str, nn.Parameter] = field(default_factory=dict)
    """Those of the network that this role trains, by name."""

    @property
    def action_size(self) -> int:
        """The length of an action's `features`."""
        return self.actions.size

    def features(self, actions: Tensor) -> Tensor:
        """Actions as a network's input: one-hot if discrete, else clipped to their range."""
        return action_features(actions, self.actions)


def action_features(actions: Tensor, space: Actions) -> Tensor:
    """[batch, the space's size]."""
    if not isinstance(space, Box):
        choices = zip(actions.reshape(len(actions), -1).T, space.sizes, strict=True)
        ones = [a[:, None] == torch.arange(size, device=a.device) for a, size in choices]
        return torch.cat(ones, dim=1).float()
    ends = torch.tensor([space.low, space.high], dtype=actions.dtype)
    return actions.clamp(*to_device(ends, actions.device))


class Sequence(NamedTuple):
    """Each row's transition and those after it. Every field is [steps, batch, ...]."""

    actions: Tensor
    rewards: Tensor
    next_observations: Any
    valid: Tensor
    """False past the end of the episode or of the data, where the last valid step is repeated."""


class Batch(ABC):
    """A whole minibatch of transitions (o, a, r, o′). Each part is computed when first asked for.

    o′ is the true next observation, never the first of another episode. An off-policy agent's
    latents are of the images as it trains on them, which are shifted unless it is plain SAC.
    """

    @property
    @abstractmethod
    def observations(self) -> Any:
        """o: a tensor or a dictionary of them. Images are uint8, with channels first."""

    @property
    @abstractmethod
    def next_observations(self) -> Any:
        """o′, in the same form as `observations`."""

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
        """z′, [batch, latent size], from the live encoder and with gradient."""

    @abstractmethod
    def encode(self, observations: Any) -> Tensor:
        """Any observations' latents, from the live encoder and with gradient.

        An agent with memory takes them as another view of o, and runs through their sequences.
        """

    @abstractmethod
    def latents_of(self, encoder: nn.Module) -> tuple[Tensor, Tensor]:
        """z and z′ from another encoder, such as a target, without gradient."""

    # Every agent offers the rest too. They are not abstract, so that a test's batch may lack them.

    @property
    def number(self) -> int:
        """Which of the host's updates with objectives this is, from 0."""
        raise NotImplementedError

    def every(self, interval: int) -> bool:
        """True on every `interval`-th update. Unlike `number`, it works in a compiled update."""
        return self.number % interval == 0

    @property
    def previous_observations(self) -> Any:
        """The observation before o, which on an episode's first step is o."""
        raise NotImplementedError

    @property
    def previous_actions(self) -> Tensor:
        """The `features` of the action that led to o, which on an episode's first step are 0."""
        raise NotImplementedError

    def same_episode_observations(self, generator: torch.Generator) -> Any:
        """o′ of a transition of each row's episode that is more than one step from that row.

        Where the rollout or the buffer holds none, it is of any transition.
        """
        raise NotImplementedError

    def sequence(self, steps: int) -> Sequence:
        """So many consecutive transitions for each row, beginning with its own."""
        raise NotImplementedError

    @property
    def shifted_observations(self) -> Any:
        """o, randomly shifted. If the agent trains on such images, these are the same ones."""
        raise NotImplementedError

    @property
    def shifted_next_observations(self) -> Any:
        """o′, randomly shifted."""
        raise NotImplementedError

    @property
    def convolved_observations(self) -> Any:
        """o after SVEA's random convolution, as floats from 0 to 255."""
        raise NotImplementedError

    def shift(self, observations: Any, generator: torch.Generator) -> Any:
        """Any observations, with the `random_shift` that those views have. Only images change."""
        raise NotImplementedError

    @property
    def view_latents(self) -> Tensor:
        """z of each view of o that the agent trains on, [views, batch, latent size]."""
        raise NotImplementedError

    @property
    def target_next_latents(self) -> Tensor:
        """z′ from the target encoder. See `Objective.needs`."""
        raise NotImplementedError

    def encode_target(self, observations: Any) -> Tensor:
        """Any observations' latents from the target encoder, without gradient."""
        raise NotImplementedError

    def target_future_latents(self, steps: int) -> Tensor:
        """The target encoder's latents of the next so many steps, [steps, batch, latent size]."""
        future = self.sequence(steps).next_observations
        return torch.stack([self.encode_target(rows_at(future, step)) for step in range(steps)])

    def outputs(self, network: nn.Module) -> Tensor:
        """A new pass of o through a whole network, such as `host.network` or a copy of it."""
        raise NotImplementedError

    @property
    def is_auxiliary(self) -> bool:
        """Whether it belongs to the auxiliary phase of PPG or DCPG."""
        return False

    @property
    def advantages(self) -> Tensor:
        """Â, [batch], standardised: GAE, or off-policy Q(o, a) − Q(o, a fresh action)."""
        raise NotImplementedError

    def policy(self, latents: Tensor) -> Distribution | SquashedGaussian:
        """π(· | z), for an objective on the actor. The head's other inputs are this batch's."""
        raise NotImplementedError

    def value(self, latents: Tensor) -> Tensor:
        """V(z), or off-policy the lesser Q(z, a), [batch], for an objective on the critic."""
        raise NotImplementedError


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

    needs: ClassVar[tuple[str, ...]] = ()
    """("target",) has the host keep a moving average of its encoder, as off-policy critics do."""
    requires: ClassVar[Mapping[str, Any] | tuple[Rule, ...]] = {}
    """Settings that the run must have, by key. They are filled in, and a conflict is an error."""
    roles: ClassVar[tuple[str, ...]] = ("actor", "critic")
    """The networks that it may be attached to."""
    families: ClassVar[tuple[str, ...]] = ("on-policy", "off-policy")
    """The agents that it may be attached to."""
    needs_images: ClassVar[bool] = False
    """Whether it means nothing without images to augment. It is then refused without them."""
    works_with_memory: ClassVar[bool] = True
    """False if it encodes observations of other steps, for which there is no recurrent state."""

    published_algorithm: ClassVar[str] = ""
    """Naming it on the critic picks this off-policy algorithm, if none is named and it can act."""
    run_defaults: ClassVar[tuple[Rule, ...]] = ()
    """Defaults that it gives to the run's other keys."""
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
