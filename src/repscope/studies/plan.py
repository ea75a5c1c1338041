"""From a study to its runs, each fully resolved before any starts."""

from collections import Counter
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from repscope import user_code
from repscope.config import code
from repscope.config.experiment import Experiment, layered, resolve
from repscope.dotted import Keys
from repscope.errors import UserError, unknown
from repscope.files import check_is_folder
from repscope.runs.branching import trunk
from repscope.runs.training import as_begun, is_complete
from repscope.runs.transfer import source_folders
from repscope.settings import listed
from repscope.store.folder import RunFolder
from repscope.store.manifest import Manifest, RunName
from repscope.store.results import Stamp
from repscope.store.saved_results import (
    EVALUATION,
    INFORMATION,
    INTERVENTION,
    SALIENCY,
    ResultKind,
    why_outdated,
)
from repscope.store.status import RunStatus, run_status
from repscope.studies.methods import MAX_RUNS, Method, study_methods
from repscope.studies.recipe import Best, Recipe
from repscope.studies.study import BUILT_IN, Study, check_distinct, read_study
from repscope.studies.tuning import best_points
from repscope.user_code import Pins


@dataclass(frozen=True)
class Job:
    """One run of a study."""

    name: RunName
    experiment: Experiment
    folder: RunFolder
    given: frozenset[str] = frozenset()
    """The keys that the study names for it."""

    def status(self) -> RunStatus:
        return run_status(self.folder, self.name)

    def sources(self) -> list[Path]:
        """The runs whose weights it starts from."""
        return [path for _, path in source_folders(self.experiment.config, self.folder).values()]

    def is_done(self) -> bool:
        """Whether it is trained, evaluated and measured as asked. Another experiment is refused."""
        if (found := self.status()).state == "damaged":
            return False
        if not is_complete(self.folder, asked := as_begun(self.experiment, self.folder).config):
            return False
        if not (found.state == "finished" and found.config):
            return False
        step, erase = found.config.result_step, listed(asked.intervention.erase)
        wanted: list[tuple[ResultKind[Any], Stamp | None]] = [
            (EVALUATION, found.evaluation),
            (INFORMATION, found.information),
        ]
        if asked.saliency.after_training:
            wanted.append((SALIENCY, found.saliency))
        if erase:
            erased = found.interventions["erased"] if found.interventions else {}
            wanted.append(
                (INTERVENTION, found.interventions if erased.keys() >= {*erase} else None)
            )
        return all(
            result and not why_outdated(result, step, kind.settings(asked))
            for kind, result in wanted
        )


Group = list[Job]
"""What one worker does: a run, with those that share its training or start from its weights."""


def grouped(jobs: list[Job]) -> list[Group]:
    """The jobs, in the order of each group's first. In a group, a source precedes its takers."""
    by_folder = {job.folder.path.resolve(): job for job in jobs}
    groups: dict[object, Group] = {}
    placed: dict[RunName, Group] = {}

    def place(job: Job) -> Group:
        if job.name not in placed:
            placed[job.name] = group = groups.setdefault(
                trunk(job.experiment.config) or job.name, []
            )
            for source in (by_folder[path] for path in job.sources() if path in by_folder):
                if (other := place(source)) is not group:
                    group[:0] = other
                    for key in [key for key, each in groups.items() if each is other]:
                        groups[key] = group
                    placed.update({each.name: group for each in other})
            group.append(job)
        return placed[job.name]

    for job in jobs:
        place(job)
    return list({id(group): group for group in groups.values()}.values())


@dataclass(frozen=True)
class Plan:
    """Every run that one command asks for."""

    manifest: Manifest
    out: Path
    jobs: list[Job]
    recipe: Recipe
    file: bytes | None
    """The study file, as it was read."""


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
    best_of: str | Path | Best | None = None,
    copy: Path | None = None,
    pins: Pins | None = None,
) -> Plan:
    """The runs, seed by seed, so that a study stopped early has whole seeds to report.

    A `copy` of the study file is read in its place.
    """
    path, study = read_study(copy or source)
    file = path.read_bytes() if path.is_file() else None
    if isinstance(source, Path) or (file is not None and source not in BUILT_IN):
        source = str(Path(source).absolute())
    path, pins = BUILT_IN.get(source, Path(source)), pins or Pins({})
    named = {k: v for k, v in code.references(overrides).items() if user_code.is_trusted(v)}
    recipe = Recipe(
        source=source,
        scale=scale,
        overrides=overrides,
        sweep=sweep or {},
        best=best_of if isinstance(best_of, Best) else None,
        pins={},
        origins={key: user_code.unpinned(value) for key, value in named.items()},
    )
    tuning = None if best_of is None or isinstance(best_of, Best) else Path(best_of)
    with user_code.pinning(pins):
        manifest, jobs = _expand(path, study, out, recipe, tasks, methods, seeds, tuning)
    recipe.pins = pins.known
    return Plan(manifest, out, jobs, recipe, file)


def _expand(
    path: Path,
    study: Study,
    out: Path,
    recipe: Recipe,
    tasks: Sequence[str] | None,
    methods: Sequence[str] | None,
    seeds: Sequence[int] | None,
    tuning: Path | None,
) -> tuple[Manifest, list[Job]]:
    scale = recipe.scale
    check_is_folder(out)
    if RunFolder(out).holds_run():
        raise UserError(f"{out} holds a single run. Choose another --out for the study.")
    default_task = layered({"preset": study.preset}, scale, {}).env.task
    tasks = (study.tasks or [default_task]) if tasks is None else tasks
    seeds = study.seeds if seeds is None else seeds
    named = list(study.methods) if methods is None else methods
    for kind, chosen in {"tasks": tasks, "methods": named, "seeds": seeds}.items():
        if not len(chosen):
            raise UserError(f"no {kind} are named.")
    _check_count(named, tasks, seeds)
    for kind, chosen in {"tasks": tasks, "methods": named, "seeds": seeds}.items():
        check_distinct(kind, chosen)

    pinned = {task: code.pinned({"env.task": task}, path.parent) for task in tasks}
    first = pinned[tasks[0]]
    every = study_methods(study, path.parent, scale, recipe.overrides, first, recipe.sweep)
    description = study.description
    if tuning:
        if study.tune_on == "test":
            raise UserError(
                "the test split cannot choose a setting, as its score would then be too good. "
                f"Remove tune_on from {path}."
            )
        bases = {every[point].base for name in named for point in _points_of(name, every)}
        own = first | {"seed": seeds[0]}
        tuned = {k: (v, _resolve(v, own, scale)) for k, v in every.items() if v.base in bases}
        points, how = best_points(tuned, tuning, out, seeds)
        recipe.best = Best(points=points, how=how)
    if best := recipe.best:
        bases = {every[point].base for point in best.points if point in every}
        every = {k: v for k, v in every.items() if k in best.points or v.base not in bases}
        description = f"{description} {best.how}".strip()
    chosen_methods = list(dict.fromkeys(each for name in named for each in _points_of(name, every)))
    _check_count(chosen_methods, tasks, seeds)
    jobs = []
    for seed, task, name in product(seeds, tasks, chosen_methods):
        try:
            experiment = _resolve(every[name], pinned[task] | {"seed": seed}, scale)
        except UserError as error:
            raise UserError(f"method {name}: {error}") from None
        run = RunName(name, task, experiment.config.seed)
        given = frozenset([*every[name].keys, *every[name].overrides])
        jobs.append(Job(run, experiment, RunFolder(run.path(out)), given))
    swept = {} if best else {name: each for name, each in every.items() if each.values}
    manifest = Manifest(
        name=path.stem,
        description=description,
        baseline=_points_of(study.baseline or next(iter(study.methods)), every)[0],
        normalise=study.normalise,
        runs=[job.name for job in jobs],
        published=study.published,
        methods=list(every),
        sweeps={name: {"method": e.base, "values": e.values} for name, e in swept.items()},
        test=study.test,
        headline=study.headline,
        labels=_labels(study, every, short=bool(best)),
        math=study.math,
    )
    return manifest, jobs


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
    if (count := len(methods) * len(tasks) * len(seeds)) > MAX_RUNS:
        raise UserError(
            f"{len(methods):,} methods × {len(tasks):,} tasks × {len(seeds):,} seeds are {count:,} "
            f"runs, and one command takes at most {MAX_RUNS:,}. Narrow it with --methods, --tasks "
            "or --seeds."
        )


def _points_of(name: str, methods: dict[str, Method]) -> list[str]:
    """A swept method's name stands for all its points."""
    if found := [each for each, method in methods.items() if name in (each, method.base)]:
        return found
    raise unknown("method", name, {*methods, *(each.base for each in methods.values())})


def _resolve(method: Method, own: Keys, scale: str) -> Experiment:
    """A run that is named by a swept value must have it, unless it is only a smoke test."""
    experiment = resolve(method.keys | own, scale, method.overrides)
    if method.values and scale == "small":
        keys, uncapped = (
            experiment.config.flat(),
            layered(method.keys | own, "paper", method.overrides),
        )
        for key in (key for key in method.values if keys.get(key) != uncapped.flat().get(key)):
            raise UserError(f"the small scale caps {key} at {keys[key]}. Sweep it at paper scale.")
    return experiment
