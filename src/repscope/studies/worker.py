"""The program that carries out a request, on whichever machine it was sent to.

The request arrives as one line of JSON on standard input. The launcher keeps that pipe open, so
the worker stops when the launcher does, however it ends.
"""

import json
import os
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from repscope.config.building import build_config
from repscope.config.experiment import Experiment
from repscope.config.schema import EXTRAS
from repscope.errors import DivergedError, UserError
from repscope.runs.branching import branch, saved_step, trunk
from repscope.runs.run import Run
from repscope.runs.training import intervene_as_asked, is_complete, train_experiment
from repscope.store.checkpoints import keep_last_checkpoint
from repscope.store.folder import RunFolder
from repscope.studies.launchers.process import FAILED, POLL_SECONDS, STOPPED
from repscope.studies.request import Request
from repscope.system.files import write_text
from repscope.system.machine import tune_process
from repscope.user_code import pins

_HANDOVER_SECONDS = 150


def complete_run(experiment: Experiment, folder: RunFolder, *, keep_checkpoints: bool) -> None:
    """Train, evaluate and measure, doing only what is not yet done."""
    train_experiment(experiment, folder)
    with folder.locked():
        run = Run(folder, runtime=experiment.config.runtime)
        run.evaluate()
        extras = experiment.config.measurement.model_dump(include=set(EXTRAS))
        run.measure({"measurement": extras})
        if experiment.config.saliency.after_training:
            run.saliency()
        intervene_as_asked(run, experiment.config)
        if keep_checkpoints:
            keep_last_checkpoint(folder.checkpoints)
        else:
            shutil.rmtree(folder.checkpoints, ignore_errors=True)


def work(request: Request) -> bool:
    """Complete each run. False if one failed, which its folder then says."""
    sys.argv = request.command  # for the runs' records
    sys.path += [entry for entry in request.path if entry not in sys.path]
    for reference, files in request.code.items():
        pins.trust(reference, pins.Source.unpack(files))
    runs = {
        RunFolder(path): Experiment(build_config(keys), request.scale)
        for path, keys in request.runs.items()
    }
    _wait_for_handover(list(runs))
    failed: list[RunFolder] = []
    shared: set[str] = set()
    for folder, experiment in runs.items():
        own = trunk(experiment.config)
        if own and own not in shared:
            shared.add(own)
            _share_training({f: e for f, e in runs.items() if trunk(e.config) == own}, failed)
        if folder not in failed:
            with _attempt(folder, failed):
                complete_run(experiment, folder, keep_checkpoints=request.keep_checkpoints)
    return not failed


def _share_training(runs: dict[RunFolder, Experiment], failed: list[RunFolder]) -> None:
    """Take the run that is nearest to the shift there, and branch those behind it off it."""
    config = next(iter(runs.values())).config
    shift, steps = config.result_step, {folder: saved_step(folder, config) for folder in runs}
    early = sorted((f for f in runs if steps[f] <= shift), key=lambda folder: -steps[folder])
    behind = [folder for folder in early[1:] if steps[folder] < shift]
    if not behind:
        return
    leader = early[0]
    with _attempt(leader, failed):
        train_experiment(runs[leader], leader, until=shift)
    for folder in behind if leader not in failed else []:
        with _attempt(folder, failed):
            if not is_complete(folder, runs[folder].config):
                branch(leader, runs[folder], folder)


@contextmanager
def _attempt(folder: RunFolder, failed: list[RunFolder]) -> Iterator[None]:
    """Work on one run, with the output in its log and an error in its folder."""
    with folder.log_file.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(log.fileno(), stream.fileno())
    try:
        yield
    except Exception as error:
        failed.append(folder)
        traceback.print_exc()
        expected = isinstance(error, UserError | DivergedError | OSError)
        message = str(error) if expected else repr(error)
        write_text(folder.failure_file, f"{message}\n\n{traceback.format_exc()}")


def _wait_for_handover(folders: list[RunFolder]) -> None:
    """After a retry, the worker before this one may still be writing its checkpoint."""
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while any(folder.is_locked() for folder in folders) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def _stop_with_launcher() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # in case the launcher ignores it
    tune_process()
    received = Request(**json.loads(sys.stdin.readline()))
    threading.Thread(target=_stop_with_launcher, daemon=True).start()
    try:
        sys.exit(0 if work(received) else FAILED)
    except KeyboardInterrupt:
        sys.exit(STOPPED)
