"""The on-policy family."""

from repscope.agents.learner import Family
from repscope.agents.on_policy.learner import OnPolicyLearner
from repscope.agents.on_policy.model import ActorCritic
from repscope.agents.on_policy.settings import OnPolicySettings

FAMILY = Family(OnPolicySettings, ActorCritic, OnPolicyLearner)
