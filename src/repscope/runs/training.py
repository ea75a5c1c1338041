"""Starting, resuming or extending a run."""

from pathlib import Path

from repscope.agents.on_policy.learner import OnPolicyLearner
from repscope.agents.on_policy.model import ActorCritic
from repscope.envs.contract import Environment
from repscope.errors import UserError
from repscope.networks.chunks import default_chunk_size
from repscope.progress import say
from repscope.runs import code
from repscope.runs.checkpoints import load_checkpoint
from repscope.runs.config import Config, differences
from repscope.runs.experiment import Experiment, override, read_source, resolve
from repscope.runs.folder import RunFolder
from repscope.runs.footprint import check_fits
from repscope.runs.keys import Override, read_overrides
from repscope.runs.loop import TrainingLoop
from repscope.runs.presets import PRESETS
from repscope.runs.provenance import provenance
from repscope.runs.run import Run
from repscope.runs.weights import save_weights
from repscope.seeding import derive_seed, seeded_torch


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
    """
    keys, folder = read_overrides(overrides), RunFolder(source)
    if folder.holds_run() and not (out is not None and source in PRESETS):
        if out is not None and Path(out).resolve() != folder.path.resolve():
            raise UserError(
                f"{source} is a run, which goes on in its own folder. "
                f"To repeat it in {out}, name {folder.config_file} instead."
            )
        if scale not in (None, own_scale := folder.record()["scale"]):
            raise UserError(f"{source} is at {own_scale} scale. For {scale}, start another run.")
        if trust_code:
            code.trust_copies(folder.config().flat(), folder.path)
        experiment = Experiment(override(folder.config(), keys), own_scale)
    else:
        experiment = resolve(read_source(source, trust_code=trust_code), scale or "paper", keys)
        if out is None:
            raise UserError("a new run needs a folder. Add --out, such as --out runs/first.")
        folder = RunFolder(out)
    train_experiment(experiment, folder)
    return Run(folder, runtime=experiment.config.runtime)


def train_experiment(experiment: Experiment, folder: RunFolder) -> None:
    """Bring a folder to the end of an experiment. All that can be refused is, before any write."""
    config = experiment.config
    if is_complete(folder, config):
        say(f"{folder.path} is complete, at step {folder.record()['step']:,}.")
        return
    device = config.runtime.torch_device()
    check_fits(config, measuring=bool(config.measurement.interval))
    with (
        seeded_torch(derive_seed(config.seed, "global")),
        config.runtime.applied(),
        config.env.build("train", config.seed, config.env.num_envs) as env,
        folder.locked(),
    ):
        if is_complete(folder, config):  # another process had the lock, and finished
            return
        loop = _restored_loop(config, folder, env)
        if folder.holds_run():
            experiment = Experiment(config, folder.record()["scale"])
        entries = {"scale": experiment.scale, "modified": experiment.modified}
        if restarted := loop.learner.player.restarted:
            say(f"warning: {restarted} members did not replay exactly, and restart their episodes.")
        folder.start(config, status="running", error=None, **entries, **provenance(env, device))
        try:
            folder.update_record(code=code.keep_copies(config.flat(), folder.path))
            if restarted:
                earlier = folder.record().get("inexact_resumes", [])
                folder.update_record(inexact_resumes=[*earlier, loop.learner.step])
            loop.run(folder)
            Run(folder, runtime=config.runtime).evaluate()
        except KeyboardInterrupt:
            folder.update_record(status="stopped")
            raise
        except Exception as error:
            folder.update_record(status="failed", error=str(error) or type(error).__name__)
            raise
        folder.update_record(status="complete")


def is_complete(folder: RunFolder, config: Config) -> bool:
    """Whether the folder holds this experiment, finished. Anything else there is refused."""
    if not folder.holds_run():
        folder.check_free()
        return False
    held = folder.config().experiment_keys()
    changed = differences(held, config.experiment_keys() | {"steps": held["steps"]})
    if changed:
        lines = [f"  {key}: {old} there, {new} here" for key, (old, new) in changed.items()]
        if code.references(config.flat()).keys() & changed.keys():
            lines.append("What follows an @ changes whenever the file is edited.")
        raise UserError(
            "\n".join([f"{folder.path} holds another experiment. Choose another --out.", *lines])
        )
    record = folder.record()
    return bool(record["status"] == "complete" and record["step"] >= config.total_steps)


def _restored_loop(config: Config, folder: RunFolder, env: Environment) -> TrainingLoop:
    device = config.runtime.torch_device()
    learner = OnPolicyLearner(
        env,
        ActorCritic(config.agent, env.observation_shape, env.actions, config.seed).to(device),
        agent=config.agent,
        actor=config.actor,
        critic=config.critic,
        seed=config.seed,
        chunk_size=config.runtime.chunk_size or default_chunk_size(env.observation_shape, device),
    )
    checkpoint = load_checkpoint(folder.checkpoints)
    if checkpoint is None and folder.weights_file.exists():
        raise UserError(
            f"{folder.path} has no checkpoint left to go on from. Choose another --out."
        )
    loop = TrainingLoop(learner, config, checkpoint)
    if learner.step > config.total_steps:
        raise UserError(f"{folder.path} is already at step {learner.step:,}, past steps.")
    if checkpoint:
        say(f"resuming {folder.path} from step {learner.step:,}.")
        if folder.record()["status"] == "complete":
            save_weights(folder.snapshot_file(learner.step), learner.model, learner.step)
    return loop
