"""Many runs, for a person to read."""

import shlex
import shutil
import textwrap
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from repscope.cli.printing import print_table
from repscope.errors import UserError
from repscope.store.manifest import SET_ASIDE, readable_manifest
from repscope.store.saved_results import why_outdated
from repscope.store.status import RunStatus, find_runs
from repscope.studies.launchers.slurm_queue import live_jobs
from repscope.system.messages import logger

if TYPE_CHECKING:
    from repscope.report.data.comparison import Comparison
    from repscope.studies.launchers.base import Launcher
    from repscope.studies.plan import Plan


def print_status(folder: Path) -> None:
    """A line for each run under a folder."""
    from repscope.studies.iterating import outdated_in

    runs, stale = _with_queue(find_runs(folder)), outdated_in(folder)
    states = ["outdated" if run.name in stale else run.state for run in runs]
    print_table(
        ["method", "task", "seed", "state", "steps", "note"],
        [
            [*map(str, run.name), state, run.progress, stale.get(run.name) or _note(run)]
            for run, state in zip(runs, states, strict=True)
        ],
    )
    print("\n" + ", ".join(f"{n} {state}" for state, n in Counter(states).items()))
    if stale:
        manifest, flags = readable_manifest(folder), "--rerun-outdated"
        if manifest and manifest.command and manifest.command.references:
            flags += " --trust-code"
        logger.info(f"To train those anew, run: repscope study {shlex.quote(str(folder))} {flags}")


def _with_queue(runs: list[RunStatus]) -> list[RunStatus]:
    """The same runs, with those that wait in a Slurm job as queued."""
    idle = (run for run in runs if run.state not in ("running", "finished"))
    try:
        queued = live_jobs(run.folder.ticket_file for run in idle)
    except UserError as error:
        logger.warning(f"Slurm could not be asked which runs are queued. {error}")
        return runs
    return [
        replace(run, state="queued", error="") if run.folder.ticket_file in queued else run
        for run in runs
    ]


def _note(run: RunStatus) -> str:
    """A run's error; or else what a reader of its results must know."""
    from repscope.report.data.loading import collapsed_encoders

    if run.error:
        return run.error
    notes = [f"its {name} encoder has collapsed" for name in collapsed_encoders(run)]
    measured = run.information
    why = measured and why_outdated(measured, measured["step"], measured["settings"])
    if why:
        notes.append(f"its measurement is outdated: {why}")
    return "; ".join(notes)


def print_plan(launcher: "Launcher", *, rerun_outdated: bool) -> None:
    """A line for each run that a study would make, and what they need together."""
    from repscope.config.footprint import show_size
    from repscope.runs.branching import trunk
    from repscope.studies.disk import disk_needed, free_disk
    from repscope.studies.iterating import outdated
    from repscope.studies.running import free_groups, jobs_left

    plan, needs = launcher.plan, launcher.footprints
    stale = outdated(plan.jobs)
    left, rows = jobs_left(plan, stale), []
    for job, found in zip(plan.jobs, _with_queue([job.status() for job in plan.jobs]), strict=True):
        need = needs[job.name.method]
        undone = "unfinished" if found.state == "finished" and job in left else found.state
        state = "outdated" if job.name in stale else undone
        steps = f"{found.step:,} of {job.experiment.config.total_steps:,}"
        rows.append([*map(str, job.name), state, steps, *map(show_size, (need.memory, need.disk))])
    print_table(
        ["method", "task", "seed", "state", "steps", "memory", "disk"], rows, numbers_from=4
    )

    groups = free_groups(left)
    count = sum(map(len, groups))
    disk, free = disk_needed(launcher, groups, stale), free_disk(plan.out)
    scale = plan.jobs[0].experiment.scale
    print(
        f"\n{count} of {len(plan.jobs)} runs to do at {scale} scale, {launcher.describe(groups)}."
    )
    trunks = list(filter(None, (trunk(job.experiment.config) for job in left)))
    sharing = len(trunks) - len(set(trunks))
    if sharing:
        print(f"{sharing} of them can take their training up to the shift from another.")
    print(f"Disk: at most about {show_size(disk)} of {show_size(free)} free.")
    if stale and rerun_outdated:
        print(f"{len(stale)} outdated runs would be set aside in {plan.out / SET_ASIDE}.")
    if not launcher.keep_checkpoints:
        print("Finished runs would lose their checkpoints, and so could not be extended.")


def print_failures(plan: "Plan") -> bool:
    """List a plan's failed runs with their errors. True if there are any."""
    statuses = [job.status() for job in plan.jobs]
    failed = [run for run in statuses if run.error]
    for run in failed:
        logger.error(f"{run.name} failed: {run.error}")
    return bool(failed)


def print_summary(comparison: "Comparison") -> None:
    """The report's first screen: its table, and its answer in words."""
    from repscope.report.data.labels import as_text
    from repscope.report.data.question import headline
    from repscope.report.sections.about import provenance
    from repscope.report.sections.headline import table
    from repscope.report.sections.sentences import sentences

    def say(text: str) -> None:
        width = min(100, shutil.get_terminal_size().columns)
        print(textwrap.fill(as_text(text), width, break_on_hyphens=False))

    measures = headline(comparison)
    answer = table(comparison, measures)
    marks = {caveat: f"({mark})" for caveat, mark in answer.footnotes.items()}
    rows = [
        [" ".join([as_text(cell.text), *map(marks.__getitem__, cell.caveats)]) for cell in row]
        for row in answer.rows
    ]
    print()
    say(provenance(comparison))
    print()
    print_table(answer.header, rows)
    if any(cell.strong for row in answer.rows for cell in row):
        say(f"↑ and ↓ mark a significant difference from {comparison.against}.")
    for caveat, mark in marks.items():
        say(f"{mark} {caveat}")
    print()
    for sentence in sentences(comparison, measures):
        say(sentence)
