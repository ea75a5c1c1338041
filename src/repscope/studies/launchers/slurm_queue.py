"""Tickets: files that say which Slurm job a piece of work was given to.

A ticket holds a job's name, which unlike its number is never used again.
Whether that job still lives is always asked of Slurm.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from repscope.errors import UserError
from repscope.system.files import write_text


def write_ticket(ticket: Path, job_name: str, index: int = 0) -> None:
    """Name the job, and the place in its array."""
    write_text(ticket, f"{job_name} {index}\n")


def void_ticket(ticket: Path) -> None:
    """Say that the job is done with this piece of work, though it may go on to others."""
    write_text(ticket, "")


def live_jobs(tickets: Iterable[Path]) -> dict[Path, str]:
    """The tickets whose job is queued or running, each with the number of that job or its array."""
    held = {each: each.read_text("utf-8", "replace").strip() for each in tickets if each.is_file()}
    held = {ticket: place for ticket, place in held.items() if place}
    if not held or not shutil.which("squeue"):
        return {}
    names = ",".join({place.partition(" ")[0] for place in held.values()})
    listed = ask_slurm("squeue", "--all", "--array", "-h", f"--name={names}", "--format=%j %K %F")
    rows = (line.replace(" N/A ", " 0 ").rpartition(" ") for line in listed.splitlines())
    numbers = {place: number for place, _, number in rows}
    return {ticket: numbers[place] for ticket, place in held.items() if place in numbers}


def ask_slurm(*command: str) -> str:
    """What one of Slurm's programs prints, whatever filters the user has set for `squeue`."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise UserError(f"Slurm's {command[0]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout
