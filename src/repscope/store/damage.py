"""Finding the damaged files of a run, and rebuilding those that its other files determine.

`status` and `train` both go by `find_damage`, so they agree. Results are not its concern: a
damaged one counts as missing, and is computed again.
"""

import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from pydantic_core import from_json

from repscope.config.experiment import Experiment
from repscope.config.keys import read_toml
from repscope.config.scales import SCALES
from repscope.config.schema import build_config
from repscope.errors import UserError
from repscope.files import Json, read_json, write_json, write_text
from repscope.progress import say
from repscope.store.checkpoints import all_damaged, newest_step, peek_checkpoint
from repscope.store.folder import FORMAT_VERSION, RunFolder
from repscope.store.log import is_torn, mend_log
from repscope.store.weights import save_weights, weights_step

_MOST_FILES = 6


class Damage(NamedTuple):
    """What is wrong, and what mends it, if anything can."""

    message: str
    rebuild: Callable[[], None] | None = None
    spares_results: bool = True
    """Whether it is still known what the run is, so that its results can be reported."""


def find_damage(folder: RunFolder, *, to_train: bool = True) -> Damage | None:
    """The first thing that keeps a run from being opened, or from being trained on."""
    checkpoint = cache(partial(peek_checkpoint, folder.checkpoints))

    def damaged(file: Path, rebuild: Callable[[], None] | None) -> Damage:
        wrong = f"{file} is {'damaged' if file.exists() else 'missing'}"
        advice = f". `repscope train {shlex.quote(str(folder.path))}` rebuilds it."
        if not rebuild:
            advice = (
                ", and no checkpoint holds it. Restore it from a backup; or move "
                f"{folder.path} away, and the command that made it trains it anew."
            )
        return Damage(wrong + advice, rebuild, file not in (folder.config_file, folder.record_file))

    def weights(file: Path, step: int | None) -> Damage:
        state = checkpoint()
        if not state or step not in (None, state["learner"]["step"]):
            return damaged(file, None)
        learner = state["learner"]
        return damaged(file, partial(save_weights, file, learner["model"], learner["step"]))

    if whole_record := _record_is_whole(folder.record_file):
        folder.record()  # which refuses a later format, whose files are not for us to judge
    if not _config_is_whole(folder.config_file):
        state = checkpoint()
        text = state and build_config(state["keys"]).to_toml()
        return damaged(
            folder.config_file, partial(write_text, folder.config_file, text) if text else None
        )
    if not whole_record:
        return damaged(folder.record_file, partial(_rebuild_record, folder))
    record, file = folder.record(), folder.weights_file
    complete = record.status == "complete"
    if (complete or file.exists()) and _step_of(file) is None:
        return weights(file, record.step if complete else None)
    if (
        complete
        and is_torn(folder.metrics_file)
        and (state := checkpoint())
        and "log_tail" in state
    ):
        size = folder.metrics_file.stat().st_size if folder.metrics_file.exists() else 0
        if size < state["log_position"]:
            mend = partial(mend_log, folder.metrics_file, state["log_position"], state["log_tail"])
            return damaged(folder.metrics_file, mend)
    if not to_train:
        return None
    shift = folder.config().correlation_shift_step
    if shift and record.step > shift and _step_of(folder.snapshot_file(shift)) is None:
        return weights(folder.snapshot_file(shift), shift)
    if not complete and newest_step(folder.checkpoints) is not None:
        whole = peek_checkpoint(folder.checkpoints, with_blocks=True)
        return None if whole else Damage(all_damaged(folder.checkpoints))
    return None


def repair(folder: RunFolder, *, to_train: bool = True) -> None:
    """Rebuild all that can be, with a warning, and refuse a run with more damage than that."""
    if not folder.holds_run() or folder.is_locked():
        return
    for _ in range(_MOST_FILES):
        if not (damage := find_damage(folder, to_train=to_train)):
            return
        if not damage.rebuild:
            raise UserError(damage.message)
        with folder.locked():
            damage.rebuild()
        say(f"warning: {damage.message.partition('. `')[0]}, and is rebuilt.")


def _config_is_whole(file: Path) -> bool:
    """Cut between two lines it is still TOML, and its last keys would take their defaults."""
    try:
        return bool(read_toml(file).keys() & {"saliency", "runtime"})
    except UserError:
        return False


def _record_is_whole(file: Path) -> bool:
    """Whether it is ours, and of a format that we read, is for `RunFolder.record` to say."""
    try:
        read_json(file)
    except (UserError, FileNotFoundError):
        return False
    return True


def _step_of(weights: Path) -> int | None:
    try:
        return weights_step(weights)
    except (UserError, FileNotFoundError):
        return None


def _rebuild_record(folder: RunFolder) -> None:
    """From what is left of it, and from the weights. What trained the run may stay unknown."""
    left: Json = {}
    with suppress(ValueError, TypeError, FileNotFoundError):
        left |= from_json(folder.record_file.read_bytes(), allow_partial=True, allow_inf_nan=False)
    config = folder.config(checked=False)
    step = _step_of(folder.weights_file) or newest_step(folder.checkpoints) or 0
    scale = left.get("scale") or min(SCALES, key=lambda s: len(Experiment(config, s).modified))
    complete = step >= config.total_steps and (folder.path / "evaluation.json").exists()
    record = {"format_version": FORMAT_VERSION} | left
    record |= {"step": step, "status": "complete" if complete else "stopped", "error": None}
    write_json(
        folder.record_file,
        record | {"scale": scale, "modified": Experiment(config, scale).modified},
    )
