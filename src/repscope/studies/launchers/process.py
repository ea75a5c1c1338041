"""A worker's process, as every launcher starts, watches and stops it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from repscope.studies.request import Request

Outcome = Literal["finished", "stopped", "failed"]
FAILED, STOPPED = 3, 130
"""A worker's exit statuses, when it has recorded a run's failure and when it was asked to stop."""
POLL_SECONDS = 0.1
STOP_SECONDS = 120  # for a slow minibatch, and then a checkpoint of gigabytes


class WorkerProcess:
    """A crash in it, even of the interpreter, takes nothing else down."""

    def __init__(self, request: Request, gpu: str | None = None) -> None:
        self._request = request
        environment = os.environ | request.environment
        environment |= {"OMP_NUM_THREADS": str(request.threads), "PYTHONUTF8": "1"}
        if gpu is not None:
            environment["CUDA_VISIBLE_DEVICES"] = gpu
        for folder in request.folders:
            folder.path.mkdir(parents=True, exist_ok=True)
            folder.failure_file.unlink(missing_ok=True)
        with request.folders[0].log_file.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "repscope.studies.worker"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment,
                cwd=request.directory if Path(request.directory).is_dir() else None,
                start_new_session=True,
            )
        assert self._process.stdin
        self._pipe = self._process.stdin
        with suppress(BrokenPipeError):  # it died at once, which `outcome` will report
            self._pipe.write(json.dumps(asdict(request)).encode() + b"\n")
            self._pipe.flush()

    def outcome(self) -> Outcome | None:
        """How it ended, or None while it works. A crash is recorded in its runs' folders."""
        status = self._process.poll()
        if status is None:
            return None
        self.ask_to_stop()
        if status == 0:
            return "finished"
        if status in (STOPPED, -signal.SIGTERM):
            return "stopped"
        if status != FAILED:
            cause = (
                f"was ended by {signal.Signals(-status).name}"
                if status < 0
                else f"exited with {status}"
            )
            log = self._request.folders[0].log_file.name
            self._request.record_failure(f"its process {cause}. Its output is in {log}.")
        return "failed"

    def ask_to_stop(self) -> None:
        """Have it write a checkpoint and end."""
        with suppress(BrokenPipeError):
            self._pipe.close()

    def wait(self) -> None:
        """After `ask_to_stop`, give it time to end, and then kill it."""
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
