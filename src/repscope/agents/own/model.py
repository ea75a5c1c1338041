"""A user's agent, with the encoders that the run's keys make for it."""

from typing import final

import torch
from torch import Tensor, nn

from repscope import user_code
from repscope.agents.holdings import check_registered
from repscope.agents.model import AgentModel
from repscope.agents.own.interface import Setup
from repscope.agents.own.settings import OwnSettings
from repscope.envs.contract import Spaces
from repscope.errors import UserError
from repscope.networks.devices import to_device
from repscope.networks.encoders import make_encoder
from repscope.networks.initialisation import INITIALISATIONS
from repscope.seeding import derive_seed, seeded_torch


@final
class OwnModel(AgentModel):
    """All that is saved is under `agent`."""

    def __init__(self, settings: OwnSettings, spaces: Spaces, seed: int) -> None:
        super().__init__()
        self._settings, self._seed, self._encoders = settings, seed, {}
        for name in settings.encoder_names:
            with seeded_torch(derive_seed(seed, "weights", name)):
                self._encoders[name] = encoder = make_encoder(
                    settings.encoder,
                    spaces.shape,
                    spaces.frame_channels,
                    1,
                    INITIALISATIONS["orthogonal"],
                )
        self._setup = Setup(
            actor_encoder=self._encoders[settings.encoder_of("actor")],
            critic_encoder=encoder,
            latent_size=encoder.latent_size,
            actions=spaces.actions,
            discount=settings.discount,
        )
        self.encoders_replaced()

    def encoders_replaced(self) -> None:
        """The agent is made anew, as it may keep copies of them."""
        (kind, options), reference = self._settings.load(), self._settings.reference
        with (
            seeded_torch(derive_seed(self._seed, "agent")),
            user_code.blamed(reference, "__init__"),
        ):
            self.agent = kind(options, self._setup)
        check_registered(self.agent, reference)
        if getattr(self.agent, "actor_encoder", None) is not self._setup.actor_encoder:
            raise UserError(
                f"{reference} must call super().__init__(settings, setup), and keep its encoders. "
                "For another kind, set agent.encoder."
            )

    def encoders(self) -> dict[str, nn.Module]:
        return dict(self._encoders)

    def acting_layer(self) -> nn.Module:
        return self._setup.actor_encoder

    def act(
        self,
        images: Tensor,
        generator: torch.Generator,
        *,
        evaluating: bool,
        states: Tensor | None = None,
    ) -> Tensor:
        with torch.no_grad(), user_code.blamed(self._settings.reference, "act"):
            actions = self.agent.act(
                to_device(images, self.device), generator, evaluating=evaluating
            )
            return torch.as_tensor(actions)
