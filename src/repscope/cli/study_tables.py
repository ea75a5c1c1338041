"""Many runs, for a person to read."""

import shutil
import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from repscope.cli.printing import print_table
from repscope.progress import say
from repscope.runs.survey import survey

if TYPE_CHECKING:
    from repscope.report.comparison import Comparison
    from repscope.studies.plan import Plan


def print_status(folder: Path) -> None:
    """A line for each run under a folder."""
    runs = survey(folder)
    print_table(
        ["method", "task", "seed", "state", "steps", "error"],
        [[*map(str, run.name), run.state, run.progress, run.error] for run in runs],
    )
    print("\n" + ", ".join(f"{n} {state}" for state, n in Counter(r.state for r in runs).items()))


def print_plan(plan: "Plan", workers: int | None) -> None:
    """A line for each run that a study would make, and what they need together."""
    from repscope.runs.footprint import machine_memory, show_size
    from repscope.studies.running import footprints, jobs_left, slots_for

    left, needs, slots = jobs_left(plan), footprints(plan), slots_for(plan, workers)
    rows = []
    for job in plan.jobs:
        found, need = job.survey(), needs[job.name.method]
        state = "unfinished" if found.state == "finished" and job in left else found.state
        steps = f"{found.step:,} of {job.experiment.config.total_steps:,}"
        rows.append([*map(str, job.name), state, steps, *map(show_size, (need.memory, need.disk))])
    print_table(
        ["method", "task", "seed", "state", "steps", "memory", "disk"], rows, numbers_from=4
    )

    at_once = min(len(slots), len(left))
    memory = sum(sorted((needs[job.name.method].memory for job in left), reverse=True)[:at_once])
    disk = sum(needs[job.name.method].disk for job in left)
    free = shutil.disk_usage(
        next(p for p in (plan.out, *plan.out.absolute().parents) if p.exists())
    )
    scale = plan.jobs[0].experiment.scale
    print(f"\n{len(left)} of {len(plan.jobs)} runs to do at {scale} scale, {at_once} at a time.")
    print(f"Memory: about {show_size(memory)} of {show_size(machine_memory())}.")
    print(f"Disk: at most about {show_size(disk)} of {show_size(free.free)} free.")


def print_failures(plan: "Plan") -> bool:
    """List a plan's failed runs with their errors. True if there are any."""
    failed = [run for job in plan.jobs if (run := job.survey()).state == "failed"]
    for run in failed:
        say(f"error: {run.name} failed: {run.error}")
    return bool(failed)


def print_summary(comparison: "Comparison") -> None:
    """The report's two main tables, and its finding."""
    from repscope.report.findings import caveats, findings
    from repscope.report.tables import information_table, returns_table

    for table in (returns_table(comparison), information_table(comparison, brief=True)):
        if table.rows:
            print(f"\n{table.title}; {comparison.scale}\n")
            rows = [[cell.text for cell in row[: table.brief]] for row in table.rows]
            print_table(table.header[: table.brief], rows)
    for sentence in (*findings(comparison), *caveats(comparison)):
        print("\n" + textwrap.fill(sentence, min(100, shutil.get_terminal_size().columns)))
