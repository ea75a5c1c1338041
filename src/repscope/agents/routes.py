"""Which entries of an observation go to which encoder, and which go straight to a head.

By default every encoder reads everything. `agent.critic_only` keeps some entries from the actor:
they go to the critic's own encoder, or past a shared one to the value head. `agent.state_vector`
sends the state past the encoders, so that the latents are those of the image alone.
"""

from typing import final

import torch
from torch import Tensor

from repscope.components.observations import ObservationSpace, Tensors, named
from repscope.components.settings import listed
from repscope.errors import UserError, unknown
from repscope.networks.vectors import flattened, vector_size


@final
class Routes:
    """The routes of one agent in one environment."""

    def __init__(
        self,
        space: ObservationSpace,
        state_vector: str = "none",
        critic_only: str = "",
        *,
        shared: bool = True,
    ) -> None:
        self.space, self.with_state = space, state_vector != "none"
        self._critic_only, self._actor_too = listed(critic_only), state_vector == "both"
        if self.with_state and list(space.entries) != ["image", "state"]:
            raise UserError(
                f"agent.state_vector={state_vector}, but this environment has no state vector. The "
                "presets correlated, shortcut and sprites have one, as does a Gymnasium "
                "environment that observes more than an image."
            )
        self._check_critic_only(shared=shared)
        past_encoders = self._critic_only if shared else []
        self._for_heads = space.only(["state"] if self.with_state else past_encoders)
        self._state_size = vector_size(self._for_heads)

    def encoder_space(self, name: str) -> ObservationSpace:
        """What the encoder called `actor`, `critic` or `shared` reads."""
        if self.with_state:
            return ObservationSpace.of(self.space.entries["image"])
        reads_all = name == "critic" and not self._for_heads.entries
        return self.space if reads_all else self.space.without(self._critic_only)

    def state_size(self, role: str) -> int:
        """How many numbers the actor's or the critic's head takes beside the latent."""
        return self._state_size if role == "critic" or self._actor_too else 0

    def for_encoders(self, observations: Tensors) -> Tensors:
        """What to call any encoder with. Each picks its own entries from a dictionary."""
        if self.with_state and isinstance(observations, dict):
            return observations["image"]
        return observations

    def states(self, observations: Tensors, role: str = "critic") -> Tensor | None:
        """The numbers that a head takes beside the latent, if it takes any."""
        if not self.state_size(role):
            return None
        return flattened(
            self._for_heads, named(observations), torch.empty(0, device=_device(observations))
        )

    def _check_critic_only(self, *, shared: bool) -> None:
        for name in self._critic_only:
            if name not in self.space.entries:
                raise unknown("entry of agent.critic_only,", name, filter(None, self.space.entries))
            if shared and name in self.space.images:
                raise UserError(
                    f"agent.critic_only names the image {name}, which needs an encoder of the "
                    "critic's own. Set agent.shared_encoder=false."
                )
        if self._critic_only and self.with_state:
            raise UserError("set agent.critic_only or agent.state_vector, not both.")
        if not self.space.without(self._critic_only).entries:
            raise UserError(
                "agent.critic_only leaves nothing for the actor to observe. Name fewer entries."
            )


def _device(observations: Tensors) -> torch.device:
    return next(iter(named(observations).values())).device
