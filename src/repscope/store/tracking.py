"""The training log's copy in Weights & Biases."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from repscope.config.schema import Config
from repscope.errors import UserError, require_extra
from repscope.store.folder import RunFolder
from repscope.store.manifest import name_from_path
from repscope.system.messages import logger

FAILED, STOPPED = 1, 255  # as W&B itself reports an error and Ctrl-C
STOP_SECONDS = 15.0
_LONGEST_NAME = 128  # of a group or a run. Only W&B's server checks it.


def check_tracking(config: Config) -> None:
    """Refuse a run that asks for Weights & Biases where it is missing, or would refuse it."""
    if not config.runtime.wandb_project:
        return
    require_extra("runtime.wandb_project", "wandb", "wandb")
    import wandb

    try:
        wandb.Settings(project=config.runtime.wandb_project)
    except wandb.Error as error:
        raise UserError(f"Weights & Biases refuses runtime.wandb_project. {error}") from error


def _shortened(name: str) -> str:
    """A name that W&B takes. A long one loses its middle to a hash, so that two stay distinct."""
    if len(name) <= _LONGEST_NAME:
        return name
    middle = f"~{hashlib.sha256(name.encode()).hexdigest()[:8]}~"
    kept = (_LONGEST_NAME - len(middle)) // 2
    return name[:kept] + middle + name[-kept:]


class Tracker:
    """One W&B run. Its id is kept in `run.json`, so that resuming continues it."""

    def __init__(self, folder: RunFolder, config: Config) -> None:
        import wandb

        identity = folder.record().wandb_id
        if not identity:
            identity = uuid4().hex[:12]
            folder.update_record(wandb_id=identity)
        name, self._working = name_from_path(folder.path), True
        try:
            self._run = wandb.init(
                project=config.runtime.wandb_project,
                entity=config.runtime.wandb_entity or None,
                id=identity,
                resume="allow",
                reinit="create_new",
                name=_shortened(str(name or folder.path.resolve().name)),
                group=_shortened(name.method if name else config.label),
                dir=folder.path,
                settings=wandb.Settings(console="off", quiet=True),
            )
        except wandb.Error as error:
            raise UserError(f"Weights & Biases did not start: {error}") from error
        self._run.config.update(config.flat(), allow_val_change=True)  # type: ignore[no-untyped-call]

    def write(self, step: int, metrics: dict[str, float]) -> None:
        """Send a row. W&B drops one that it has from before a resume. A fault stops no training."""
        try:
            if self._working:
                self._run.log(metrics, step=step, commit=True)
        except Exception as error:
            self._working = False
            logger.warning(f"Weights & Biases failed, and gets no more rows: {error!r}")

    def finish(self, exit_code: int) -> None:
        """Upload what is left. A run that was stopped waits only briefly, as a requeue follows."""

        def upload() -> None:
            with suppress(Exception):
                self._run.finish(exit_code)

        uploading = threading.Thread(target=upload, daemon=True)
        uploading.start()
        uploading.join(STOP_SECONDS if exit_code == STOPPED else None)


@contextmanager
def tracked(folder: RunFolder, config: Config) -> Iterator[Tracker]:
    """A tracker, which tells W&B how the block ended."""
    tracker, exit_code = Tracker(folder, config), FAILED
    try:
        yield tracker
        exit_code = 0
    except KeyboardInterrupt:
        exit_code = STOPPED
        raise
    finally:
        tracker.finish(exit_code)
