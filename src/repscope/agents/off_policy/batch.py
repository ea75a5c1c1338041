"""One update's transitions, as the actor or the critic of an off-policy agent sees them."""

from functools import cached_property
from typing import final

import torch
from torch import Tensor

from repscope.agents.batch import SampleBatch, with_newest
from repscope.agents.off_policy.model import SoftActorCritic
from repscope.agents.off_policy.views import Views
from repscope.agents.sample import Sample
from repscope.agents.terms import standardise
from repscope.components.observations import Tensors
from repscope.errors import UserError
from repscope.networks.features import FeatureEncoder, TwinQEncoder
from repscope.networks.policies import SquashedGaussian


@final
class ReplayBatch(SampleBatch):
    """Set `features` if they are known, to save computing them."""

    _encoder: FeatureEncoder

    def __init__(
        self,
        sample: Sample,
        views: Views,
        model: SoftActorCritic,
        encoder: FeatureEncoder,
        target: FeatureEncoder,
    ) -> None:
        super().__init__(sample, encoder, target, chunk_size=0)
        self._views, self._model = views, model

    @property
    def views(self) -> list[Tensors]:
        return self._views.current

    @property
    def next_view(self) -> Tensors:
        return self._views.next[0]

    @cached_property
    def features(self) -> Tensor:
        """What the heads take of the first view."""
        with torch.enable_grad():
            return self._encoder.whole(self.views[0])

    @cached_property
    def advantages(self) -> Tensor:
        model, view, states = self._model, self.views[0], self.sample.states
        with torch.no_grad():
            policy = model.policy(model.actor_encoder.whole(view), states)
            features = model.critic.encoder.whole(view)
            taken, fresh = (
                model.critic.q(features, actions, states).amin(dim=0)
                for actions in (self.actions, policy.sample(self.sample.generator("advantages")))
            )
        return standardise(taken - fresh)

    def policy(self, latents: Tensor) -> SquashedGaussian:
        if self._encoder is not self._model.actor_encoder:
            raise UserError("the critic's latents have no policy. Put this objective on the actor.")
        return self._model.policy(with_newest(self.features, latents), self.sample.states)

    def value(self, latents: Tensor) -> Tensor:
        critic = self._model.critic
        if self._encoder is not critic.encoder:
            raise UserError("the actor's latents have no value. Put this objective on the critic.")
        if isinstance(critic.encoder, TwinQEncoder):
            raise UserError(
                "this objective needs Q as a function of the latent, but this critic takes the "
                "action in its first layer. Set agent.early_action=false."
            )
        features = with_newest(self.features, latents)
        return critic.q(features, self.actions, self.sample.states).amin(dim=0)
