"""Users' own algorithms: `agent.class=FILE.py:NAME`."""

from repscope.agents.learner import Family
from repscope.agents.own.learner import OwnLearner
from repscope.agents.own.model import OwnModel
from repscope.agents.own.settings import OwnSettings

FAMILY = Family(OwnSettings, OwnModel, OwnLearner)
