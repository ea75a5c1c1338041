"""Passing a whole rollout through a network, without gradient: for its values, or its policy."""

from typing import NamedTuple

import torch
from torch import Tensor

from repscope.agents.on_policy.experience import Experience
from repscope.agents.on_policy.model import Network
from repscope.agents.routes import Routes
from repscope.networks.chunks import in_chunks
from repscope.networks.devices import rows_of, to_device


def memory_column(network: Network) -> str:
    """The column of a rollout that has this network's recurrent state before each step."""
    return f"{network.name} memory"


class Passes(NamedTuple):
    """What such passes need to know of the agent."""

    routes: Routes
    chunk_size: int

    def encode(self, network: Network, packed: Tensor) -> Tensor:
        """A network's `features` of packed observations."""
        observations = self.routes.for_encoders(self.routes.space.unpack(packed))
        return in_chunks(network.features, observations, self.chunk_size)

    def states(self, packed: Tensor) -> Tensor | None:
        """What the heads take of them beside the latent, if anything."""
        if not self.routes.state_size("critic"):
            return None
        return self.routes.states(self.routes.space.unpack(packed))

    def head_inputs(self, network: Network, rollout: Experience, sequence: int) -> Tensor:
        """What the heads take for each row. With memory, each sequence starts as it was stored."""
        features = self.encode(network, rollout.observations)
        if not network.memory:
            return features
        starts = to_device(rollout[memory_column(network)][::sequence], features.device)
        after = network.memory.unroll(features, starts, to_device(rollout["first"], starts.device))
        return after[:, : network.memory.latent_size]

    def values(
        self, network: Network, rollout: Experience, features: Tensor, after: Tensor | None
    ) -> Tensor:
        """V of every row, and then of each of the last observations.

        With memory, `after` is the state after each row. So the value at a truncation comes from
        the true last observation, and from the state before the reset.
        """
        last_features = self.encode(network, rollout.last_observations)
        if network.memory and after is not None:
            last = network.memory.advance(
                last_features, rows_of(after, rollout.stops.nonzero()[:, 0])
            )
            size = network.memory.latent_size
            features, last_features = after[:, :size], last[:, :size]
        states = None
        if self.routes.state_size("critic"):
            states = self.states(torch.cat([rollout.observations, rollout.last_observations]))
        return network.value(torch.cat([features, last_features]), states)
