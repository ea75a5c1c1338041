"""From a study to its runs, each fully resolved before any starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from repscope.config import code
from repscope.config.experiment import Experiment, layered, resolve
from repscope.config.objective_keys import merge, tables
from repscope.dotted import Keys, flatten
from repscope.errors import UserError, unknown
from repscope.files import check_is_folder
from repscope.runs.branching import trunk
from repscope.runs.training import as_begun, is_complete
from repscope.store.folder import RunFolder
from repscope.store.manifest import Manifest, RunName
from repscope.store.status import RunStatus, run_status
from repscope.studies.study import Study, check_distinct, read_study

MAX_RUNS = 10_000
_GRID_KEYS = {"seed": "seeds", "env.task": "tasks", "preset": "preset"}


@dataclass(frozen=True)
class Job:
    """One run of a study."""

    name: RunName
    experiment: Experiment
    folder: RunFolder

    def status(self) -> RunStatus:
        return run_status(self.folder, self.name)

    def is_done(self) -> bool:
        """Whether it is trained, evaluated and measured as asked. Another experiment is refused."""
        if (found := self.status()).state == "damaged":
            return False
        if not is_complete(self.folder, as_begun(self.experiment, self.folder).config):
            return False
        as_asked = found.config and found.experiment_keys() == found.config.experiment_keys()
        return found.state == "finished" and bool(as_asked) and self._has_all(found)

    def _has_all(self, found: RunStatus) -> bool:
        """Whether its measurement has the probes, and any layers and targets that are asked for."""
        asked, saved = self.experiment.config.measurement, found.information
        extras = {"layers": asked.layers, "targets": asked.targets}
        return bool(saved and "geometry" in saved) and all(
            saved and saved["settings"].get(key) == value for key, value in extras.items() if value
        )


Group = list[Job]
"""What one worker does: a run, or several that share their training up to the shift."""


def grouped(jobs: list[Job]) -> list[Group]:
    """The jobs, in the order of each group's first."""
    groups: dict[object, Group] = {}
    for job in jobs:
        groups.setdefault(trunk(job.experiment.config) or job.name, []).append(job)
    return list(groups.values())


@dataclass(frozen=True)
class Plan:
    """Every run that one command asks for."""

    manifest: Manifest
    out: Path
    jobs: list[Job]


def make_plan(
    source: str | Path,
    out: Path,
    overrides: Keys,
    *,
    scale: str = "paper",
    tasks: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
) -> Plan:
    """The runs, seed by seed, so that a study stopped early has whole seeds to report."""
    path, study = read_study(source)
    check_is_folder(out)
    if RunFolder(out).holds_run():
        raise UserError(f"{out} holds a single run. Choose another --out for the study.")
    default_task = layered({"preset": study.preset}, scale, {}).env.task
    tasks = (study.tasks or [default_task]) if tasks is None else tasks
    methods = list(study.methods) if methods is None else methods
    seeds = study.seeds if seeds is None else seeds
    if (count := len(methods) * len(tasks) * len(seeds)) > MAX_RUNS:
        raise UserError(
            f"{len(methods):,} methods × {len(tasks):,} tasks × {len(seeds):,} seeds are {count:,} "
            f"runs, and one command takes at most {MAX_RUNS:,}. Narrow it with --methods, --tasks "
            "or --seeds."
        )
    for kind, chosen in {"tasks": tasks, "methods": methods, "seeds": seeds}.items():
        if not len(chosen):
            raise UserError(f"no {kind} are named.")
        check_distinct(kind, chosen)
    for method in methods:
        if method not in study.methods:
            raise unknown("method", method, study.methods)

    pinned = {task: code.pinned({"env.task": task}, path.parent) for task in tasks}
    sources, jobs = _sources(study, path.parent, scale, overrides, pinned[tasks[0]]), []
    for seed, task, method in product(seeds, tasks, methods):
        keys, own_overrides = sources[method]
        try:
            experiment = resolve(keys | pinned[task] | {"seed": seed}, scale, own_overrides)
        except UserError as error:
            raise UserError(f"method {method}: {error}") from None
        run = RunName(method, task, experiment.config.seed)
        jobs.append(Job(run, experiment, RunFolder(run.path(out))))
    manifest = Manifest(
        name=path.stem,
        description=study.description,
        baseline=study.baseline or next(iter(study.methods)),
        normalise=study.normalise,
        runs=[job.name for job in jobs],
        published=study.published,
        methods=list(study.methods),
    )
    return Plan(manifest, out, jobs)


def _sources(
    study: Study, home: Path, scale: str, overrides: Keys, task: Keys
) -> dict[str, tuple[Keys, Keys]]:
    """Each method's source and overrides, without the common keys that do not apply to it."""
    common, sources = code.pinned(flatten(study.settings), home), {}
    unused_by_all: dict[str, str] | None = None
    for method, table in study.methods.items():
        own = code.pinned(flatten(table), home)
        for key, instead in _GRID_KEYS.items():
            if key in common | own | overrides:
                raise UserError(f"a study sets {key} itself. Use its {instead} instead.")
        grid = {"preset": study.preset} | task
        try:
            unused = layered(merge(grid, common, own), scale, overrides).unused_keys()
            unused |= _of_absent_objectives(common, own, overrides)
        except UserError as error:
            raise UserError(f"method {method}: {error}") from None
        used, used_overrides = (
            {key: value for key, value in keys.items() if key not in unused}
            for keys in (common, overrides)
        )
        sources[method] = merge(grid, used, own), used_overrides
        unused_by_all = {
            k: v for k, v in unused.items() if unused_by_all is None or k in unused_by_all
        }
    for key, reason in (unused_by_all or {}).items():
        if key in common | overrides:
            raise UserError(f"{key} applies to no method of this study: {reason}.")
    return sources


def _of_absent_objectives(common: Keys, own: Keys, overrides: Keys) -> dict[str, str]:
    """The common keys that tune an objective which a method does not have.

    In one run such a key attaches the objective. Here that would attach it to the baseline too.
    """
    tuning = {
        f"{objective}.{name}": objective
        for objective, table in tables(common | overrides).items()
        for name in table
        if name != "class"
    }
    below, above = (
        {k: v for k, v in keys.items() if k not in tuning} for keys in (common, overrides)
    )
    attached = tables(merge(below, own, above))
    return {
        key: "none has that objective. To give it to all, add {}={}".format(*owner.rsplit(".", 1))
        for key, owner in tuning.items()
        if owner not in attached
    }
