"""Finding what would stop a run before anything is written, not hours in."""

from repscope.progress import say
from repscope.runs import code
from repscope.runs.config import Config, build_config
from repscope.runs.footprint import check_fits
from repscope.runs.loop import make_learner
from repscope.seeding import seeded_torch

_REHEARSAL = {
    "env.num_envs": 2,
    "agent.rollout_length": 8,
    "agent.minibatches": 1,
    "agent.auxiliary_period": 1,
    "agent.auxiliary_rollouts": 1,
    "agent.auxiliary_epochs": 1,
    "agent.auxiliary_minibatch_rollouts": 2,
    "actor.epochs": 1,
    "critic.epochs": 1,
}


def preflight(config: Config, *, measuring: bool) -> None:
    """Check the device, the memory and both splits, and try a user's code on one tiny update."""
    check_fits(config, measuring=measuring)
    with config.env.build("test", 0, 1) as env:
        env.reset()
    if code.references(config.flat()):
        tiny = build_config(config.flat() | _REHEARSAL)
        with seeded_torch(0), tiny.env.build("train", 0, tiny.env.num_envs) as env:
            make_learner(tiny, env).advance()
    if config.misses_auxiliary_phase:
        say(
            f"warning: {config.label} ends before its first auxiliary phase, so no objective or "
            "auxiliary loss will act. Raise steps, or lower agent.auxiliary_period."
        )
