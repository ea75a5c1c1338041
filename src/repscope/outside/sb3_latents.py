"""Where each Stable-Baselines3 policy keeps its actor's and its critic's latents."""

from collections.abc import Callable
from typing import Any, final

import torch
from torch import Tensor, nn

from repscope.errors import UserError
from repscope.networks.recurrent import Recurrent


@final
class Latents(nn.Module):
    """Some layers of a policy, behind the preparation of their input."""

    def __init__(
        self, policy: Any, prepare: Callable[[Any], Any], read: Callable[..., Any]
    ) -> None:
        super().__init__()
        self.policy, self._prepare, self._read = policy, prepare, read

    def forward(self, observations: Any, *state: Any) -> Any:
        return self._read(self._prepare(observations), *state)


def encoders_of(policy: Any, prepare: Callable[[Any], Any]) -> dict[str, Any]:
    """`actor` and `critic`, or `shared`, as `measure` takes them."""
    if hasattr(policy, "lstm_actor"):
        return _recurrent(policy, prepare)
    if hasattr(policy, "mlp_extractor"):
        readers = _on_policy(policy)
    elif hasattr(policy, "q_net"):
        network = policy.q_net
        readers = {"shared": lambda o: network.q_net[:-1](_features(network, o))}
    elif hasattr(policy, "actor") and hasattr(policy.critic, "q_networks"):
        readers = _off_policy(policy.actor, policy.critic)
    else:
        raise UserError(
            f"repscope does not know where a {type(policy).__name__} keeps its latents. "
            "Pass its layers to measure as functions."
        )
    return {name: Latents(policy, prepare, read) for name, read in readers.items()}


def fresh_policy(model: Any) -> Any:
    """The model's policy, with new random weights."""
    options = dict(model.policy_kwargs)
    if hasattr(model.policy, "mlp_extractor"):
        options["use_sde"] = model.use_sde
    spaces = model.observation_space, model.action_space
    return model.policy_class(*spaces, model.lr_schedule, **options).to(model.device)


def _features(network: Any, observations: Any) -> Tensor:
    features: Tensor = network.extract_features(observations, network.features_extractor)
    return features


def _role_features(policy: Any, observations: Any, role: int) -> Tensor:
    """The input of the actor's layers (0), or of the critic's (1)."""
    features = policy.extract_features(observations)
    return features if isinstance(features, Tensor) else features[role]


def _on_policy(policy: Any) -> dict[str, Callable[..., Any]]:
    layers = policy.mlp_extractor
    if policy.share_features_extractor and not list(layers.parameters()):
        return {"shared": policy.extract_features}
    return {
        "actor": lambda o: layers.forward_actor(_role_features(policy, o, 0)),
        "critic": lambda o: layers.forward_critic(_role_features(policy, o, 1)),
    }


def _off_policy(actor: Any, critic: Any) -> dict[str, Callable[..., Any]]:
    hidden = actor.latent_pi if hasattr(actor, "latent_pi") else actor.mu[:-2]

    def of_critic(observations: Any) -> Any:
        features = _features(critic, observations)
        middle = features.new_zeros(len(features), critic.action_space.low.size)
        return critic.q_networks[0][:-1](torch.cat([features, middle], dim=1))

    return {"actor": lambda o: hidden(_features(actor, o)), "critic": of_critic}


def _recurrent(policy: Any, prepare: Callable[[Any], Any]) -> dict[str, Any]:
    def through(lstm: nn.LSTM, role: int) -> Recurrent:
        def step(observations: Any, state: tuple[Tensor, ...]) -> Any:
            by_layer = tuple(each.transpose(0, 1).contiguous() for each in state)
            outputs, after = lstm(_role_features(policy, observations, role)[None], by_layer)
            return outputs[0], tuple(each.transpose(0, 1) for each in after)

        initial = (torch.zeros(lstm.num_layers, lstm.hidden_size),) * 2
        return Recurrent(Latents(policy, prepare, step), initial)

    if policy.shared_lstm:
        return {"shared": through(policy.lstm_actor, 0)}
    if policy.lstm_critic is not None:
        return {"actor": through(policy.lstm_actor, 0), "critic": through(policy.lstm_critic, 1)}
    critic = Latents(policy, prepare, lambda o: policy.critic(_role_features(policy, o, 1)))
    return {"actor": through(policy.lstm_actor, 0), "critic": critic}
