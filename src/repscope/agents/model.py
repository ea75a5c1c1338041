"""What a run needs of any agent's networks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import final

import torch
from torch import Tensor, nn

from repscope.errors import UserError
from repscope.networks.devices import to_device

Output = Callable[[Tensor, Tensor, Tensor | None], Tensor]
"""Of some images, with the action that is chosen for one other image and its state vector."""


class AgentModel(nn.Module, ABC):
    """Images are [batch, channels, height, width], and actions are the environment's."""

    acts_on_states = False
    """Whether the policy needs the state vector."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def encoders(self) -> dict[str, nn.Module]:
        """`actor` and `critic`, or `shared`, in that order."""

    @abstractmethod
    def acting_layer(self) -> nn.Module:
        """The module whose output, on its last axis, is each latent that the policy acts on."""

    @abstractmethod
    def act(
        self,
        images: Tensor,
        generator: torch.Generator,
        *,
        evaluating: bool,
        states: Tensor | None = None,
    ) -> Tensor:
        """An action for each image."""

    def outputs(self) -> dict[str, Output]:
        """For saliency, the critic's `value`, [batch], and the `action`: its mean, or if it is
        discrete its log π.
        """
        return {}

    def encoders_replaced(self) -> None:
        """Called before training, once encoders have been given another run's weights."""


@final
class Policy(nn.Module):
    """A model as a function from images to actions, with a random stream of its own."""

    def __init__(self, model: AgentModel, seed: int, *, evaluating: bool = False) -> None:
        super().__init__()
        self.model, self._evaluating, self.takes_states = model, evaluating, model.acts_on_states
        self._generator = torch.Generator().manual_seed(seed)

    @torch.no_grad()
    def forward(self, images: Tensor, states: Tensor | None = None) -> Tensor:
        if self.takes_states and states is None:
            raise UserError("this policy also takes states: policy(images, env.state_vectors()).")
        states = None if states is None else torch.as_tensor(states)
        return self.model.act(images, self._generator, evaluating=self._evaluating, states=states)


def beside(features: Tensor, states: Tensor | None) -> Tensor:
    """What a head takes. One state vector may stand for every row."""
    if states is None:
        return features
    states = to_device(states, features.device).to(features.dtype)
    return torch.cat([features, states.expand(len(features), -1)], dim=1)
