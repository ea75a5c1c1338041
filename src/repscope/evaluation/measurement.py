"""Measuring a run's encoders."""

from functools import partial
from pathlib import Path
from typing import cast

from torch import nn

from repscope.agents.interface import Agent, Policy, device_of
from repscope.analysis.data.collecting import collect
from repscope.analysis.data.rows import draw_rows
from repscope.analysis.data.transitions import Transitions
from repscope.analysis.encoding.latents import encode_parts
from repscope.analysis.encoding.layers import Names, find_layers
from repscope.analysis.encoding.models import Model
from repscope.analysis.measuring.by_neighbours import Neighbours
from repscope.analysis.measuring.by_probes import Prober
from repscope.analysis.measuring.metrics import OBSERVATION, generalisation_bound, measure
from repscope.analysis.results import Measurement
from repscope.components.seeding import derive_seed
from repscope.components.settings import listed
from repscope.config.footprint import check_fits
from repscope.config.schema import Config
from repscope.config.sections import MeasurementSettings
from repscope.errors import UserError
from repscope.networks.pretrained import PretrainedEncoder, short_name
from repscope.store.results import Evaluation, Generalisation, RunMeasurement
from repscope.store.weights import load_weights
from repscope.system.messages import logger
from repscope.system.progress import progress


def measure_model(agent: Agent, config: Config, snapshots: dict[int, Path]) -> RunMeasurement:
    """The metrics of the model's encoders, and of all that they are read against."""
    check_fits(config, training=False, measuring=True)
    untrained = next(iter(config.make_agent().encoders().values()))
    config.runtime.prepare(untrained)
    settings, seed = config.measurement, derive_seed(config.seed, "measurement")
    layers = chosen_layers(settings)
    inside = dict.fromkeys(find_layers(agent.encoders(), layers), layers)  # of trained ones only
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
    encoders = agent.encoders() | {"untrained": untrained} | pretrained
    measured = on_rows(encoders, shuffles=settings.shuffles, layers=inside)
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
                found = on_rows(earlier.encoders(), shuffles=0, observation=False, factors=False)
                result["snapshots"][str(step)] = found["encoders"]
                task.advance()
    return result


def measure_in_training(agent: Agent, config: Config) -> dict[str, float]:
    """The four metrics of the model's own encoders, to log: by probes, and by neighbours."""
    settings, seed = config.measurement, derive_seed(config.seed, "measurement")
    transitions, _ = play(agent, config, seed)
    seed = derive_seed(seed, "rows")
    rows = draw_rows(transitions, settings.rows, config.agent.discount, seed)
    neighbours = Neighbours(rows, device_of(agent), logger.info, k=settings.neighbours)
    prober, logged = Prober(rows, seed, lambda note: None), {}
    for name, parts in encode_parts(agent.encoders(), prober.images).items():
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
        encoder = PretrainedEncoder(name, config.env.spaces().frame_channels)
        found[short] = encoder.to(config.runtime.torch_device())
    return found


def chosen_layers(settings: MeasurementSettings) -> Names:
    return listed(settings.layers) if isinstance(settings.layers, str) else settings.layers


def play(
    agent: Agent, config: Config, seed: int, *, probes: bool = True
) -> tuple[Transitions, dict[str, Model]]:
    """The steps to measure on, from the training levels; and any optimal encoders."""
    settings, policy = config.measurement, Policy(agent, derive_seed(seed, "actions"))
    with config.env.build("train", seed, settings.num_envs) as env:
        return collect(
            env,
            policy,
            steps=settings.steps,
            min_rows=settings.rows,
            level_rows=settings.rows if probes else 0,
            info=listed(settings.targets),
        ), env.optimal_encoders()
