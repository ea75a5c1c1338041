"""Models with memory: how a user hands one over, and the GRU and LSTM of the built-in agents.

h[t] = cell(encoder(o[t]), h[t − 1]),  with h = 0 before an episode's first step
"""

from collections.abc import Callable
from typing import Any, Literal, final

import torch
from torch import Tensor, nn

from repscope.components.observations import Tensors
from repscope.errors import UserError

RecurrentState = Tensor | tuple[Tensor, ...]


class Recurrent:
    """A policy or an encoder with memory. repscope runs it through each episode in order.

    Args:
        step: A module or function. `step(observations, state)` gives `(output, state)` for a
            batch. Each tensor of the state has the batch on its first axis.
        initial: One env's state before an episode's first step: a tensor, or a tuple of them.

    Examples:
        >>> cell = torch.nn.GRUCell(4, 8)
        >>> def step(observations, state):
        ...     state = cell(observations, state)
        ...     return state, state
        >>> encoder = repscope.Recurrent(step, initial=torch.zeros(8))
    """

    def __init__(self, step: Callable[[Any, Any], Any], initial: RecurrentState) -> None:
        parts = initial if isinstance(initial, tuple) else (initial,)
        if not callable(step) or not all(isinstance(each, Tensor) for each in parts):
            raise UserError(
                "Recurrent takes a function step(observations, state), and one env's initial "
                "state as a tensor or a tuple of tensors."
            )
        self.step, self.initial = step, initial

    def __call__(self, observations: Any, state: RecurrentState | None = None) -> Any:
        if state is None:
            raise UserError(
                "this model has memory, so it needs its state: call it as model(observations, "
                "state), beginning from model.initial. collect and measure do that for you."
            )
        return self.step(observations, state)


@final
class MemoryEncoder(Recurrent, nn.Module):
    """An encoder followed by a recurrent cell. Z is h. An LSTM's state is h and c side by side."""

    initial: Tensor

    def __init__(self, inner: Any, kind: Literal["gru", "lstm"], size: int) -> None:
        nn.Module.__init__(self)
        self.inner, self.latent_size = inner, size
        self.cell = {"gru": nn.GRUCell, "lstm": nn.LSTMCell}[kind](inner.latent_size, size)
        for name, weights in self.cell.named_parameters():
            (nn.init.zeros_ if "bias" in name else nn.init.orthogonal_)(weights)
        self.register_buffer("initial", torch.zeros(2 * size if kind == "lstm" else size), False)
        # These pass their input on. They are where a probe or an erasure is hooked in.
        self.latent, self.cell_state = nn.Identity(), nn.Identity()

    def step(self, observations: Tensors, state: Tensor) -> tuple[Tensor, Tensor]:
        """Z, and the state after one more observation."""
        inputs = self.inner(observations)
        state = self.advance(inputs, state.to(inputs))
        self.cell_state(state[:, self.latent_size :])
        return self.latent(state[:, : self.latent_size]), state

    def advance(self, inputs: Tensor, state: Tensor) -> Tensor:
        """The next state, from the inner encoder's output."""
        if isinstance(self.cell, nn.GRUCell):
            return self.cell.forward(inputs, state)
        hidden, cell_state = state.chunk(2, dim=1)
        return torch.cat(self.cell.forward(inputs, (hidden, cell_state)), dim=1)

    def unroll(self, inputs: Tensor, start: Tensor, first: Tensor) -> Tensor:
        """The state after each row, for sequences that lie end to end.

        `inputs` are the inner encoder's outputs. `start` has each sequence's state before its first
        row, and `first` marks the rows that begin an episode.
        """
        by_time = inputs.view(len(start), -1, inputs.shape[1]).unbind(1)
        carried = (~first).to(inputs.dtype).view(len(start), -1, 1).unbind(1)
        state, states = start, []
        for own, kept in zip(by_time, carried, strict=True):
            state = self.advance(own, state * kept)
            states.append(state)
        return torch.stack(states, dim=1).flatten(0, 1)

    def probed_layers(self) -> dict[str, nn.Module]:
        layers = getattr(self.inner, "probed_layers", dict)() | {"before memory": self.inner}
        if isinstance(self.cell, nn.LSTMCell):
            layers["cell state"] = self.cell_state
        return dict(layers)
