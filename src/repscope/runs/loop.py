"""The training loop: advance, log, checkpoint."""

import time
from contextlib import closing
from typing import Any

import torch

from repscope.agents.on_policy.learner import OnPolicyLearner
from repscope.agents.on_policy.model import ActorCritic
from repscope.envs.contract import Environment
from repscope.errors import DivergedError
from repscope.networks.chunks import default_chunk_size
from repscope.progress import progress
from repscope.runs.checkpoints import save_checkpoint
from repscope.runs.config import Config
from repscope.runs.folder import RunFolder
from repscope.runs.log import TrainingLog
from repscope.runs.measurement import measure_in_training
from repscope.runs.weights import save_weights


def make_learner(config: Config, env: Environment) -> OnPolicyLearner:
    """A run's learner, at step 0."""
    device = config.runtime.torch_device()
    return OnPolicyLearner(
        env,
        ActorCritic(config.agent, env.observation_shape, env.actions, config.seed).to(device),
        agent=config.agent,
        actor=config.actor,
        critic=config.critic,
        seed=config.seed,
        chunk_size=config.runtime.chunk_size or default_chunk_size(env.observation_shape, device),
    )


class TrainingLoop:
    """Takes a learner to the end of its run, from the start or from a checkpoint."""

    def __init__(
        self, learner: OnPolicyLearner, config: Config, checkpoint: dict[str, Any] | None
    ) -> None:
        self.learner, self._config = learner, config
        self._seconds, self._log_position = 0.0, 0
        if checkpoint:
            learner.load_state_dict(checkpoint["learner"])
            self._seconds, self._log_position = checkpoint["seconds"], checkpoint["log_position"]
            torch.set_rng_state(checkpoint["global_random_state"])

    def run(self, folder: RunFolder) -> None:
        """Train until the last step, and leave a checkpoint and the weights there."""
        learner, runtime, total = self.learner, self._config.runtime, self._config.total_steps
        log = TrainingLog(folder, self._log_position, learner.step, tensorboard=runtime.tensorboard)
        interval, saved = self._config.measurement.interval, time.monotonic()
        with closing(log), progress("training", total, "steps", done=learner.step) as task:
            if interval and not self._log_position:
                log.write(0, self._measure(folder))
            while learner.step < total:
                started, before = time.monotonic(), learner.step
                try:
                    figures = learner.advance(task.update)
                except DivergedError as error:
                    raise DivergedError(
                        f"training diverged: {error} in the update after step {before:,}. "
                        "Nothing of that update was saved. Try a lower learning rate."
                    ) from None
                seconds = time.monotonic() - started
                self._seconds += seconds
                figures["seconds"] = self._seconds
                figures["steps_per_second"] = (learner.step - before) / seconds
                if interval and learner.step // interval > before // interval:
                    figures |= self._measure(folder)
                log.write(learner.step, figures)
                mean_return = figures.get("mean_return")
                task.update(
                    learner.step, "" if mean_return is None else f"return {mean_return:.2f}"
                )
                if learner.step < total and time.monotonic() - saved >= runtime.checkpoint_seconds:
                    self._save(folder, log)
                    saved = time.monotonic()
            self._save(folder, log)

    def _measure(self, folder: RunFolder) -> dict[str, float]:
        model, step = self.learner.model, self.learner.step
        save_weights(folder.snapshot_file(step), model, step)
        return measure_in_training(model, self._config)

    def _save(self, folder: RunFolder, log: TrainingLog) -> None:
        learner = self.learner
        state = {
            "keys": self._config.flat(),
            "learner": learner.state_dict(),
            "seconds": self._seconds,
            "global_random_state": torch.get_rng_state(),  # which users' own code may draw from
            "log_position": log.sync(),
        }
        save_checkpoint(folder.checkpoints, learner.step, state)
        save_weights(folder.weights_file, learner.model, learner.step)
        folder.update_record(step=learner.step)
