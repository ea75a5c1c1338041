"""SAC from pixels. DrQ and SVEA are SAC with other views of the image."""

from repscope.agents.learner import Family
from repscope.agents.off_policy.learner import OffPolicyLearner
from repscope.agents.off_policy.model import SoftActorCritic
from repscope.agents.off_policy.settings import OffPolicySettings

FAMILY = Family(OffPolicySettings, SoftActorCritic, OffPolicyLearner)
