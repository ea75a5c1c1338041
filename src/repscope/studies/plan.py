"""From a study to its runs, each fully resolved before any starts."""

from collections import Counter
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from repscope import user_code
from repscope.components.dotted import Keys
from repscope.config import code
from repscope.config.experiment import Experiment, layered, resolve
from repscope.errors import UserError, unknown
from repscope.store.folder import RunFolder
from repscope.store.manifest import Command, Manifest, Options, RunName, readable_manifest
from repscope.studies.jobs import Job
from repscope.studies.methods import MAX_RUNS, Method, study_methods
from repscope.studies.study import BUILT_IN, Study, check_distinct, read_study
from repscope.studies.tuning import best_points
from repscope.system.files import check_is_folder
from repscope.user_code.pins import Pins, pinning, unpinned


@dataclass(frozen=True)
class Plan:
    """Every run that one command asks for."""

    manifest: Manifest
    out: Path
    jobs: list[Job]
    file: bytes | None
    """The study file, as it was read."""


class Selection(NamedTuple):
    """The part of a study that a command names. None stands for the study's own."""

    tasks: Sequence[str] | None = None
    methods: Sequence[str] | None = None
    seeds: Sequence[int] | None = None


def make_plan(
    source: str | Path,
    out: Path,
    overrides: Keys,
    *,
    scale: str = "paper",
    tasks: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    sweep: Keys | None = None,
    best_of: str | Path | None = None,
) -> Plan:
    """The plan of a study file, a built-in study or a preset."""
    path, _ = read_study(source)
    if isinstance(source, Path) or (path.is_file() and source not in BUILT_IN):
        source = str(Path(source).absolute())
    command = Command(source, {"scale": scale, "overrides": overrides}, sweep or {})
    tuning = None if best_of is None else Path(best_of)
    return plan_command(command, out, Selection(tasks, methods, seeds), Pins({}), tuning=tuning)


def plan_command(
    command: Command,
    out: Path,
    selection: Selection,
    pins: Pins,
    *,
    copy: Path | None = None,
    tuning: Path | None = None,
) -> Plan:
    """The runs, seed by seed, so that a study stopped early has whole seeds to report.

    A `copy` of the study file is read in its place. `tuning` is the study that `--best-of` names.
    """
    read_from, study = read_study(copy or command.source)
    path = BUILT_IN.get(command.source, Path(command.source))
    check_is_folder(out)
    if RunFolder(out).holds_run():
        raise UserError(f"{out} holds a single run. Choose another --out for the study.")
    tasks, named, seeds = _selected(study, selection, command.options["scale"])
    with pinning(pins):
        task_keys = {task: code.pinned({"env.task": task}, path.parent) for task in tasks}
        methods = _methods(study, path.parent, command, task_keys[tasks[0]])
    if tuning:
        bases = {methods[point].base for name in named for point in _points_of(name, methods)}
        first_run = task_keys[tasks[0]] | {"seed": seeds[0]}
        tuned = {
            name: (method, _resolve(method, first_run, command.options["scale"], {}))
            for name, method in methods.items()
            if method.base in bases
        }
        command.best = best_points(tuned, tuning, out, seeds, study.tune_on)
    if command.best:
        best = command.best["points"]
        bases = {methods[point].base for point in best if point in methods}
        methods = {k: v for k, v in methods.items() if k in best or v.base not in bases}
    points = list(dict.fromkeys(point for name in named for point in _points_of(name, methods)))
    _check_count(points, tasks, seeds)

    earlier, jobs = readable_manifest(out), []
    kept_defaults = earlier.kept_defaults if earlier else {}
    for seed, task, name in product(seeds, tasks, points):
        method, own = methods[name], task_keys[task] | {"seed": seed}
        try:
            scale = command.options_of(name)["scale"]
            experiment = _resolve(method, own, scale, kept_defaults.get(name, {}))
        except UserError as error:
            raise UserError(f"method {name}: {error}") from None
        run = RunName(name, task, experiment.config.seed)
        given = frozenset([*method.keys, *method.overrides])
        jobs.append(Job(run, experiment, RunFolder(run.path(out)), given))
    command.pins = pins.known
    for key, reference in code.references(command.options["overrides"]).items():
        if user_code.is_trusted(reference):
            command.origins.setdefault(key, unpinned(reference))
    manifest = _manifest(path.stem, study, methods, command)
    manifest = replace(manifest, runs=[job.name for job in jobs], kept_defaults=kept_defaults)
    return Plan(manifest, out, jobs, read_from.read_bytes() if read_from.is_file() else None)


def _selected(
    study: Study, selection: Selection, scale: str
) -> tuple[Sequence[str], Sequence[str], Sequence[int]]:
    """The tasks, methods and seeds, with the study's own for any that the command leaves open."""
    tasks, methods, seeds = selection
    if tasks is None:
        tasks = study.tasks or [layered({"preset": study.preset}, scale, {}).env.task]
    methods = list(study.methods) if methods is None else methods
    seeds = study.seeds if seeds is None else seeds
    _check_count(methods, tasks, seeds)
    for kind, chosen in {"tasks": tasks, "methods": methods, "seeds": seeds}.items():
        if not len(chosen):
            raise UserError(f"no {kind} are named.")
        check_distinct(kind, chosen)
    return tasks, methods, seeds


def _methods(study: Study, home: Path, command: Command, task: Keys) -> dict[str, Method]:
    """By name, each with the options that it was last asked for with."""

    def under(options: Options) -> dict[str, Method]:
        return study_methods(
            study, home, options["scale"], options["overrides"], task, command.sweep
        )

    methods = under(command.options)
    for name, options in command.options_by_method.items():
        if name in methods:
            methods[name] = under(options).get(name, methods[name])
    return methods


def _manifest(name: str, study: Study, methods: dict[str, Method], command: Command) -> Manifest:
    best = command.best
    swept = {} if best else {point: each for point, each in methods.items() if each.values}
    return Manifest(
        name=name,
        description=f"{study.description} {best['how']}".strip() if best else study.description,
        baseline=_points_of(study.baseline or next(iter(study.methods)), methods)[0],
        normalise=study.normalise,
        published=study.published,
        methods=list(methods),
        sweeps={point: {"method": e.base, "values": e.values} for point, e in swept.items()},
        test=study.test,
        headline=study.headline,
        band=study.band,
        labels=_labels(study, methods, short=bool(best)),
        math=study.math,
        command=command,
    )


def _labels(study: Study, methods: dict[str, Method], *, short: bool) -> dict[str, str]:
    """A point of a sweep has its method's label and, if it has siblings, its values."""
    alone = Counter(each.base for each in methods.values())
    labels = {
        name: study.labels.get(each.base, each.base)
        + ("" if short and alone[each.base] == 1 else name.removeprefix(each.base))
        for name, each in methods.items()
    }
    return {name: label for name, label in labels.items() if label != name}


def _check_count(methods: Sized, tasks: Sized, seeds: Sized) -> None:
    count = len(methods) * len(tasks) * len(seeds)
    if count > MAX_RUNS:
        raise UserError(
            f"{len(methods):,} methods × {len(tasks):,} tasks × {len(seeds):,} seeds are {count:,} "
            f"runs, and one command takes at most {MAX_RUNS:,}. Narrow it with --methods, --tasks "
            "or --seeds."
        )


def _points_of(name: str, methods: dict[str, Method]) -> list[str]:
    """A swept method's name stands for all its points."""
    found = [each for each, method in methods.items() if name in (each, method.base)]
    if found:
        return found
    raise unknown("method", name, {*methods, *(each.base for each in methods.values())})


def _resolve(method: Method, own: Keys, scale: str, kept_defaults: Keys) -> Experiment:
    """A run that is named by a swept value must have it, unless it is only a smoke test."""
    experiment = resolve(method.keys | own, scale, method.overrides)
    if kept_defaults:
        applying = experiment.config.flat().keys() & kept_defaults.keys()
        kept = {key: kept_defaults[key] for key in applying}
        experiment = resolve(kept | method.keys | own, scale, method.overrides)
    if method.values and scale == "small":
        keys, uncapped = (
            experiment.config.flat(),
            layered(method.keys | own, "paper", method.overrides),
        )
        for key in (key for key in method.values if keys.get(key) != uncapped.flat().get(key)):
            raise UserError(f"the small scale caps {key} at {keys[key]}. Sweep it at paper scale.")
    return experiment
