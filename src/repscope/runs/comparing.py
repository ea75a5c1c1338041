"""Several agents' encoders, measured on the same observations."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from repscope.analysis.data.rows import Rows, draw_rows, pool_rows
from repscope.analysis.data.transitions import Transitions
from repscope.analysis.encoding.latents import named_encoders
from repscope.analysis.encoding.layers import Layers, find_layers
from repscope.analysis.encoding.saved import saved_latents
from repscope.analysis.geometry.similarity import save_similarity
from repscope.analysis.measuring.measurer import Measurer, Settings
from repscope.analysis.measuring.metrics import check_request
from repscope.analysis.measuring.notebook import as_table
from repscope.components.seeding import derive_seed
from repscope.components.settings import listed
from repscope.config.experiment import layered
from repscope.config.footprint import check_fits
from repscope.config.keys import Override, read_overrides
from repscope.config.runtime import RuntimeSettings
from repscope.config.schema import Config
from repscope.config.sections import MeasurementSettings
from repscope.errors import UserError
from repscope.evaluation.measurement import chosen_layers, play
from repscope.networks.pretrained import short_name
from repscope.runs.run import Run, load_run
from repscope.store.results import ComparisonResult
from repscope.system.files import check_image_path

Source = Run | str | Path | Transitions

_SAME = ("preset", "env.task", "env.num_levels", "env.difficulty")
"""The keys in which runs must agree, for a level or an observation to mean one thing."""


def compare(
    *sources: Source,
    encoders: Mapping[str, Any] | None = None,
    settings: Sequence[Override] = (),
    discount: float | None = None,
    layers: Layers = False,
    seed: int = 0,
    out: str | Path | None = None,
) -> ComparisonResult:
    """Measure every encoder on the same rows: an equal share from each agent's play.

    The result is as from `measure`, without shuffles or factors. `result["cka"]` has the
    similarity of every pair.

    Args:
        sources: Runs or their folders, which bring their play and their encoders, named as in
            `RUN/actor`. Or `Transitions`, from any other agent.
        encoders: More encoders, by name, as for `measure`.
        settings: `measurement.*` and `runtime.*` keys, such as `["measurement.rows=1024"]`. The
            others are those of the first run.
        discount: γ, for V. By default the first run's, or 0.99.
        layers: As for `measure`.
        seed: The seed of the play, the draw and the folds.
        out: A PNG file for the picture of the similarities.

    Examples:
        >>> run = repscope.train("assembly", out="runs/first", scale="smoke")
        >>> result = repscope.compare(run, encoders={"pixels": torch.nn.Flatten()})
        >>> 0 < result["cka"]["pixels"]["first/shared"] < 1
        True
    """
    if not sources:
        raise UserError("name at least one run, or give Transitions.")
    if out is not None:
        check_image_path(Path(out))
    opened = [load_run(each) if isinstance(each, str | Path) else each for each in sources]
    runs = _named([each for each in opened if isinstance(each, Run)])
    others = [each for each in opened if not isinstance(each, Run)]
    if not all(isinstance(each, Transitions) for each in others):
        raise UserError(
            "compare takes runs, their folders or Transitions. Pass models as encoders=."
        )
    settings = [settings] if isinstance(settings, str | Mapping) else settings
    result = compare_named(runs, others, encoders or {}, settings, discount, layers, seed)
    if out is not None:
        save_similarity(Path(out), result["cka"])
    return as_table(result)


def compare_named(
    runs: dict[str, Run],
    others: list[Transitions],
    encoders: Mapping[str, Any],
    settings: Sequence[Override],
    discount: float | None,
    layers: Layers,
    seed: int,
) -> ComparisonResult:
    """`compare`, for runs that have their names."""
    configs = {name: run._overridden(tuple(settings), "measurement") for name, run in runs.items()}
    first = _first_of_one_environment(configs)
    measurement, runtime = (first.measurement, first.runtime) if first else _alone(settings)
    own = {
        f"{name}/{role}": each for name, run in runs.items() for role, each in run.encoders.items()
    }
    discount = (first.agent.discount if first else 0.99) if discount is None else discount
    check_request(encoders, discount, rows=measurement.rows, seed=seed)
    pretrained = {short_name(name): name for name in listed(measurement.references)}
    channels = first.env.spaces().observations.frame_channels if first else others[0].frame_channels
    extra = named_encoders(pretrained | dict(encoders), runtime.torch_device(), channels)
    every = own | extra
    if not every:
        raise UserError('there is no encoder to compare. Add encoders={"name": encoder}.')
    layers = layers or chosen_layers(measurement)
    inside = find_layers(every, layers)
    if len(runs) + len(others) > 1 and not all(map(callable, every.values())):
        raise UserError("saved latents are of one set of steps, so compare them on that alone.")

    def rows_of(source: Run | Transitions, own_seed: int) -> Rows:
        if isinstance(source, Run):
            config = source._overridden(tuple(settings), "measurement")
            config = config.model_copy(update={"measurement": measurement})
            check_fits(config, training=False, measuring=True)
            with source._working(config) as agent:
                source, _ = play(agent, source._as_trained(config), own_seed)
        saved = saved_latents(every, source, inside)
        return draw_rows(source, measurement.rows, discount, own_seed, saved=saved)

    sources: list[Run | Transitions] = [*runs.values(), *others]
    with runtime.applied():
        parts = [rows_of(each, derive_seed(seed, "compare", i)) for i, each in enumerate(sources)]
        rows, asked = (
            pool_rows(parts, measurement.rows),
            measurement.rows // len(parts) * len(parts),
        )
        estimates = Settings(measurement.neighbours, 0, seed)
        measurer = Measurer(rows, asked, estimates, runtime.torch_device(), probes=True)
        measured = measurer.measure(every, None, observation=True, layers=inside)
    steps = {name: run.step for name, run in runs.items()}
    return cast(
        ComparisonResult, {"steps": steps, "settings": measurement.model_dump(), **measured}
    )


def _named(runs: list[Run]) -> dict[str, Run]:
    """By the parts of their paths that differ; and by step, if one run comes at several."""
    paths = [run.path.resolve().parts for run in runs]
    common = set.intersection(*map(set, paths)) if paths else set()
    kept = [[part for part in each if part not in common] or each[-1:] for each in paths]
    names = ["/".join(each) for each in kept]
    names = [
        f"{n}@{run.step}" if names.count(n) > 1 else n for n, run in zip(names, runs, strict=True)
    ]
    if len(set(names)) < len(names):
        raise UserError(f"a run is named twice: {', '.join(str(run.path) for run in runs)}.")
    return dict(zip(names, runs, strict=True))


def _first_of_one_environment(configs: dict[str, Config]) -> Config | None:
    for key in _SAME:
        values = {name: config.flat().get(key) for name, config in configs.items()}
        if len(set(values.values())) > 1:
            listed = ", ".join(f"{value} in {name}" for name, value in values.items())
            raise UserError(
                f"runs compare only in one environment, but {key} is {listed}. Train them with the "
                "same env keys."
            )
    return next(iter(configs.values()), None)


def _alone(overrides: Sequence[Override]) -> tuple[MeasurementSettings, RuntimeSettings]:
    """The settings of a comparison without a run."""
    config = layered({"preset": "assembly"}, "paper", read_overrides(overrides))
    return config.measurement, config.runtime
