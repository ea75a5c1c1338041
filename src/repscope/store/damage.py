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

from pydantic import ValidationError
from pydantic_core import from_json

from repscope.config.building import build_config
from repscope.config.experiment import Experiment
from repscope.config.keys import read_toml
from repscope.config.scales import SCALES
from repscope.errors import DamagedError, UserError
from repscope.store.checkpoints import all_damaged, newest_step, peek_checkpoint
from repscope.store.folder import RunFolder
from repscope.store.log import is_torn, mend_log
from repscope.store.migrations import FIRST_VERSION, FORMAT_VERSION
from repscope.store.results import RunRecord
from repscope.store.weights import read_weights, save_weights
from repscope.system.files import Json, write_json, write_text
from repscope.system.messages import logger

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

    def damaged(file: Path, rebuild: Callable[[], None] | None, cause: str = "") -> Damage:
        wrong = cause.rstrip(".") or f"{file} is {'damaged' if file.exists() else 'missing'}"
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

    whole_record = _record_is_whole(folder)  # which refuses a later format
    version = None if whole_record else _format_left(folder)
    fault = _config_fault(folder, version)
    if fault:
        state = checkpoint()
        text = state and build_config(state["keys"]).to_toml()
        rewrite = partial(write_text, folder.config_file, text) if text else None
        return damaged(folder.config_file, rewrite, fault)
    if not whole_record:
        return damaged(folder.record_file, partial(_rebuild_record, folder))
    record, file = folder.record(), folder.weights_file
    complete = record.status == "complete"
    if (complete or file.exists()) and _step_of(file) is None:
        return weights(file, record.step if complete else None)
    if not to_train:
        return None
    state = checkpoint() if complete and is_torn(folder.metrics_file) else None
    if state and state["log_tail"]:
        size = folder.metrics_file.stat().st_size if folder.metrics_file.exists() else 0
        if size < state["log_position"]:
            mend = partial(mend_log, folder.metrics_file, state["log_position"], state["log_tail"])
            return damaged(folder.metrics_file, mend)
    shift = folder.config().correlation_shift_step
    if shift and record.step > shift and _step_of(folder.snapshot_file(shift)) is None:
        return weights(folder.snapshot_file(shift), shift)
    if not complete and newest_step(folder.checkpoints) is not None:
        whole = peek_checkpoint(folder.checkpoints, with_blocks=True)
        return None if whole else Damage(all_damaged(folder.checkpoints))
    return None


def check_readable(folder: RunFolder) -> None:
    """Refuse a run whose networks cannot be loaded as it stands. This writes nothing."""
    if folder.holds_run() and not folder.is_locked():
        damage = find_damage(folder, to_train=False)
        if damage:
            raise DamagedError(damage.message)


def repair(folder: RunFolder) -> None:
    """Rebuild all that can be, with a warning, and refuse a run with more damage than that."""
    if not folder.holds_run() or folder.is_locked():
        return
    for _ in range(_MOST_FILES):
        damage = find_damage(folder)
        if not damage:
            return
        if not damage.rebuild:
            raise DamagedError(damage.message)
        with folder.locked():
            damage.rebuild()
        logger.warning(f"{damage.message.partition('. `repscope train')[0]}, and is rebuilt.")


def _config_fault(folder: RunFolder, version: int | None) -> str:
    """What is wrong with `config.toml`, if anything."""
    file = folder.config_file
    try:
        # Cut between two lines it is still TOML, and its last keys would take their defaults.
        if not read_toml(file).keys() & {"saliency", "runtime"}:
            return f"{file} is damaged"
        folder.config(version)
    except DamagedError as error:
        return str(error)
    except UserError:
        return f"{file} is {'damaged' if file.exists() else 'missing'}"
    return ""


def _record_is_whole(folder: RunFolder) -> bool:
    try:
        folder.record()
    except (DamagedError, FileNotFoundError):
        return False
    return True


def _step_of(weights: Path) -> int | None:
    """None unless the weights are whole."""
    try:
        return read_weights(weights)[1]
    except (DamagedError, FileNotFoundError):
        return None


def _left_of_record(folder: RunFolder) -> Json:
    """The entries that can still be read from a damaged `run.json`."""
    left: Json = {}
    with suppress(ValueError, TypeError, FileNotFoundError):
        left |= from_json(folder.record_file.read_bytes(), allow_partial=True, allow_inf_nan=False)
    try:
        RunRecord(**left)
    except ValidationError as invalid:
        for error in invalid.errors():
            left.pop(str(error["loc"][0]), None)
    return left


def _format_left(folder: RunFolder) -> int:
    """The format of a run whose `run.json` is damaged: by what is left, or by its checkpoint."""
    version = _left_of_record(folder).get("format_version")
    if isinstance(version, int) and FIRST_VERSION <= version <= FORMAT_VERSION:
        return version
    state = peek_checkpoint(folder.checkpoints)
    return int(state.get("format_version", FIRST_VERSION)) if state else FORMAT_VERSION


def _rebuild_record(folder: RunFolder) -> None:
    """From what is left of it, and from the weights. What trained the run may stay unknown."""
    left, version = _left_of_record(folder), _format_left(folder)
    config = folder.config(version)
    step = _step_of(folder.weights_file) or newest_step(folder.checkpoints) or 0
    scale = left.get("scale") or min(SCALES, key=lambda s: len(Experiment(config, s).modified))
    complete = step >= config.total_steps and (folder.path / "evaluation.json").exists()
    record = {"format_version": version} | left | {"format_version": version}
    record |= {"step": step, "status": "complete" if complete else "stopped", "error": None}
    record |= {"scale": scale, "modified": Experiment(config, scale).modified}
    write_json(folder.record_file, record)
