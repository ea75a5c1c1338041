"""What runs inside a Slurm job."""

import json
import os
import signal
import sys
import time
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from repscope.store.folder import LOCK, RunFolder
from repscope.store.manifest import read_manifest
from repscope.studies.launchers.process import POLL_SECONDS, Outcome, WorkerProcess
from repscope.studies.launchers.slurm_queue import ask_slurm, live_jobs, void_ticket
from repscope.studies.request import Request
from repscope.system.files import write_text
from repscope.system.messages import logger

_FRUITLESS_TRIES = 3


def write_work(work: Path, requests: list[Request]) -> None:
    """Write what a job has left to do."""
    write_text(work, json.dumps([asdict(request) for request in requests]))


def supervise(work: Path) -> None:
    """See each request to its end; or at Slurm's signal, to a checkpoint and back into the queue.

    These handlers replace submitit's, which would requeue before the checkpoint is written.
    """
    received: set[int] = set()
    for number in (signal.SIGUSR2, signal.SIGTERM):
        signal.signal(number, lambda number, frame: received.add(number))
    lock, fruitless = FileLock(work.with_name(LOCK)), work.with_suffix(".fruitless")
    with lock:  # the launcher deals out the work once it knows how many jobs Slurm takes
        requests = [Request(**each) for each in json.loads(work.read_text("utf-8"))]
    failed = False
    while requests and not received:
        before, outcome = _progress(requests[0]), _attend(requests[0], received)
        if outcome != "stopped" or _progress(requests[0]) != before:
            fruitless.unlink(missing_ok=True)
        elif signal.SIGTERM not in received and _gives_up(requests[0], fruitless):
            outcome = "failed"
        if outcome == "stopped":
            break
        failed |= outcome == "failed"
        for folder in requests.pop(0).folders:
            void_ticket(folder.ticket_file)
        write_work(work, requests)
    if requests:
        _requeue()
    else:
        with lock:
            _report_if_last(work.parent.parent)
        if failed:
            sys.exit(1)


def _attend(request: Request, received: set[int]) -> Outcome:
    # Slurm warns every process of a job, and the warning would kill a worker that did not block it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    worker = WorkerProcess(request)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    while not (outcome := worker.outcome()):
        if received:
            worker.ask_to_stop()
        time.sleep(POLL_SECONDS)
    return outcome


def _requeue() -> None:
    job = os.environ["SLURM_JOB_ID"]
    array = os.environ.get("SLURM_ARRAY_JOB_ID")
    if array:  # one task has its array's number
        job = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    # A job that no longer counts as running was cancelled, or requeued by Slurm itself.
    if ask_slurm("squeue", "-h", f"--jobs={job}", "--format=%T").strip() == "RUNNING":
        logger.info(f"requeueing job {job}.")
        ask_slurm("scontrol", "requeue", job)


def _report_if_last(out: Path) -> None:
    """A job of its own would count against the site's limits, and might need a GPU to be let in."""
    manifest = read_manifest(out)
    if manifest and not live_jobs(RunFolder(run.path(out)).ticket_file for run in manifest.runs):
        from repscope.report.render.page import write_report  # too large to hold beside a worker

        logger.info(f"wrote {write_report(out)}.")


def _progress(request: Request) -> list[tuple[int, bool]]:
    """Each run's saved step, and whether it has been evaluated."""
    records = [folder.record() if folder.holds_run() else None for folder in request.folders]
    return [(each.step, each.status == "complete") if each else (0, False) for each in records]


def _gives_up(request: Request, count: Path) -> bool:
    """A run with a piece of work that is longer than its time limit would be requeued for ever."""
    tries = 1 + (int(count.read_text()) if count.exists() else 0)
    if tries < _FRUITLESS_TRIES:
        count.write_text(str(tries))
        return False
    request.record_failure(
        f"it reached its time limit {tries} times in a row with nothing saved. Raise --hours."
    )
    count.unlink()
    return True
