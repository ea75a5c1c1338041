"""A user's module as an encoder, and when its batch normalisation uses which statistics."""

from typing import final

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from repscope import user_code
from repscope.errors import UserError
from repscope.networks.inputs import Shape, as_input


@final
class UserEncoder(nn.Module):
    """It is made from the image's shape, and is given floats from 0 to 255.

    Batch normalisation takes a batch's statistics in a loss, and its running ones wherever there
    is no gradient: in acting, and in targets. Only the pass after `track_next_pass` moves them,
    so that no augmented view does.
    """

    def __init__(self, reference: str, shape: Shape) -> None:
        super().__init__()
        kind = user_code.load(reference)
        try:
            self.module = kind(shape)
            with torch.no_grad():
                latents = self.module.eval()(torch.zeros(2, *shape))
        except (TypeError, RuntimeError, AttributeError) as error:
            raise UserError(
                f"the encoder {reference} must be a module that is made from the shape {shape} "
                f"and takes a batch of such images, but: {error}"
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

    def forward(self, images: Tensor) -> Tensor:
        learning, live = torch.is_grad_enabled(), [each for each in self.norms if each.training]
        for norm in live:
            norm.training, norm.track_running_stats = learning, self.tracking
        self.tracking = self.tracking and not learning
        own = as_input(images, self.get_buffer("_model"))
        try:
            latent: Tensor = self.module(
                own.clone() if own is images else own
            )  # it may write there
        finally:
            for norm in live:
                norm.training = norm.track_running_stats = True
        return latent


def track_next_pass(network: nn.Module) -> None:
    """Let the next pass with gradient move the running statistics, if there are any."""
    for each in _with_norms(network):
        each.tracking = True


def couples_rows(network: nn.Module) -> bool:
    """Whether a row's latent in a loss depends on the other rows, so that chunks would differ."""
    return any(norm.training for each in _with_norms(network) for norm in each.norms)


def _with_norms(network: nn.Module) -> list[UserEncoder]:
    return [each for each in network.modules() if isinstance(each, UserEncoder) and each.norms]
