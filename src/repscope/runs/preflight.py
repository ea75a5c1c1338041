"""Finding what would stop a run before anything is written, not hours in."""

from repscope.analysis.encoding.layers import find_layers
from repscope.components.seeding import seeded_torch
from repscope.components.settings import listed
from repscope.config import code
from repscope.config.building import build_config
from repscope.config.experiment import Experiment
from repscope.config.footprint import check_fits
from repscope.config.schema import Config
from repscope.errors import UserError
from repscope.evaluation.intervention import check_variable
from repscope.evaluation.measurement import chosen_layers, references
from repscope.system.messages import logger
from repscope.user_code import is_pretrained


def preflight(config: Config, *, measuring: bool) -> None:
    """Check the device, the memory and both splits, and try a user's code on one update."""
    check_fits(config, measuring=measuring)
    check_environment(config)
    references(config)
    if config.measurement.layers:
        find_layers(config.make_agent().encoders(), chosen_layers(config.measurement))
    own_code = code.references(config.flat())
    if own_code:
        rehearse(config, real_minibatch=any(key.endswith(".class") for key in own_code))
    if is_pretrained(config.agent.encoder) and config.agent.augments:
        logger.warning(
            f"{config.agent.name} augments its images, so {config.agent.encoder} encodes "
            "them anew in each update. With plain sac, each frame is encoded once."
        )
    missed = config.untrained_parts
    if missed:
        event, key = (
            ("shifts", "shift.step") if config.correlation_shift_step else ("ends", "steps")
        )
        logger.warning(f"{config.label} {event} before its {missed}, or raise {key}.")
    shift = config.shift.step
    if shift and not config.correlation_shift_step:
        logger.info(
            f"note: the run ends at step {config.total_steps:,}, so it has no shift at {shift:,}."
        )


def note_reduced_rates(experiment: Experiment) -> None:
    """Say which learning rates are not the published ones because of the scale."""
    rates = [
        f"{key} is {used:g} in place of {published:g}"
        for key, (published, used) in experiment.reduced_rates.items()
    ]
    if rates:
        logger.info(
            f"note: at {experiment.scale} scale, {' and '.join(rates)}. "
            "At reduced sizes the published rates collapse the features."
        )


def rehearse(config: Config, *, real_minibatch: bool) -> None:
    """Train a copy of the agent up to its first update."""
    keys = config.agent.rehearsal(config.env.num_envs, real_minibatch=real_minibatch)
    rehearsal = build_config(config.flat() | keys | {"runtime.compile": False})
    with seeded_torch(0), rehearsal.env.build("train", 0, rehearsal.env.num_envs) as env:
        learner = rehearsal.make_learner(env)
        while not learner.collect_and_update().means() and rehearsal.agent.untrained_parts(
            learner.step // rehearsal.steps_per_rollout, rehearsal.env.num_envs
        ):
            pass
        learner.state_dict()


def check_environment(config: Config) -> None:
    """Refuse a test split that cannot be built, and names and a state vector that it lacks."""
    for number, changes in enumerate(config.shift.sequence):
        own, first = config.env_of(number).spaces(), config.env.spaces()
        if own != first:
            raise UserError(
                f"under {changes} of shift.sequence the agent would get {own.observations} and "
                f"take {own.actions}, in the place of {first.observations} and {first.actions}."
            )
    with config.env.build("test", 0, 1) as env:
        env.reset()
        env.targets(listed(config.measurement.targets))
        config.agent.routes(env.spaces)
        if config.measurement.lags != "" and not env.targets(listed(config.measurement.targets)):
            raise UserError(f"measurement.lags needs targets, and {config.env.task} has none.")
        for name in listed(config.intervention.erase):
            check_variable(name, env, config)
