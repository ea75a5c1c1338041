"""Proximal feature optimisation (Moalla et al., 2024): a trust region for the features too.

loss = mean over rows and units of (φ(o) − φ_old(o))²,
where φ is the last hidden layer's pre-activations, and φ_old those of the network that played
"""

import torch
from torch import Tensor, nn

from repscope import Batch, Host, Progress, Treatment, UserError
from repscope.toolkit import NonNegative, Rule, activations_of, frozen_copy, in_evaluation_mode


class Pfo(Treatment):
    """Penalise the change in the pre-activations since the rollout was played."""

    families = ("on-policy",)
    preset_defaults = (Rule({"weight": 1.0}, {"activation": "tanh"}),)

    class Settings(Treatment.Settings):
        weight: NonNegative = 10.0
        """The loss's weight. As published, it is 10 with ReLU and 1 with tanh."""
        all_layers: bool = False
        """Penalise the change in every hidden layer, and not only in the last."""

    settings: Settings

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host)
        self.old = frozen_copy(host.network)

    def before_rollout(self, progress: Progress) -> dict[str, Tensor]:
        self.old.load_state_dict(self.host.network.state_dict())
        return {}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        if batch.is_auxiliary:  # whose purpose is to move the features
            return {}
        with in_evaluation_mode(self.host.network):
            change = self.preactivations(self.host.network, batch) - self.preactivations(
                self.old, batch
            )
        return {"loss": change.square().mean()}

    def preactivations(self, network: nn.Module, batch: Batch) -> Tensor:
        """[rows, units]. Of a shared network, the other role's head is left out."""
        other_head = "value_head" if self.host.role == "actor" else "policy_head"
        seen = activations_of(network, batch.outputs)
        layers = [each.before.flatten(1) for each in seen if not each.name.startswith(other_head)]
        if not layers:
            raise UserError(
                "pfo needs an encoder whose nonlinearities are modules, as nn.ReLU() is."
            )
        return torch.cat(layers if self.settings.all_layers else layers[-1:], dim=1)


OBJECTIVE = Pfo
