"""A study from its file to its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from repscope.config.keys import Override, plain, read_overrides
from repscope.errors import UserError, unknown
from repscope.progress import say
from repscope.report.render.page import write_report
from repscope.runs.preflight import check_environment
from repscope.runs.transfer import Transfer
from repscope.settings import explain
from repscope.store.folder import RunFolder
from repscope.store.manifest import REPORT, write_manifest
from repscope.store.queue import live_jobs
from repscope.store.tracking import check_tracking
from repscope.studies.launchers.base import Launcher, Resources
from repscope.studies.launchers.local import Local
from repscope.studies.launchers.on_ray import OnRay
from repscope.studies.launchers.on_slurm import OnSlurm
from repscope.studies.plan import Group, Job, Plan, grouped, make_plan

_LAUNCHERS: dict[str, type[Launcher]] = {"local": Local, "ray": OnRay, "slurm": OnSlurm}


def run_study(
    source: str | Path,
    *overrides: Override,
    out: str | Path,
    scale: str = "paper",
    tasks: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    best_of: str | Path | None = None,
    keep_checkpoints: bool = False,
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
        source: A built-in study's name, a TOML file, or a preset's name for a study of one method.
        overrides: Settings for every method to which they apply, as for `train`.
        out: The study's folder.
        scale: `"paper"`, `"small"` or `"smoke"`.
        tasks, methods, seeds: In place of the study's own.
        sweep: Lists of values by key, as in a study file. `"METHOD:KEY"` sweeps one method's.
        best_of: The folder of this sweep on other seeds. Each method runs at its best point there.
        keep_checkpoints: Keep finished runs' checkpoints, so that they can be extended.
        on: `"local"`, `"ray"` or `"slurm"`.
        workers: Runs at a time. By default one a GPU or a core, or all that a cluster takes.
        cpus, gpus, memory: For each run on Ray or Slurm. Memory is in GB.
        hours: Slurm's time limit. A run that reaches it is requeued.
        partition: Slurm's partition.
        sbatch: More long options of `sbatch`, such as `{"account": "lab"}`.
        address: The Ray cluster to join. By default `RAY_ADDRESS`, or else a new local one.
    """
    keys = read_overrides(overrides)
    plan = make_plan(
        source,
        Path(out),
        keys,
        scale=scale,
        tasks=tasks,
        methods=methods,
        seeds=seeds,
        sweep=plain(sweep or {}),
        best_of=best_of,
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
    return write_report(out) if carry_out(launcher) else plan.out / REPORT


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


def carry_out(launcher: Launcher) -> bool:
    """Launch what is left of a plan. False if that goes on after this returns.

    All that can be refused here is, before anything is written.
    """
    plan = launcher.plan
    if not (jobs := jobs_left(plan)):
        write_manifest(plan.out, plan.manifest)
        say(f"all {len(plan.jobs)} runs are finished.")
        return True
    for job in jobs:
        check_tracking(job.experiment.config)
    jobs[0].experiment.config.env.build("test", 0, 1).close()
    groups = free_groups(jobs)
    with launcher.ready(groups):
        write_manifest(plan.out, plan.manifest)
        if taken := len(jobs) - (free := sum(map(len, groups))):
            say(f"{taken} of {len(plan.jobs)} runs are already queued or running.")
        if groups:
            say(f"{free} of {len(plan.jobs)} runs to do, {launcher.describe(groups)}.")
        launcher.launch(groups)
    return launcher.waits


def free_groups(jobs: list[Job]) -> list[Group]:
    """Those of the jobs that neither a process nor a Slurm job has, as workers will take them."""
    queued = live_jobs(job.folder.ticket_file for job in jobs)
    idle = [job for job in jobs if job.folder.ticket_file not in queued]
    return grouped([job for job in idle if not job.folder.is_locked()])


def jobs_left(plan: Plan) -> list[Job]:
    """The jobs that are not done."""
    jobs = [job for job in plan.jobs if not job.is_done()]
    coming = {job.folder.path.resolve(): job.experiment.config for job in jobs}
    new = [job for job in jobs if not job.folder.holds_work()]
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
    for job in plan.jobs:
        found, steps = job.status(), job.experiment.config.total_steps
        if found.step > steps:
            raise UserError(
                f"{job.folder.path} has trained for {found.step:,} steps, and this study asks for "
                f"{steps:,}. Choose another --out, or set steps={found.step}."
            )
        if found.state == "finished" and found.step < steps and not job.folder.checkpoints.exists():
            raise UserError(
                f"{job.folder.path} ended at step {found.step:,} and its checkpoints were dropped, "
                "so it cannot be extended. Choose another --out, with --keep-checkpoints."
            )
    return jobs
