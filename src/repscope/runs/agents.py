"""A run's networks and its learner, of whichever family it names."""

from repscope.agents.learner import Learner
from repscope.agents.model import AgentModel
from repscope.agents.off_policy.learner import OffPolicyLearner
from repscope.agents.off_policy.model import SoftActorCritic
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.agents.on_policy.learner import OnPolicyLearner
from repscope.agents.on_policy.model import ActorCritic
from repscope.envs.contract import Environment, Spaces
from repscope.networks.chunks import default_chunk_size
from repscope.runs.config import Config


def make_model(config: Config, spaces: Spaces | None = None) -> AgentModel:
    """The networks before any training, on the CPU."""
    spaces = spaces or config.env.spaces()
    if isinstance(config.agent, OffPolicySettings):
        return SoftActorCritic(config.agent, spaces, config.seed)
    return ActorCritic(config.agent, spaces, config.seed)


def make_learner(config: Config, env: Environment) -> Learner:
    """A learner at step 0."""
    agent, seed, device = config.agent, config.seed, config.runtime.torch_device()
    actor, critic = config.actor, config.critic
    if isinstance(agent, OffPolicySettings):
        sac = SoftActorCritic(agent, env.spaces, seed).to(device)
        return OffPolicyLearner(env, sac, agent=agent, actor=actor, critic=critic, seed=seed)
    return OnPolicyLearner(
        env,
        ActorCritic(agent, env.spaces, seed).to(device),
        agent=agent,
        actor=actor,
        critic=critic,
        seed=seed,
        chunk_size=config.runtime.chunk_size or default_chunk_size(env.observation_shape, device),
    )
