"""Starting, resuming or extending a run."""

import errno
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from repscope.agents.interface import device_of
from repscope.components.dotted import Keys
from repscope.components.seeding import derive_seed, seeded_torch
from repscope.components.settings import listed
from repscope.config import code
from repscope.config.building import build_config, differences
from repscope.config.experiment import Experiment, override, read_source, resolve
from repscope.config.keys import Override, read_overrides
from repscope.config.presets import PRESETS
from repscope.config.schema import Config
from repscope.errors import UserError
from repscope.runs.loop import TrainingLoop
from repscope.runs.preflight import note_reduced_rates, preflight
from repscope.runs.run import Run
from repscope.runs.stopping import stop_requests
from repscope.runs.transfer import Transfer, warn_of_changed_sources
from repscope.store.checkpoints import load_checkpoint, newest_step
from repscope.store.damage import repair
from repscope.store.folder import RunFolder
from repscope.store.log import mend_log
from repscope.store.provenance import provenance
from repscope.store.tracking import check_tracking
from repscope.store.weights import save_weights
from repscope.system.files import remove_leftovers, system_error
from repscope.system.machine import explain_out_of_memory, machine_cores
from repscope.system.messages import logger

_NO_ROOM = {
    errno.ENOSPC: "the disk is full. Free some space",
    errno.EDQUOT: "the disk is full, up to your quota. Free some space",
    errno.EFBIG: "a file has reached the limit on its size. Raise that limit (ulimit -f)",
}


def train(
    source: str | Path,
    *overrides: Override,
    out: str | Path | None = None,
    scale: str | None = None,
    trust_code: bool = False,
) -> Run:
    """Train an agent, then evaluate it. The same call again resumes; a larger `steps` extends.

    Args:
        source: A preset's name, a TOML file, or the folder of a run to go on with.
        overrides: Settings, each as `"KEY=VALUE"` or as a dictionary.
        out: The run folder.
        scale: `"paper"` (the default), `"small"` or `"smoke"`.
        trust_code: Run the user's code that only the run folder names, from its copies.

    Examples:
        >>> run = repscope.train("assembly", "agent.algorithm=ppg", out="runs/ppg", scale="smoke")
        >>> run.step, sorted(run.evaluate()["splits"])
        (256, ['test', 'train'])
    """
    keys, folder = read_overrides(overrides), RunFolder(source)
    if folder.holds_run() and not (out is not None and source in PRESETS):
        repair(folder)
        if out is not None and Path(out).resolve() != folder.path.resolve():
            raise UserError(
                f"{source} is a run, which goes on in its own folder. "
                f"To repeat it in {out}, name {folder.config_file} instead."
            )
        own_scale = folder.record().scale
        if scale not in (None, own_scale):
            raise UserError(f"{source} is at {own_scale} scale. For {scale}, start another run.")
        if trust_code:
            code.trust_copies(folder.config().flat(), folder.path)
        experiment = Experiment(override(folder.config(), keys), own_scale)
    else:
        experiment = resolve(_source_keys(source, trust_code=trust_code), scale or "paper", keys)
        if out is None:
            raise UserError("a new run needs a folder. Add --out, such as --out runs/first.")
        folder = RunFolder(out)
    train_experiment(experiment, folder)
    run = Run(folder, runtime=experiment.config.runtime)
    intervene_as_asked(run, experiment.config)
    return run


def _source_keys(source: str | Path, *, trust_code: bool) -> Keys:
    """Those of a preset or a TOML file. A run's own `config.toml` is read in the run's format."""
    keys, run = read_source(source, trust_code=trust_code), RunFolder(Path(source).parent)
    return run.keys() if Path(source) == run.config_file and run.holds_run() else keys


def intervene_as_asked(run: Run, config: Config) -> None:
    """Erase each variable of `intervention.erase`, unless that is saved."""
    for name in listed(config.intervention.erase):
        run.intervene(name, {"intervention.controls": config.intervention.controls})


def train_experiment(
    experiment: Experiment, folder: RunFolder, *, until: int | None = None
) -> None:
    """Bring a folder to the end of an experiment, or leave it stopped at the step `until`.

    All that can be refused is, before any write.
    """
    repair(folder)
    config = experiment.config
    warn_of_changed_sources(config, folder)
    if is_complete(folder, config):
        remove_leftovers(folder.path)
        _take_result_settings(experiment, folder)
        logger.info(f"{folder.path} is complete, at step {folder.record().step:,}.")
        return
    check_tracking(config)
    runtime = config.runtime.model_copy(update={"threads": threads_for(config, folder)})
    with explain_out_of_memory(), runtime.applied(), code.importable(config.flat()):
        preflight(config, measuring=bool(config.measurement.interval))
        note_reduced_rates(experiment)
        transfer = Transfer(config, folder) if newest_step(folder.checkpoints) is None else None
        with seeded_torch(derive_seed(config.seed, "global")), folder.locked():
            if not is_complete(folder, config):  # else another process had the lock, and finished
                _train_locked(experiment, folder, until, transfer)


def threads_for(config: Config, folder: RunFolder) -> int:
    """The threads asked for; or else those that the run has had, as others would round otherwise.

    0 leaves the choice open, as for a new run or one from a machine with more cores.
    """
    if config.runtime.threads or not folder.holds_work():
        return config.runtime.threads
    recorded = folder.record().threads
    return recorded if recorded <= machine_cores() else 0


def _take_result_settings(experiment: Experiment, folder: RunFolder) -> None:
    """Give a finished run other settings for its evaluation, measurement or saliency."""
    held, asked = folder.config(), experiment.config
    later = {k: v for k, v in asked.experiment_keys().items() if k not in asked.training_keys()}
    if not later.items() <= held.flat().items():
        config = build_config(held.flat() | later)
        with folder.locked():
            folder.start(config, modified=Experiment(config, folder.record().scale).modified)


def _train_locked(
    experiment: Experiment, folder: RunFolder, until: int | None, transfer: Transfer | None
) -> None:
    config = experiment.config
    with (
        closing(_restored_loop(config, folder, transfer)) as loop,
        _recording_how_it_ends(folder),
        stop_requests() as stop,
    ):
        _record_start(experiment, folder, loop)
        if loop.transfer:
            folder.update_record(**loop.transfer.record)
        loop.run(folder, until or config.total_steps, stop)
        if not until:
            with stop.abandonable():
                for at in ("final", None):
                    run = Run(folder, at=at, runtime=config.runtime)
                    run.evaluate()
                if config.saliency.after_training:
                    run.saliency()
        folder.update_record(status="stopped" if until else "complete")


@contextmanager
def _recording_how_it_ends(folder: RunFolder) -> Iterator[None]:
    """Put a stop or a failure in `run.json`, if that can still be written."""
    try:
        yield
    except KeyboardInterrupt:
        with suppress(OSError, UserError):
            if folder.record().status != "complete":
                folder.update_record(status="stopped")
        raise
    except Exception as error:
        cause = system_error(error)
        no_room = _NO_ROOM.get(cause.errno or 0) if cause else None
        advice = f"{no_room}, and the same command goes on from the last checkpoint"
        with suppress(OSError, UserError):
            message = advice if no_room else str(error) or type(error).__name__
            folder.update_record(status="failed", error=message)
        if cause and no_room:
            raise OSError(cause.errno, advice, str(folder.path)) from error
        raise


def is_complete(folder: RunFolder, config: Config) -> bool:
    """Whether the folder holds this experiment, finished. Anything else there is refused."""
    if not folder.holds_run():
        folder.check_free()
    if not folder.holds_work():
        return False
    _check_same(folder.config(), config, f"{folder.path} holds another experiment")
    record = folder.record()
    return bool(record.status == "complete" and record.step >= config.total_steps)


def training_differences(held: Config, asked: Config) -> dict[str, tuple[str, str]]:
    """The keys for which a run would have to be trained anew. More steps only extend it."""
    keys = held.training_keys()
    return differences(keys, asked.training_keys() | {"steps": keys["steps"]})


def _check_same(held: Config, asked: Config, complaint: str) -> None:
    changed = training_differences(held, asked)
    if changed:
        lines = [f"  {key}: {old} there, {new} here" for key, (old, new) in changed.items()]
        if code.references(asked.flat()).keys() & changed.keys():
            lines.append("What follows an @ changes whenever the file is edited.")
        raise UserError("\n".join([f"{complaint}. Choose another --out.", *lines]))


def _restored_loop(config: Config, folder: RunFolder, transfer: Transfer | None) -> TrainingLoop:
    checkpoint = load_checkpoint(folder.checkpoints)
    if checkpoint:
        complaint = f"{folder.config_file} was edited, and its checkpoint has other settings"
        _check_same(build_config(checkpoint["keys"]), config, complaint)
    elif folder.weights_file.exists():
        raise UserError(
            f"{folder.path} has no checkpoint left to go on from. Choose another --out."
        )
    step = checkpoint["learner"]["step"] if checkpoint else 0
    if step > config.total_steps:
        raise UserError(
            f"{folder.path} is already at step {step:,}, which is past the steps that you ask for."
        )
    as_before = config
    if checkpoint and config.runtime.compile == "auto":  # as the other way would round otherwise
        runtime = config.runtime.model_copy(update={"compile": folder.record().compiled})
        as_before = config.model_copy(update={"runtime": runtime})
    loop = TrainingLoop(
        as_before, checkpoint, None if checkpoint else transfer or Transfer(config, folder)
    )
    learner = loop.learner
    if checkpoint:
        mend_log(folder.metrics_file, checkpoint["log_position"], checkpoint["log_tail"])
        logger.info(f"resuming {folder.path} from step {learner.step:,}.")
        if folder.record().status == "complete":
            save_weights(
                folder.snapshot_file(learner.step), learner.agent.state_dict(), learner.step
            )
    return loop


def _record_start(experiment: Experiment, folder: RunFolder, loop: TrainingLoop) -> None:
    config, learner = experiment.config, loop.learner
    earlier = folder.record() if folder.holds_work() else None
    experiment = Experiment(config, earlier.scale if earlier else experiment.scale)
    inexact = earlier.inexact_resumes if earlier else []
    restarted = learner.collector.restarted
    if restarted:
        logger.warning(
            f"{restarted} envs did not replay exactly from the checkpoint, so they restart their "
            "episodes."
        )
        inexact = [*inexact, learner.step]
    folder.start(
        config,
        status="running",
        error=None,
        scale=experiment.scale,
        modified=experiment.modified,
        inexact_resumes=inexact,
        compiled=learner.compiled,
        **provenance(learner.collector.env, device_of(learner.agent)),
    )
    folder.update_record(code=code.keep_copies(config.flat(), folder.path))
