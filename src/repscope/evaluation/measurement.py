"""Measuring a run's encoders."""

from functools import partial
from pathlib import Path
from typing import cast

from torch import nn

from repscope.agents.interface import Agent, device_of
from repscope.agents.outside import encoders_of, policy_of
from repscope.analysis.collecting import collect
from repscope.analysis.data.rows import draw_rows
from repscope.analysis.data.transitions import Transitions
from repscope.analysis.encoding.latents import encode_rows
from repscope.analysis.encoding.layers import Names, find_layers
from repscope.analysis.encoding.models import Model
from repscope.analysis.encoding.saved import saved_latents
from repscope.analysis.measuring.by_neighbours import Neighbours
from repscope.analysis.measuring.by_probes import Prober
from repscope.analysis.measuring.measurer import OBSERVATION, generalisation_bound
from repscope.analysis.measuring.metrics import measure
from repscope.analysis.results import Measurement
from repscope.components.seeding import derive_seed
from repscope.components.settings import listed
from repscope.config.footprint import check_fits
from repscope.config.schema import Config
from repscope.config.sections import MeasurementSettings
from repscope.errors import UserError
from repscope.networks.pretrained import PretrainedEncoder, short_name
from repscope.networks.vectors import Normaliser
from repscope.store.results import Evaluation, Generalisation, RunMeasurement
from repscope.store.weights import load_weights
from repscope.system.messages import logger
from repscope.system.progress import progress


def measure_model(agent: Agent, config: Config, snapshots: dict[int, Path]) -> RunMeasurement:
    """The metrics of the model's encoders, and of all that they are read against."""
    check_fits(config, training=False, measuring=True)
    fresh = config.make_agent()
    config.runtime.prepare(fresh)
    _take_statistics(fresh, agent)
    untrained = next(iter(encoders_of(fresh).values()))
    settings, seed = config.measurement, derive_seed(config.seed, "measurement")
    layers = chosen_layers(settings)
    inside = dict.fromkeys(find_layers(encoders_of(agent), layers), layers)  # of trained ones only
    pretrained = references(config)
    transitions, optimal = play(agent, config, seed)
    on_rows = partial(
        measure,
        transitions,
        discount=config.agent.discount,
        rows=settings.rows,
        k=settings.neighbours,
        seed=derive_seed(seed, "rows"),
        device=device_of(agent),
    )
    encoders = encoders_of(agent) | {"untrained": untrained} | pretrained
    lags = [int(each) for each in listed(str(settings.lags))]
    measured = on_rows(encoders, shuffles=settings.shuffles, layers=inside, lags=lags)
    with config.env.build("train", 0, 1) as env:
        result = cast(RunMeasurement, {**measured, "world": env.provenance()})
    transitions.targets = {}
    if optimal:
        result["optimal"] = on_rows(optimal, shuffles=0, observation=False)["encoders"]
    if settings.snapshots:
        result["snapshots"] = {}
        if not snapshots:
            logger.info(
                "note: this run kept no earlier weights. runtime.snapshots sets how many it keeps."
            )
        with progress("measuring over training", len(snapshots), "snapshots") as task:
            for step, file in sorted(snapshots.items()):
                earlier = config.make_agent()
                load_weights(file, earlier)
                config.runtime.prepare(earlier.eval())
                found = on_rows(encoders_of(earlier), shuffles=0, observation=False, factors=False)
                result["snapshots"][str(step)] = found["encoders"]
                task.advance()
    return result


def _take_statistics(untrained: Agent, agent: Agent) -> None:
    """Give an untrained agent the other's normalisation, so that only their weights differ."""
    own = dict(agent.named_modules())
    for name, module in untrained.named_modules():
        if isinstance(module, Normaliser):
            module.load_state_dict(own[name].state_dict())


def measure_in_training(agent: Agent, config: Config) -> dict[str, float]:
    """The four metrics of the model's own encoders, to log: by probes, and by neighbours."""
    settings, seed = config.measurement, derive_seed(config.seed, "measurement")
    transitions, _ = play(agent, config, seed)
    seed = derive_seed(seed, "rows")
    encoders = encoders_of(agent)
    saved = saved_latents(encoders, transitions)
    rows = draw_rows(transitions, settings.rows, config.agent.discount, seed, saved=saved)
    neighbours = Neighbours(rows, device_of(agent), logger.info, k=settings.neighbours)
    prober, logged = Prober(rows, seed, lambda note: None), {}
    for name, parts in encode_rows(encoders, rows).items():
        for metric, probe in prober.metrics(parts).items():
            logged[f"information/{name}/{metric}"] = probe["nats"]
        for metric, nats in neighbours.nats(*parts[:2]).items():
            logged[f"information/{name}/{metric}_neighbours"] = nats
    return logged


def generalisation(
    information: Measurement, evaluation: Evaluation, config: Config
) -> Generalisation:
    """The measured gap between training and test returns, beside its empirical bound."""
    splits, encoders = evaluation["splits"], information["encoders"]
    extremes = [max(-split["min_return"], split["max_return"]) for split in splits.values()]
    largest, bound = max(information["largest_return"], *extremes), None
    level = (encoders.get("actor") or encoders["shared"]).get("level")
    num_levels = config.flat().get("env.num_levels")
    if level and level["nats"] is not None and num_levels:
        bound = generalisation_bound(level["nats"], largest, num_levels)
    gap = splits["train"]["mean_return"] - splits["test"]["mean_return"]
    return {"gap": gap, "empirical_bound": bound, "largest_return": largest}


def references(config: Config) -> dict[str, nn.Module]:
    """The pretrained encoders of `measurement.references`, on the run's device."""
    found: dict[str, nn.Module] = {}
    for name in listed(config.measurement.references):
        short = short_name(name)
        if short in ("actor", "critic", "shared", "untrained", OBSERVATION):
            raise UserError(f"a reference cannot be called {short}. Rename the folder of {name}.")
        space = config.env.spaces().observations
        if not space.image or space.image.range:
            raise UserError(f"{name} takes one image of bytes, and the observation is {space}.")
        encoder = PretrainedEncoder(name, space.frame_channels)
        found[short] = encoder.to(config.runtime.torch_device())
    return found


def chosen_layers(settings: MeasurementSettings) -> Names:
    return listed(settings.layers) if isinstance(settings.layers, str) else settings.layers


def play(
    agent: Agent, config: Config, seed: int, *, probes: bool = True
) -> tuple[Transitions, dict[str, Model]]:
    """The steps to measure on, from the training levels; and any optimal encoders."""
    settings, policy = config.measurement, policy_of(agent, derive_seed(seed, "actions"))
    with config.env.build("train", seed, settings.num_envs) as env:
        return collect(
            env,
            policy,
            steps=settings.steps,
            min_rows=settings.rows,
            level_rows=settings.rows if probes and not config.agent.has_memory else 0,
            info=listed(settings.targets),
        ), env.optimal_encoders()
