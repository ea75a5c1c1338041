"""SAC. DrQ and SVEA are SAC with other views of the image."""

from repscope.agents.learner import Family
from repscope.agents.off_policy.agent import OffPolicyAgent
from repscope.agents.off_policy.settings import OffPolicySettings

FAMILY = Family(OffPolicySettings, OffPolicyAgent)
