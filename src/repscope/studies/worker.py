"""One run of a study, in a process of its own.

The job arrives as one line of JSON on standard input. The launcher keeps that pipe open, so the
worker stops when the launcher does, however it ends.
"""

import _thread
import json
import os
import shutil
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from repscope import user_code
from repscope.errors import DivergedError, UserError
from repscope.files import write_text
from repscope.runs.config import build_config
from repscope.runs.experiment import Experiment
from repscope.runs.folder import RunFolder
from repscope.runs.run import Run
from repscope.runs.training import train_experiment


def complete_run(experiment: Experiment, folder: RunFolder, *, keep_checkpoints: bool) -> None:
    """Train, evaluate and measure, doing only what is not yet done."""
    train_experiment(experiment, folder)
    with folder.locked():
        run = Run(folder, runtime=experiment.config.runtime)
        run.evaluate()
        run.measure()
        if not keep_checkpoints:
            shutil.rmtree(folder.checkpoints, ignore_errors=True)


def _work(job: dict[str, Any]) -> int:
    folder = RunFolder(job["folder"])
    sys.path += [entry for entry in job["path"] if entry not in sys.path]
    try:
        for reference, (path, data) in job["code"].items():
            user_code.trust(reference, user_code.Source(Path(path), bytes.fromhex(data)))
        experiment = Experiment(build_config(job["keys"]), job["scale"])
        complete_run(experiment, folder, keep_checkpoints=job["keep_checkpoints"])
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        traceback.print_exc()
        expected = isinstance(error, UserError | DivergedError)
        write_text(folder.failure_file, str(error) if expected else repr(error))
        return 1
    return 0


def _stop_with_launcher() -> None:
    os.read(sys.stdin.fileno(), 1)
    _thread.interrupt_main()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
    request = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_launcher, daemon=True).start()
    sys.exit(_work(request))
