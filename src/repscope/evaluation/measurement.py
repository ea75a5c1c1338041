"""Measuring a run's encoders."""

from functools import partial
from typing import cast

from repscope.agents.model import AgentModel, Policy
from repscope.analysis.layers import Layers, find_layers
from repscope.analysis.metrics import generalisation_bound, measure
from repscope.analysis.models import Model
from repscope.analysis.results import Measurement
from repscope.analysis.transitions import Transitions, collect
from repscope.config.footprint import check_fits
from repscope.config.schema import Config, MeasurementSettings
from repscope.seeding import derive_seed
from repscope.store.results import Evaluation, Generalisation, RunMeasurement


def measure_model(model: AgentModel, config: Config) -> RunMeasurement:
    """The metrics of the model's encoders, and of all that they are read against."""
    check_fits(config, training=False, measuring=True)
    untrained = next(iter(config.make_model().encoders().values()))
    config.runtime.prepare(untrained)
    find_layers(
        model.encoders(), layers := chosen_layers(config.measurement)
    )  # to refuse it before the work
    measure_on_rows, optimal = _collected(model, config, probes=True)
    encoders = model.encoders() | {"untrained": untrained}
    measured = measure_on_rows(encoders, shuffles=config.measurement.shuffles, layers=layers)
    with config.env.build("train", 0, 1) as env:
        result = cast(RunMeasurement, {**measured, "world": env.provenance()})
    if optimal:
        measure_on_rows.args[0].targets = {}
        result["optimal"] = measure_on_rows(optimal, shuffles=0, observation=False)["encoders"]
    return result


def measure_in_training(model: AgentModel, config: Config) -> dict[str, float]:
    """The neighbours' four estimates for the model's own encoders, without shuffles, to log."""
    measure_on_rows, _ = _collected(model, config, probes=False)
    result = measure_on_rows(model.encoders(), shuffles=0, observation=False, factors=False)
    return {
        f"information/{name}/{metric}": entry["nats"]
        for name, entries in result["encoders"].items()
        for metric, entry in entries.items()
    }


def generalisation(
    information: Measurement, evaluation: Evaluation, config: Config
) -> Generalisation:
    """The measured gap between training and test returns, beside its empirical bound."""
    splits, encoders = evaluation["splits"], information["encoders"]
    extremes = [max(-split["min_return"], split["max_return"]) for split in splits.values()]
    largest, bound = max(information["largest_return"], *extremes), None
    level = (encoders.get("actor") or encoders["shared"]).get("level")
    if level and (num_levels := config.flat().get("env.num_levels")):
        bound = generalisation_bound(level["nats"], largest, num_levels)
    gap = splits["train"]["mean_return"] - splits["test"]["mean_return"]
    return {"gap": gap, "empirical_bound": bound, "largest_return": largest}


def chosen_layers(settings: MeasurementSettings) -> Layers:
    return listed(settings.layers) if isinstance(settings.layers, str) else settings.layers


def play(
    model: AgentModel, config: Config, seed: int, *, probes: bool = True
) -> tuple[Transitions, dict[str, Model]]:
    """The steps to measure on, from the training levels; and any optimal encoders."""
    settings, policy = config.measurement, Policy(model, derive_seed(seed, "actions"))
    with config.env.build("train", seed, settings.num_envs) as env:
        return collect(
            env,
            policy,
            steps=settings.steps,
            min_rows=settings.rows,
            level_rows=settings.rows * probes,
            info=listed(settings.targets),
        ), env.optimal_encoders()


def _collected(
    model: AgentModel, config: Config, *, probes: bool
) -> tuple[partial[Measurement], dict[str, Model]]:
    """`measure`, fixed to one set of the policy's rows; and the environment's optimal encoders."""
    settings, seed = config.measurement, derive_seed(config.seed, "measurement")
    transitions, optimal = play(model, config, seed, probes=probes)
    return partial(
        measure,
        transitions,
        discount=config.agent.discount,
        rows=settings.rows,
        k=settings.neighbours,
        seed=derive_seed(seed, "rows"),
        device=model.device,
        probes=probes,
    ), optimal


def listed(names: str) -> list[str]:
    """The names between the commas."""
    return [name.strip() for name in names.split(",") if name.strip()]
