"""CURL (Laskin et al., 2020): among a batch, pick out another shift of the same image.

logits_ij = f(shift o_i)ᵀ W f̄(another shift of o_j), and the loss is InfoNCE on them
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, layer_norm

from repscope import Batch, Host, Objective
from repscope.toolkit import Count, Positive, Rule


class Curl(Objective):
    """Match each image with another shift of itself, and with no other image."""

    needs = ("target",)
    needs_images = True
    published_algorithm = "sac"
    run_defaults = (Rule({"agent.shifts": True}, {"agent.algorithm": "sac"}),)
    preset_defaults = (Rule({"normalise": True}, {"family": "on-policy"}),)

    class Settings(Objective.Settings):
        learning_rate: Positive = 1e-3
        """The learning rate of CURL's own optimiser, which trains the encoder too."""
        interval: Count = 2
        """Updates of the agent for each update of CURL."""
        normalise: bool = False
        """Give the latents a LayerNorm first, as an on-policy encoder has none of its own."""

    settings: Settings

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host)
        self.bilinear = nn.Parameter(torch.rand(host.latent_size, host.latent_size))
        trained = [self.bilinear, *host.encoder.parameters()]
        self.adam = torch.optim.Adam(trained, settings.learning_rate, fused=True)

    def update(self, batch: Batch) -> dict[str, Tensor]:
        if not batch.every(self.settings.interval):
            return {}
        keys = batch.encode_target(batch.shift(batch.observations, self.host.generator))
        anchors = batch.encode(batch.shifted_observations)
        if self.settings.normalise:
            anchors, keys = (layer_norm(each, each.shape[1:]) for each in (anchors, keys))
        logits = anchors @ self.bilinear @ keys.T
        loss = cross_entropy(logits, torch.arange(len(keys), device=keys.device))
        self.adam.zero_grad()
        torch.autograd.backward(self.settings.weight * loss)
        self.adam.step()
        return {"loss": loss}


OBJECTIVE = Curl
