"""Which weights a run has kept, and which of them a user means."""

from pathlib import Path

from repscope.components.settings import whole_number
from repscope.config.schema import Config
from repscope.errors import UserError
from repscope.store.folder import RunFolder
from repscope.store.weights import weights_step


def result_step(folder: RunFolder, config: Config) -> int | None:
    """The step of the weights that stand for a run: the newest that have seen no test data."""
    if not folder.weights_file.exists():
        return None
    newest = weights_step(folder.weights_file)
    return min(newest, config.correlation_shift_step or newest)


def weights_by_step(folder: RunFolder) -> dict[int, Path]:
    """The snapshots from before the newest weights, and those."""
    if not folder.weights_file.exists():
        return {}
    newest = weights_step(folder.weights_file)
    files = {step: folder.snapshot_file(step) for step in folder.snapshot_steps() if step < newest}
    return files | {newest: folder.weights_file}


def find_weights(folder: RunFolder, config: Config, at: int | str | None) -> Path:
    """The file of the weights at "final", at "shift", or at a step. None means `result_step`."""
    if at == "final" or (at is None and not folder.weights_file.exists()):
        return folder.weights_file
    files, shift = weights_by_step(folder), config.correlation_shift_step
    step = shift if at == "shift" else whole_number(at)
    if at is None:
        step = result_step(folder, config)
    if isinstance(step, int) and step in files:
        return files[step]
    choices = [str(step) for step, file in files.items() if file != folder.weights_file]
    choices += ["shift", "final"] if shift in files else ["final"]
    raise UserError(
        f"{folder.path} kept no weights at {'shift' if at is None else at}. "
        f"Choose from: {', '.join(choices)}."
    )
