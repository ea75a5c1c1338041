"""What runs inside a Slurm job."""

import os
import signal
import sys
import time
from pathlib import Path

from repscope.progress import say
from repscope.runs.queue import ask_slurm
from repscope.studies.process import POLL_SECONDS, WorkerProcess
from repscope.studies.request import Request

_FRUITLESS_TRIES = 3


def supervise(request: Request, records: Path) -> None:
    """See a worker to its end; or at Slurm's signal, to a checkpoint and back into the queue.

    These handlers replace submitit's, which would requeue before the checkpoint is written.
    """
    received: set[int] = set()
    for number in (signal.SIGUSR2, signal.SIGTERM):
        signal.signal(number, lambda number, frame: received.add(number))
    # Slurm warns every process of a job, and the warning would kill a worker that did not block it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    before, worker = _progress(request), WorkerProcess(request)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    while not (outcome := worker.outcome()):
        if received:
            worker.ask_to_stop()
        time.sleep(POLL_SECONDS)
    if outcome == "failed":
        sys.exit(1)
    if outcome == "stopped":
        job = os.environ["SLURM_JOB_ID"]
        if array := os.environ.get("SLURM_ARRAY_JOB_ID"):  # one task has its array's number
            job = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
        fruitless = records / f"{job}_fruitless"
        if _progress(request) != before:
            fruitless.unlink(missing_ok=True)
        elif signal.SIGTERM not in received:
            _count_fruitless_try(request, fruitless)
        # A job that no longer counts as running was cancelled, or requeued by Slurm itself.
        if ask_slurm("squeue", "-h", f"--jobs={job}", "--format=%T").strip() == "RUNNING":
            say(f"requeueing job {job}.")
            ask_slurm("scontrol", "requeue", job)


def _progress(request: Request) -> list[tuple[int, bool]]:
    """Each run's saved step, and whether it has been evaluated."""
    records = [folder.record() if folder.holds_run() else {} for folder in request.folders]
    return [(each.get("step", 0), each.get("status") == "complete") for each in records]


def _count_fruitless_try(request: Request, count: Path) -> None:
    """A run with a piece of work that is longer than its time limit would be requeued for ever."""
    tries = 1 + (int(count.read_text()) if count.exists() else 0)
    count.write_text(str(tries))
    if tries >= _FRUITLESS_TRIES:
        request.record_failure(
            f"it reached its time limit {tries} times in a row with nothing saved. Raise --hours."
        )
        sys.exit(1)
