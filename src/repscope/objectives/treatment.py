"""A treatment: an objective that may also look at a network between updates, or rewrite it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from repscope.components.settings import listed
from repscope.errors import UserError
from repscope.networks.targets import copies_of
from repscope.objectives.interface import Batch, Objective


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Where training stands, and the means to change a network safely."""

    step: int
    """Environment steps so far."""
    previous_step: int
    """The same, one round of collecting and learning earlier."""
    updates: int
    """The host's optimiser steps so far, outside any auxiliary phase."""
    previous_updates: int
    networks: Mapping[str, nn.Module]
    """The agent's real networks, each an encoder with its heads. One of them is `host.network`."""
    optimisers: list[Optimizer]
    """All of the agent's, and of its objectives."""
    fresh_network: Callable[[], nn.Module]
    """Gives a network like the host's, with new random weights at each call."""

    def every_steps(self, interval: int) -> bool:
        """Whether the last round has reached a multiple of so many environment steps."""
        return self.step // interval > self.previous_step // interval

    def every_updates(self, interval: int) -> bool:
        """The same, in optimiser steps."""
        return self.updates // interval > self.previous_updates // interval

    @torch.no_grad()
    def rewrite(
        self,
        parameter: Tensor,
        change: Callable[[Tensor], Tensor],
        where: Tensor | None = None,
    ) -> None:
        """Replace a parameter by `change(parameter)`, in its target networks too.

        Its optimisers forget what they knew of it. With a mask `where`, only those entries change.
        """
        for each in (parameter, *copies_of(parameter)):
            each.copy_(change(each) if where is None else torch.where(where, change(each), each))
        for optimiser in (each for each in self.optimisers if parameter in each.state):
            for state in filter(torch.is_tensor, optimiser.state[parameter].values()):
                if where is None:
                    state.zero_()
                elif state.shape == parameter.shape:
                    state.masked_fill_(where, 0)


class Treatment(Objective):
    """A treatment or a diagnostic. Override `before_rollout`, `after_update` or `loss`.

    It is named, checkpointed and logged like any `Objective`. The first two methods run outside the
    compiled update, so they may do anything. Its `loss` joins every update, so it must be a mean
    over the batch's rows, or not depend on them.
    """

    names: Sequence[str] = ()
    """Of the parameters that it acts on, if it keeps a list of them."""

    def before_rollout(self, progress: Progress) -> dict[str, Tensor]:
        """Called before the agent plays on. A reset belongs here, so that no run ends on one."""
        return {}

    def after_update(self, progress: Progress, batch: Batch) -> dict[str, Tensor]:
        """Called after each round of learning, with some of the steps that the agent holds.

        Like the other method, it gives scalars to log.
        """
        return {}

    def parameters_in(self, layers: str) -> dict[str, nn.Parameter]:
        """The host's parameters in `all` layers, in its `heads`, or in those that are listed."""
        own = self.host.parameters
        chosen: dict[str, nn.Parameter] = {}
        known = ["all", "heads", *dict.fromkeys(name.rpartition(".")[0] or name for name in own)]
        for layer in listed(layers) or [""]:
            found = {name: each for name, each in own.items() if _is_in(name, layer)}
            if not found:
                raise UserError(
                    f"the {self.host.role} trains no layer called {layer or 'that'}. "
                    f"Choose from: {', '.join(known)}."
                )
            chosen |= found
        return chosen


def _is_in(parameter: str, layer: str) -> bool:
    if layer == "heads":
        return not parameter.startswith("encoder.")
    return layer == "all" or f"{parameter}.".startswith(f"{layer}.")
