"""Finding what would stop a run before anything is written, not hours in."""

import math

from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.dotted import Keys
from repscope.progress import say
from repscope.runs import code
from repscope.runs.agents import make_learner
from repscope.runs.config import Config, build_config
from repscope.runs.footprint import check_fits
from repscope.seeding import seeded_torch

_REHEARSAL = {
    "agent.random_steps": 4,
    "agent.batch_size": 4,
    "agent.buffer_size": 8,
    "agent.rollout_length": 8,
    "agent.minibatches": 1,
    "agent.auxiliary_period": 1,
    "agent.auxiliary_rollouts": 1,
    "agent.auxiliary_epochs": 1,
    "agent.auxiliary_minibatch_rollouts": 1,
    "actor.epochs": 1,
    "critic.epochs": 1,
}


def preflight(config: Config, *, measuring: bool) -> None:
    """Check the device, the memory and both splits, and try a user's code on one update."""
    check_fits(config, measuring=measuring)
    with config.env.build("test", 0, 1) as env:
        env.reset()
    if code.references(config.flat()):
        rehearsal = build_config(config.flat() | _rehearsal_keys(config))
        with seeded_torch(0), rehearsal.env.build("train", 0, rehearsal.env.num_envs) as env:
            learner = make_learner(rehearsal, env)
            while not learner.advance():
                pass
            learner.state_dict()
    if config.misses_auxiliary_phase:
        say(
            f"warning: {config.label} ends before its first auxiliary phase, so no objective or "
            "auxiliary loss will act. Raise steps, or lower agent.auxiliary_period."
        )
    agent, shift = config.agent, config.shift.step
    if (
        isinstance(agent, OffPolicySettings)
        and config.result_step <= agent.random_steps * config.steps_per_rollout
    ):
        event, key = ("shifts", "shift.step") if config.shift_step else ("ends", "steps")
        say(
            f"warning: {config.label} {event} before its first update. "
            f"Raise {key}, or lower agent.random_steps."
        )
    if shift and not config.shift_step:
        say(f"note: the run ends at step {config.total_steps:,}, so it has no shift at {shift:,}.")


def _rehearsal_keys(config: Config) -> Keys:
    """The shortest way to an update. A user's objective gets a minibatch of the real size."""
    agent, num_envs = config.agent, config.env.num_envs
    keys = _REHEARSAL | {"env.num_envs": min(2, num_envs)}
    if not any(key.endswith(".class") for key in code.references(config.flat())):
        return keys
    if isinstance(agent, OffPolicySettings):
        return keys | {
            "agent.batch_size": agent.batch_size,
            "agent.random_steps": min(agent.random_steps, 2 * agent.batch_size),
            "agent.buffer_size": min(agent.buffer_size, 2 * agent.batch_size),
        }
    keys["agent.rollout_length"] = agent.rollout_length
    if agent.has_auxiliary_phase:
        rollouts = agent.auxiliary_minibatch_rollouts
        return keys | {"env.num_envs": rollouts, "agent.auxiliary_minibatch_rollouts": rollouts}
    part = math.gcd(num_envs, agent.minibatches)
    return keys | {"env.num_envs": num_envs // part, "agent.minibatches": agent.minibatches // part}
