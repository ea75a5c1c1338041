"""A study from its file to its report."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from repscope.components.dotted import Keys
from repscope.components.settings import explain
from repscope.config.keys import Override, plain, read_overrides
from repscope.config.presets import PRESETS
from repscope.errors import UserError, unknown
from repscope.report.render.page import write_report
from repscope.runs.preflight import check_environment
from repscope.runs.transfer import Transfer
from repscope.store.folder import RunFolder
from repscope.store.manifest import REPORT, STUDY_FILE, RunName, read_manifest
from repscope.store.tracking import check_tracking
from repscope.studies.disk import check_disk
from repscope.studies.iterating import (
    check_trusted,
    outdated,
    outdated_in,
    plan_again,
    record_plan,
    set_aside,
)
from repscope.studies.jobs import Group, Job, grouped
from repscope.studies.launchers.base import Launcher, Resources
from repscope.studies.launchers.local import Local
from repscope.studies.launchers.on_ray import OnRay
from repscope.studies.launchers.on_slurm import OnSlurm
from repscope.studies.launchers.slurm_queue import live_jobs
from repscope.studies.plan import Plan, Selection, make_plan
from repscope.studies.study import BUILT_IN
from repscope.system.messages import logger

_LAUNCHERS: dict[str, type[Launcher]] = {"local": Local, "ray": OnRay, "slurm": OnSlurm}


def run_study(
    source: str | Path,
    *overrides: Override,
    out: str | Path | None = None,
    scale: str | None = None,
    tasks: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    best_of: str | Path | None = None,
    rerun_outdated: bool = False,
    trust_code: bool = False,
    keep_checkpoints: bool = True,
    on: str = "local",
    workers: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    memory: float | None = None,
    hours: float | None = None,
    partition: str | None = None,
    sbatch: Mapping[str, str | int | bool] | None = None,
    address: str | None = None,
) -> Path:
    """Train, evaluate and measure every run that is not finished, and give the report's path.

    A run that fails stops no other. The report and `load_runs` list it with its error.
    On Slurm this returns once the runs are submitted, and a last job writes the report.

    Args:
        source: A built-in study's name, a TOML file, a preset's name for a study of one method, or
            a study's folder.
        overrides: Settings for every method to which they apply, as for `train`.
        out: The study's folder. If `source` is one, another `out` repeats it there.
        scale: `"paper"` (the default), `"small"` or `"smoke"`.
        tasks: Tasks to use in place of the study's own.
        methods: Run only these of the study's methods.
        seeds: Seeds to use in place of the study's own.
        sweep: Lists of values by key, as in a study file. `"METHOD:KEY"` sweeps one method's.
        best_of: The folder of this sweep on other seeds. Each method runs at its best point there.
        rerun_outdated: Set aside the runs that an edit has outdated, and train them anew.
        trust_code: Run the user's code that only a study's folder names.
        keep_checkpoints: Keep each finished run's last checkpoint, so that it can be extended.
        on: `"local"`, `"ray"` or `"slurm"`.
        workers: Runs at a time. By default one a GPU or a core, or all that a cluster takes.
        cpus: Cores for each run, on Ray or Slurm.
        gpus: GPUs for each run, on Ray or Slurm.
        memory: Memory in GB for each run, on Ray or Slurm.
        hours: Slurm's time limit. A run that reaches it is requeued.
        partition: Slurm's partition.
        sbatch: More long options of `sbatch`, such as `{"account": "lab"}`.
        address: The Ray cluster to join. By default `RAY_ADDRESS`, or else a new local one.

    Examples:
        >>> page = repscope.run_study("memory", out="runs/check", scale="smoke", seeds=[0])
        >>> repscope.load_runs("runs/check")["state"].tolist()
        ['finished']
    """
    plan = plan_study(
        source,
        None if out is None else Path(out),
        read_overrides(overrides),
        scale=scale,
        sweep=plain(sweep or {}),
        best_of=best_of,
        rerun_outdated=rerun_outdated,
        trust_code=trust_code,
        tasks=tasks,
        methods=methods,
        seeds=seeds,
    )
    launcher = make_launcher(
        on,
        plan,
        keep_checkpoints=keep_checkpoints,
        workers=workers,
        cpus=cpus,
        gpus=gpus,
        memory=memory,
        hours=hours,
        partition=partition,
        sbatch=None if sbatch is None else dict(sbatch),
        address=address,
    )
    ended = carry_out(launcher, rerun_outdated=rerun_outdated)
    return write_report(plan.out) if ended else plan.out / REPORT


def plan_study(
    source: str | Path,
    out: Path | None,
    overrides: Keys,
    *,
    scale: str | None,
    sweep: Keys,
    best_of: str | Path | None,
    rerun_outdated: bool,
    trust_code: bool,
    **chosen: Any,
) -> Plan:
    """From a study file, or from the folder of a study. `chosen` are tasks, methods and seeds."""
    is_name = isinstance(source, str) and source in (*BUILT_IN, *PRESETS)
    folder = Path(source)
    if (is_name and out is not None) or not folder.is_dir():
        if out is None:
            raise UserError("a new study needs a folder. Add --out, such as --out runs/first.")
        return make_plan(
            source, out, overrides, scale=scale or "paper", sweep=sweep, best_of=best_of, **chosen
        )
    manifest = read_manifest(folder)
    if manifest and manifest.command:
        if sweep or best_of or scale not in (None, manifest.command.options["scale"]):
            raise UserError(
                f"{folder} keeps its own --scale, --sweep and --best-of. To change those, name "
                f"{manifest.command.source} or its copy, {folder / STUDY_FILE}."
            )
        if not trust_code:
            check_trusted(folder, manifest.command)
    plan = plan_again(
        folder,
        out or folder,
        overrides,
        Selection(**chosen),
        edited=rerun_outdated,
        trust_code=True,
    )
    left = None if rerun_outdated else outdated_in(folder)
    if left:
        logger.info(
            f"note: this goes on with the folder's own copies. The files have changed since, which "
            f"outdates {len(left)} runs. To take them as they are now, add --rerun-outdated."
        )
    return plan


def make_launcher(on: str, plan: Plan, *, keep_checkpoints: bool, **options: Any) -> Launcher:
    """The launcher of that name. An option that it would ignore is refused."""
    if on not in _LAUNCHERS:
        raise unknown("launcher", on, _LAUNCHERS)
    for option, value in options.items():
        if value is not None and option not in _LAUNCHERS[on].options:
            takers = " or ".join(
                name for name, each in _LAUNCHERS.items() if option in each.options
            )
            raise UserError(f"--{option} does not apply to --on {on}. It is for --on {takers}.")
    try:
        resources = Resources(**options)
    except ValidationError as invalid:
        raise UserError(explain(invalid, "--")) from None
    return _LAUNCHERS[on](plan, resources, keep_checkpoints=keep_checkpoints)


def checked_groups(launcher: Launcher, *, rerun_outdated: bool) -> list[Group]:
    """What is left of a plan for workers to do, after refusing all that would keep it from running.

    This writes nothing and starts nothing, so a dry run does it too.
    """
    plan, stale = launcher.plan, outdated(launcher.plan.jobs)
    if stale and not rerun_outdated:
        name, reason = next(iter(stale.items()))
        raise UserError(
            f"{name.path(plan.out)} holds another experiment: {reason}. {len(stale)} of "
            f"{len(plan.jobs)} runs are outdated. To set them aside and train them anew, add "
            "--rerun-outdated. Or choose another --out."
        )
    jobs = jobs_left(plan, stale)
    if not jobs:
        return []
    for job in jobs:
        check_tracking(job.experiment.config)
    jobs[0].experiment.config.env.build("test", 0, 1).close()
    groups = free_groups(jobs)
    for name in stale.keys() - {job.name for group in groups for job in group}:
        raise UserError(f"{name} is outdated, but still queued or running. Stop it first.")
    launcher.check(groups)
    check_disk(launcher, groups, stale)
    return groups


def carry_out(launcher: Launcher, *, rerun_outdated: bool = False) -> bool:
    """Launch what is left of a plan. False if that goes on after this returns."""
    plan, groups = launcher.plan, checked_groups(launcher, rerun_outdated=rerun_outdated)
    stale, free = outdated(plan.jobs), sum(map(len, groups))
    left = sum(job.name in stale or not job.is_done() for job in plan.jobs)
    if not left:
        record_plan(plan)
        logger.info(f"all {len(plan.jobs)} runs are finished.")
        return True
    with launcher.ready(groups):
        if stale:
            set_aside(plan.out, list(stale))
        record_plan(plan)
        if left > free:
            logger.info(f"{left - free} of {len(plan.jobs)} runs are already queued or running.")
        if groups:
            logger.info(f"{free} of {len(plan.jobs)} runs to do, {launcher.describe(groups)}.")
        launcher.launch(groups)
    return launcher.waits


def free_groups(jobs: list[Job]) -> list[Group]:
    """Those of the jobs that neither a process nor a Slurm job has, as workers will take them."""
    queued = live_jobs(job.folder.ticket_file for job in jobs)
    idle = [job for job in jobs if job.folder.ticket_file not in queued]
    return grouped([job for job in idle if not job.folder.is_locked()])


def jobs_left(plan: Plan, stale: Container[RunName] = ()) -> list[Job]:
    """The jobs that are not done, or are to be done anew."""
    jobs = [job for job in plan.jobs if job.name in stale or not job.is_done()]
    coming = {job.folder.path.resolve(): job.experiment.config for job in jobs}
    new = [job for job in jobs if job.name in stale or not job.folder.holds_work()]
    for job in new:
        for source in (RunFolder(path) for path in job.sources() if path not in coming):
            if not (source.holds_run() and source.record().status == "complete"):
                raise UserError(f"{job.name} starts from {source.path}, which is no finished run.")
    for job in {job.name.method: job for job in new}.values():
        config = job.experiment.config
        try:
            Transfer(config, job.folder, coming)
            if config.intervention.erase or config.agent.state_vector != "none":
                check_environment(config)
        except UserError as error:
            raise UserError(f"method {job.name.method}: {error}") from None
    return jobs
