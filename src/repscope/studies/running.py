"""A study from its file to its report."""

from collections.abc import Sequence
from pathlib import Path

from repscope.analysis.information import check_settings
from repscope.errors import UserError
from repscope.progress import say
from repscope.report.page import write_report
from repscope.runs.footprint import Footprint, check_fits, footprint, machine_memory
from repscope.runs.keys import Override, read_overrides
from repscope.runs.manifest import write_manifest
from repscope.studies.local import run_locally
from repscope.studies.plan import Job, Plan, make_plan
from repscope.studies.slots import Slot, share_out


def run_study(
    source: str | Path,
    *overrides: Override,
    out: str | Path,
    scale: str = "paper",
    tasks: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    workers: int | None = None,
    keep_checkpoints: bool = False,
) -> Path:
    """Train, evaluate and measure every run that is not finished, and give the report's path.

    A run that fails stops no other. The report and `load_runs` list it with its error.

    Args:
        source: A built-in study's name, or a TOML file.
        overrides: Settings for every method to which they apply, as for `train`.
        out: The study's folder.
        scale: `"paper"`, `"small"` or `"smoke"`.
        tasks, methods, seeds: In place of the study's own.
        workers: Runs at a time. By default one a GPU, or without GPUs one a core.
        keep_checkpoints: Keep finished runs' checkpoints, so that they can be extended.
    """
    keys = read_overrides(overrides)
    plan = make_plan(
        source, Path(out), keys, scale=scale, tasks=tasks, methods=methods, seeds=seeds
    )
    carry_out(plan, workers=workers, keep_checkpoints=keep_checkpoints)
    return write_report(out)


def carry_out(plan: Plan, *, workers: int | None, keep_checkpoints: bool) -> None:
    """Run what is left of a plan. All that can be refused is, before anything is written."""
    jobs = jobs_left(plan)
    if jobs:
        slots = slots_for(plan, workers)
        for job in {job.name.method: job for job in jobs}.values():
            check_fits(job.experiment.config, measuring=True)
        jobs[0].experiment.config.env.build("test", 0, 1).close()
    write_manifest(plan.out, plan.manifest)
    if not jobs:
        say(f"all {len(plan.jobs)} runs are finished.")
        return
    say(f"{len(jobs)} of {len(plan.jobs)} runs to do, {min(len(slots), len(jobs))} at a time.")
    run_locally(jobs, slots, keep_checkpoints=keep_checkpoints)


def jobs_left(plan: Plan) -> list[Job]:
    """The jobs that are not done."""
    jobs = [job for job in plan.jobs if not job.is_done()]
    for job in plan.jobs:
        found, steps = job.survey(), job.experiment.config.total_steps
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


def footprints(plan: Plan) -> dict[str, Footprint]:
    """What one run of each method needs."""
    one_each = {job.name.method: job for job in plan.jobs}
    return {method: footprint(job.experiment.config) for method, job in one_each.items()}


def slots_for(plan: Plan, workers: int | None) -> list[Slot]:
    """Shares by the whole plan, not what is left of it, so that a resumed run keeps its threads."""
    if workers is not None:
        check_settings(workers=workers)
    fit = machine_memory() // max(each.memory for each in footprints(plan).values())
    return share_out(len(plan.jobs), fit, plan.jobs[0].experiment.config.runtime, workers)
