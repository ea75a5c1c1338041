"""A user's module as an encoder, and when its batch normalisation uses which statistics."""

from typing import Any, final

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from repscope import user_code
from repscope.components.observations import (
    ObservationSpace,
    Tensors,
    for_each_entry,
    named,
    unnamed,
)
from repscope.errors import UserError
from repscope.networks.inputs import as_input
from repscope.networks.vectors import entry_of, normalisers_for


@final
class UserEncoder(nn.Module):
    """It is made from the observation's shape, and is given floats in the environment's units.

    With `normalise`, the entries that hold numbers are standardised first.

    Batch normalisation takes a batch's statistics in a loss, and its running ones wherever there
    is no gradient: in acting, and in targets. Only the pass after `track_next_pass` moves them,
    so that no augmented view does.
    """

    def __init__(
        self, reference: str, space: ObservationSpace, options: dict[str, Any], *, normalise: bool
    ) -> None:
        super().__init__()
        self._normalisers = normalisers_for(space) if normalise else {}
        self.normalisers = nn.ModuleList(self._normalisers.values())
        kind, self._space = user_code.load(reference), space
        shape = unnamed({name: entry.shape for name, entry in space.entries.items()})
        try:
            self.module = kind(shape, **options)
            with torch.no_grad():
                latents = self.module.eval()(
                    for_each_entry(lambda own: torch.zeros(2, *own), shape)
                )
        except (TypeError, RuntimeError, AttributeError) as error:
            raise UserError(
                f"the encoder {reference} must be a module that is made from the shape {shape} "
                f"and takes a batch of such observations, but: {error}"
            ) from error
        if not isinstance(latents, Tensor) or latents.ndim != 2 or len(latents) != 2:
            raise UserError(f"the encoder {reference} must give one tensor, [batch, features].")
        self.norms = [each for each in self.modules() if isinstance(each, _BatchNorm)]
        if not all(each.track_running_stats for each in self.norms):
            raise UserError(
                f"the encoder {reference} has batch normalisation without running statistics, so "
                "one env's action would depend on the others. Set track_running_stats=True."
            )
        self.latent_size, self.tracking = latents.shape[1], False
        self.register_buffer("_model", torch.empty(0), persistent=False)
        self.train()

    def forward(self, observations: Tensors) -> Tensor:
        learning, live = torch.is_grad_enabled(), [each for each in self.norms if each.training]
        for norm in live:
            norm.training, norm.track_running_stats = learning, self.tracking
        self.tracking = self.tracking and not learning
        try:
            latent: Tensor = self.module(self._inputs(named(observations)))
        finally:
            for norm in live:
                norm.training = norm.track_running_stats = True
        return latent

    def _inputs(self, given: dict[str, Tensor]) -> Tensors:
        """Copies, since the module may write to them."""
        inputs = {}
        for name in self._space.entries:
            values = as_input(entry_of(given, name), self.get_buffer("_model"))
            if name in self._space.images:
                values = self._space.images[name].in_own_units(values)
            if name in self._normalisers:
                values = self._normalisers[name](values.flatten(1)).view_as(values)
            inputs[name] = values.clone() if values is given[name] else values
        return unnamed(inputs)


def track_next_pass(network: nn.Module) -> None:
    """Let the next pass with gradient move the running statistics, if there are any."""
    for each in _with_norms(network):
        each.tracking = True


def couples_rows(network: nn.Module) -> bool:
    """Whether a row's latent in a loss depends on the other rows, so that chunks would differ."""
    return any(norm.training for each in _with_norms(network) for norm in each.norms)


def _with_norms(network: nn.Module) -> list[UserEncoder]:
    return [each for each in network.modules() if isinstance(each, UserEncoder) and each.norms]
