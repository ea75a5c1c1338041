"""What runs on a Ray node."""

import signal
import socket
import time
from pathlib import Path

from repscope.errors import UserError
from repscope.studies.launchers.process import POLL_SECONDS, Outcome, WorkerProcess
from repscope.studies.request import Request


def supervise(request: Request, manifest: Path, hide_gpus: bool) -> Outcome:
    """See a worker to its end. Cancelling the task stops it at a checkpoint."""
    # Ray cancels through this handler, which a node that a script started with & does not have.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not manifest.is_file():
        raise UserError(
            f"the node {socket.gethostname()} cannot see {manifest.parent}. "
            "Choose an --out that every node has at the same path."
        )
    worker = WorkerProcess(request, "" if hide_gpus else None)  # Ray leaves them all in view
    try:
        while not (outcome := worker.outcome()):
            time.sleep(POLL_SECONDS)
    finally:
        worker.ask_to_stop()
        worker.wait()
    if outcome == "stopped":  # by a node that is shutting down, so Ray is to try another
        raise InterruptedError("its process was stopped")
    return outcome
