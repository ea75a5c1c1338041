"""The on-policy family."""

from repscope.agents.learner import Family
from repscope.agents.on_policy.agent import OnPolicyAgent
from repscope.agents.on_policy.settings import OnPolicySettings

FAMILY = Family(OnPolicySettings, OnPolicyAgent)
