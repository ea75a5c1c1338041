"""Running a study's jobs as processes on this machine."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress

from repscope import user_code
from repscope.files import write_text
from repscope.progress import progress, say
from repscope.runs import code
from repscope.runs.log import last_logged_step
from repscope.studies.plan import Job
from repscope.studies.slots import Slot

_POLL_SECONDS = 0.1
_STOP_SECONDS = 30


def run_locally(jobs: list[Job], slots: list[Slot], *, keep_checkpoints: bool) -> None:
    """Run each job in the next free slot. One that fails, even by a crash, stops no other."""
    waiting, free, ended = deque(jobs), list(slots), 0
    running: dict[subprocess.Popen[bytes], tuple[Job, Slot]] = {}
    steps = {job.name: last_logged_step(job.folder.metrics_file) for job in jobs}
    total = sum(job.experiment.config.total_steps for job in jobs)
    try:
        with progress("study", total, "steps", done=sum(steps.values())) as task:
            while waiting or running:
                while waiting and free:
                    if (job := waiting.popleft()).folder.is_locked():
                        say(f"{job.name}: left to the process that is running it")
                        continue
                    slot = free.pop(0)
                    running[_start(job, slot, keep_checkpoints)] = job, slot
                time.sleep(_POLL_SECONDS)
                for process, (job, slot) in list(running.items()):
                    steps[job.name] = last_logged_step(job.folder.metrics_file)
                    if process.poll() is not None:
                        del running[process]
                        free.append(slot)
                        ended += 1
                        say(f"[{ended}/{len(jobs)}] {job.name}: {_outcome(job, process)}")
                task.update(sum(steps.values()))
    finally:
        _stop(list(running))


def _start(job: Job, slot: Slot, keep_checkpoints: bool) -> subprocess.Popen[bytes]:
    folder, config = job.folder, job.experiment.config
    threads = config.runtime.threads or slot.threads
    request = {
        "keys": config.flat() | {"runtime.threads": threads},
        "scale": job.experiment.scale,
        "folder": str(folder.path),
        "keep_checkpoints": keep_checkpoints,
        "code": {  # as it was when the study began, whatever is edited while it runs
            reference: [str(source.path), source.data.hex()]
            for reference in code.references(config.flat()).values()
            for source in [user_code.source_of(reference)]
        },
        "path": sys.path,
    }
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONUTF8": "1"}
    if slot.gpu is not None:
        environment["CUDA_VISIBLE_DEVICES"] = slot.gpu
    folder.path.mkdir(parents=True, exist_ok=True)
    folder.failure_file.unlink(missing_ok=True)
    with folder.log_file.open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "repscope.studies.worker"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,
        )
    assert process.stdin
    with suppress(BrokenPipeError):  # it died at once, which `_outcome` will report
        process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()
    return process


def _outcome(job: Job, process: subprocess.Popen[bytes]) -> str:
    _stop([process])
    status, failure = process.returncode, job.folder.failure_file
    if status == 0:
        return "finished"
    if not failure.exists():
        cause = (
            f"was ended by {signal.Signals(-status).name}"
            if status < 0
            else f"exited with {status}"
        )
        write_text(failure, f"its process {cause}. Its output is in {job.folder.log_file.name}.")
    return f"failed: {failure.read_text('utf-8')}"


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.close()
    for process in processes:
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
