"""An agent's policy and encoders as they are used outside training.

There they take observations just as the environment gives them, like any user's model.
"""

from collections.abc import Callable
from typing import Any, final

import torch
from torch import Tensor, nn

from repscope.agents.interface import Agent
from repscope.networks.recurrent import Recurrent


@final
class Policy(nn.Module):
    """An agent as a function from observations to actions, with a random stream of its own."""

    def __init__(self, agent: Agent, generator: torch.Generator, *, evaluating: bool) -> None:
        super().__init__()
        self.agent, self._generator, self._evaluating = agent, generator, evaluating

    @torch.no_grad()
    def forward(self, observations: Any) -> Tensor:
        seen = self.agent.routes.space.for_agent(observations)
        return self.agent.act(seen, self._generator, evaluating=self._evaluating)


@final
class Prepared(nn.Module):
    """A network behind the step that turns an environment's observations into its input."""

    def __init__(self, network: Any, prepare: Callable[[Any], Any]) -> None:
        super().__init__()
        self.network, self._prepare = network, prepare

    def forward(self, observations: Any, *state: Tensor) -> Any:
        return self.network(self._prepare(observations), *state)

    def probed_layers(self) -> dict[str, nn.Module]:
        return dict(getattr(self.network, "probed_layers", dict)())


def policy_of(agent: Agent, seed: int, *, evaluating: bool = False) -> Policy | Recurrent:
    """With `evaluating`, a continuous policy takes its mean action."""
    generator = torch.Generator().manual_seed(seed)
    recurrent = agent.recurrent_policy(generator, evaluating=evaluating)
    if recurrent is None:
        return Policy(agent, generator, evaluating=evaluating)
    return Recurrent(Prepared(recurrent.step, agent.routes.space.for_agent), recurrent.initial)


def encoders_of(agent: Agent) -> dict[str, Any]:
    """`actor` and `critic`, or `shared`. Each is a module; or with memory, a `Recurrent`."""
    return {name: as_used_outside(agent, each) for name, each in agent.encoders().items()}


def as_used_outside(agent: Agent, encoder: nn.Module) -> Any:
    """One of an agent's encoders, or a part of one, for the environment's own observations."""
    routes = agent.routes
    if not routes.with_state and not any(each.range for each in routes.space.images.values()):
        return encoder
    prepared = Prepared(encoder, lambda given: routes.for_encoders(routes.space.for_agent(given)))
    return Recurrent(prepared, encoder.initial) if isinstance(encoder, Recurrent) else prepared
