"""The encoders that an off-policy agent's keys ask for."""

from torch import nn

from repscope import user_code
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.agents.routes import Routes
from repscope.components.observations import Image, ObservationSpace
from repscope.errors import UserError
from repscope.networks.architecture import Architecture
from repscope.networks.encoders import check_suits
from repscope.networks.features import Convolutions, FeatureEncoder, TwinQEncoder
from repscope.networks.pretrained import PretrainedEncoder
from repscope.networks.user_encoders import UserEncoder
from repscope.networks.vectors import Flattened, MlpEncoder


def critic_encoder(
    settings: OffPolicySettings, routes: Routes, action_size: int, style: Architecture
) -> FeatureEncoder:
    space = routes.encoder_space("critic")
    if settings.augments and not space.images:
        subject = "agent.shifts" if settings.algorithm == "sac" else settings.algorithm
        raise UserError(
            f"{subject} augments images, and the observation is {space}. Use agent.algorithm=sac "
            "without shifts; or to train on rendered frames, env.pictures=render."
        )
    if settings.is_plain_mlp:
        check_suits("mlp", space)
        inputs = Flattened(space, normalise=settings.normalise_observations)
        return TwinQEncoder(inputs, action_size, settings.hidden_size, style)
    return _on_trunk(_trunk(settings, space, style), settings, space, style)


def actor_encoder(
    settings: OffPolicySettings, routes: Routes, critics: FeatureEncoder, style: Architecture
) -> FeatureEncoder:
    """The critic's whole encoder, or one on its trunk, or one of the actor's own."""
    if settings.encoder_names == ("shared",):
        return critics
    space = routes.encoder_space("actor")
    trunk = critics.trunk if settings.shared_encoder else _trunk(settings, space, style)
    return (
        FeatureEncoder(trunk) if settings.is_plain_mlp else _on_trunk(trunk, settings, space, style)
    )


def latent_size(settings: OffPolicySettings, style: Architecture) -> int:
    """Of one network's Z."""
    if settings.is_plain_mlp:
        return style.encoder_width or settings.hidden_size
    if settings.encoder == "mlp":  # the width is then that of the trunk's layers
        return settings.latent_size
    return style.encoder_width or settings.latent_size


def _on_trunk(
    trunk: nn.Module, settings: OffPolicySettings, space: ObservationSpace, style: Architecture
) -> FeatureEncoder:
    frame_channels = space.frame_channels if settings.per_frame else 0
    return FeatureEncoder(trunk, latent_size(settings, style), frame_channels)


def _trunk(settings: OffPolicySettings, space: ObservationSpace, style: Architecture) -> nn.Module:
    name = settings.encoder
    if settings.per_frame and not space.image:
        raise UserError(f"agent.per_frame needs an observation that is one image, not {space}.")
    space = space.newest_frame if settings.per_frame else space
    if user_code.is_reference(name):
        normalise = settings.normalise_observations
        return UserEncoder(name, space, style.encoder_options, normalise=normalise)
    check_suits(name, space)

    def image_trunk(image: Image) -> nn.Module:
        if user_code.is_pretrained(name):
            return PretrainedEncoder(name, image.frame_channels).for_stacks(image.shape[0])
        return Convolutions(image.shape, settings.convolutions, settings.channels, style)

    if space.image:
        if style.encoder_depth:
            raise UserError("this encoder has one dense layer. For depth, set agent.convolutions.")
        return image_trunk(space.image)
    return MlpEncoder(
        space,
        lambda image: FeatureEncoder(image_trunk(image), settings.latent_size),
        style,
        width=settings.hidden_size,
        normalise=settings.normalise_observations,
        gain=1.0,
    )
