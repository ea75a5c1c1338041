"""What each network minimises in each phase. This is where PPO, PPG and DCPG differ.

H(x, y) = ½·mean((x − y)²), and L_π is the clipped surrogate less the entropy bonus.
The tables leave out the terms' weights.

| policy phase | shared                  | actor                     | critic      |
| ------------ | ----------------------- | ------------------------- | ----------- |
| PPO          | L_π + H(V, R)           | L_π                       | H(V, R)     |
| PPG          | L_π + H(v(sg z), R)     | L_π                       | H(V, R)     |
| DCPG         | L_π + H(V, V_frozen)    | L_π + H(v_aux, v_frozen)  | H(V, R)     |

| auxiliary    | H(V, R) + KL(π_old ‖ π) | H(v_aux, R) + KL          | H(V, R)     |
"""

from repscope.agents.on_policy.batch import RolloutBatch
from repscope.agents.on_policy.equations import clipped_policy_loss, half_squared_error
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.agents.terms import Term, Terms


def policy_phase_terms(settings: OnPolicySettings, batch: RolloutBatch) -> Terms:
    """The loss on the newest rollout."""
    network, features, states = batch.network, batch.features, batch.sample.states
    terms = {} if network.name == "critic" else _policy_terms(settings, batch)
    if settings.algorithm == "dcpg" and network.name != "critic":
        held = half_squared_error(network.value(features, states), batch["frozen_values"])
        terms["delay_loss"] = Term(held, settings.delay_weight)
    elif network.name != "actor":
        if settings.algorithm == "ppg" and network.name == "shared":
            features = features.detach()
        error = half_squared_error(network.value(features, states), batch["returns"])
        terms["value_loss"] = Term(error, settings.value_weight)
    return terms


def auxiliary_phase_terms(settings: OnPolicySettings, batch: RolloutBatch) -> Terms:
    """The loss on the buffer."""
    network, features, states = batch.network, batch.features, batch.sample.states
    values, terms = network.value(features, states), {}
    if network.name == "actor":
        error = half_squared_error(values, batch["actor_returns"])
        terms["auxiliary/distillation_loss"] = Term(error, settings.distillation_weight)
    else:
        error = half_squared_error(values, batch["returns"])
        terms["auxiliary/value_loss"] = Term(error, settings.auxiliary_value_weight)
    if network.name != "critic":
        old, new = network.distribution(batch["old_policy"]), network.policy(features, states)
        terms["auxiliary/clone_loss"] = Term(old.divergence_to(new).mean(), settings.clone_weight)
    return terms


def _policy_terms(settings: OnPolicySettings, batch: RolloutBatch) -> Terms:
    policy = batch.network.policy(batch.features, batch.sample.states)
    log_ratio = policy.log_probability(batch.actions) - batch["log_probabilities"]
    change = log_ratio.detach().expm1()
    return {
        "policy_loss": Term(
            clipped_policy_loss(log_ratio, batch.advantages, settings.clip_range), 1
        ),
        "entropy": Term(policy.entropy().mean(), -settings.entropy_weight),
        "approximate_kl": Term((change - log_ratio.detach()).mean()),
        "clip_fraction": Term((change.abs() > settings.clip_range).float().mean()),
    }
