"""Runs that are the same until their shift, and so can share the training before it."""

import json
import shutil

from repscope.config.experiment import Experiment
from repscope.config.schema import Config
from repscope.envs.scenarios import ScenarioSettings
from repscope.store.checkpoints import load_checkpoint, newest_step, save_checkpoint
from repscope.store.folder import RunFolder
from repscope.store.log import TrainingLog, read_metrics
from repscope.system.files import atomic
from repscope.system.messages import logger


def trunk(config: Config) -> str | None:
    """A text that is equal for runs that can share, or None for a run without a shift."""
    if config.correlation_shift_step is None:
        return None
    later = ["env.test_correlation"]
    if not config.evaluation.interval:  # else each run must play its own test split on the way
        later.append("env.test_kwargs")
    keys = {k: v for k, v in config.flat().items() if ".".join(k.split(".")[:2]) not in later}
    return json.dumps(keys, sort_keys=True, default=str)


def saved_step(folder: RunFolder, config: Config) -> int:
    """How far a run has come. One with weights and no checkpoint has ended."""
    step = newest_step(folder.checkpoints)
    if step is not None:
        return step
    return config.total_steps if folder.weights_file.exists() else 0


def branch(source: RunFolder, experiment: Experiment, folder: RunFolder) -> None:
    """Make `folder` what its own training would be at the shift, where `source` now stands.

    The checkpoint comes last, so a folder in which this was cut short counts as not begun.
    """
    config = experiment.config
    with source.locked(), folder.locked():
        state = load_checkpoint(source.checkpoints)
        step = config.correlation_shift_step
        if not state or not step or state["learner"]["step"] != step:
            return
        folder.weights_file.unlink(missing_ok=True)
        for file in sorted(folder.checkpoints.glob("*.pt"), reverse=True):  # blocks go last
            file.unlink()
        inherited = {k: v for k, v in source.entries().items() if k not in ("created", "wandb_id")}
        own = {"status": "stopped", "error": None, "step": 0, "modified": experiment.modified}
        folder.start(config, **inherited | own)
        for kept in (each for each in source.snapshot_steps() if each <= step):
            with (
                source.snapshot_file(kept).open("rb") as old,
                atomic(folder.snapshot_file(kept)) as new,
            ):
                shutil.copyfileobj(old, new)
        with TrainingLog(folder, config, position=0, step=0) as log:
            for row in read_metrics(source.metrics_file, state["log_position"]):
                log.write(int(row.pop("step")), _with_own_test_split(row, config))
            log.sync()
            state |= {"keys": config.flat(), "log_position": log.position, "log_tail": log.tail()}
            save_checkpoint(folder.checkpoints, step, state)
        folder.update_record(step=step)
    logger.info(f"{folder.path} takes its first {step:,} steps from {source.path}.")


def _with_own_test_split(row: dict[str, float], config: Config) -> dict[str, float]:
    """A row's test metrics are a mixture of its scenarios', at the run's own correlation."""
    env = config.env
    if not isinstance(env, ScenarioSettings):
        return row
    chances = {name.replace(" ", "_"): p for name, p in env.chances(env.test_correlation).items()}
    mixed = dict(row)
    for metric in ("return", "score"):
        if f"evaluation/test_{metric}" in row:
            shares = [row[f"evaluation/{name}_{metric}"] * p for name, p in chances.items() if p]
            mixed[f"evaluation/test_{metric}"] = sum(shares)
    return mixed
