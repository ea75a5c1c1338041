"""What a run needs of any agent's networks."""

from abc import ABC, abstractmethod
from typing import final

import torch
from torch import Tensor, nn


class AgentModel(nn.Module, ABC):
    """Images are [batch, channels, height, width], and actions are the environment's."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def encoders(self) -> dict[str, nn.Module]:
        """`actor` and `critic`, or `shared`, in that order."""

    @abstractmethod
    def act(self, images: Tensor, generator: torch.Generator, *, evaluating: bool) -> Tensor:
        """An action for each image."""

    @abstractmethod
    def value_of(self, images: Tensor, chosen_for: Tensor) -> Tensor:
        """The critic's value, [batch], if the action is the one chosen for another image."""

    @abstractmethod
    def choice_of(self, images: Tensor, chosen_for: Tensor) -> Tensor:
        """The mean action; or log π of the discrete action likeliest for another image."""


@final
class Policy(nn.Module):
    """A model as a function from images to actions, with a random stream of its own."""

    def __init__(self, model: AgentModel, seed: int, *, evaluating: bool = False) -> None:
        super().__init__()
        self.model, self._evaluating = model, evaluating
        self._generator = torch.Generator().manual_seed(seed)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        return self.model.act(images, self._generator, evaluating=self._evaluating)
