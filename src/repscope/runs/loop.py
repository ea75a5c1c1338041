"""The training loop: advance, log, checkpoint; and at the shift, move to the test split."""

import time
from contextlib import closing
from typing import Any

import torch

from repscope.errors import DivergedError
from repscope.progress import progress, say
from repscope.runs.agents import make_learner
from repscope.runs.checkpoints import save_checkpoint
from repscope.runs.config import Config
from repscope.runs.evaluation import evaluate_in_training
from repscope.runs.folder import RunFolder
from repscope.runs.log import Means, TrainingLog
from repscope.runs.measurement import measure_in_training
from repscope.runs.weights import save_weights

_COLLAPSED = 0.03
"""A deviation of the features, which lie in ±1, below which the encoder is all but constant."""


class TrainingLoop:
    """Takes a learner to the end of its run, from the start or from a checkpoint."""

    def __init__(self, config: Config, checkpoint: dict[str, Any] | None) -> None:
        self._config, self._means = config, Means()
        self._seconds, self._log_position, self._collapsed = 0.0, 0, False
        self._shifted = bool(checkpoint and checkpoint["shifted"])
        self.learner = make_learner(
            config, config.env.make("test" if self._shifted else "train", config.seed)
        )
        if checkpoint:
            self.learner.load_state_dict(checkpoint["learner"])
            self._means.load_state_dict(checkpoint["means"])
            self._seconds, self._log_position = checkpoint["seconds"], checkpoint["log_position"]
            torch.set_rng_state(checkpoint["global_random_state"])

    def run(self, folder: RunFolder) -> None:
        """Train until the last step, and leave a checkpoint and the weights there."""
        learner, config, total = self.learner, self._config, self._config.total_steps
        runtime, saved = config.runtime, time.monotonic()
        log = TrainingLog(folder, self._log_position, learner.step, tensorboard=runtime.tensorboard)
        with closing(log), progress("training", total, "steps", done=learner.step) as task:
            if not self._log_position and (figures := self._checks(folder, -1)):
                log.write(0, figures)
            while (before := learner.step) < total:
                if before == config.shift_step and not self._shifted:
                    self._shift()
                started = time.monotonic()
                try:
                    terms = learner.advance(task.update)
                except DivergedError as error:
                    raise DivergedError(
                        f"training diverged: {error} in the update after step {before:,}. "
                        "Nothing of that update was saved. Try a lower learning rate."
                    ) from None
                seconds = time.monotonic() - started
                self._seconds += seconds
                self._means.add(terms | {"seconds_a_step": seconds / (learner.step - before)})
                checks, note = self._checks(folder, before), None
                if checks or learner.step == total or self._passed(config.log_interval, before):
                    log.write(learner.step, figures := self._figures() | checks)
                    note = (
                        f"return {figures['mean_return']:.2f}" if "mean_return" in figures else ""
                    )
                task.update(learner.step, note)
                if learner.step < total and time.monotonic() - saved >= runtime.checkpoint_seconds:
                    self._save(folder, log)
                    saved = time.monotonic()
            self._save(folder, log)

    def close(self) -> None:
        self.learner.player.env.close()

    def _passed(self, interval: int, before: int) -> bool:
        """Whether the last advance reached a multiple of an interval. 0 has none."""
        return bool(interval) and self.learner.step // interval > before // interval

    def _checks(self, folder: RunFolder, before: int) -> dict[str, float]:
        """Whichever of evaluation and measurement is due. A measured step's weights are kept."""
        config, model, step = self._config, self.learner.model, self.learner.step
        figures: dict[str, float] = {}
        measuring, at_shift = (
            self._passed(config.measurement.interval, before),
            step == config.shift_step,
        )
        if measuring or at_shift:
            save_weights(folder.snapshot_file(step), model, step)
        if measuring:
            figures |= measure_in_training(model, config)
        if config.evaluation.interval and (at_shift or step == config.total_steps):
            figures |= evaluate_in_training(model, config, config.evaluation.episodes)
        elif self._passed(config.evaluation.interval, before):
            figures |= evaluate_in_training(model, config, config.evaluation.interval_episodes)
        return figures

    def _figures(self) -> dict[str, float]:
        """A row of the log, with each term's mean since the last row."""
        figures = self.learner.player.figures() | self._means.take() | {"seconds": self._seconds}
        figures["steps_per_second"] = 1 / figures.pop("seconds_a_step")
        collapsed = figures.get("feature_deviation", 1) < _COLLAPSED
        if collapsed and not self._collapsed:
            say(
                f"warning: at step {self.learner.step:,} the features' deviation is "
                f"{figures['feature_deviation']:.3f}. If it stays so low, the encoder has "
                "collapsed. With cmid, lower its encoder_learning_rate."
            )
        self._collapsed = collapsed
        return figures

    def _shift(self) -> None:
        config, player = self._config, self.learner.player
        player.env.close()
        player.move_to(config.env.make("test", config.seed))
        self._shifted = True

    def _save(self, folder: RunFolder, log: TrainingLog) -> None:
        learner = self.learner
        state = {
            "keys": self._config.flat(),
            "learner": learner.state_dict(),
            "shifted": self._shifted,
            "means": self._means.state_dict(),
            "seconds": self._seconds,
            "global_random_state": torch.get_rng_state(),  # which users' own code may draw from
            "log_position": log.sync(),
        }
        save_checkpoint(folder.checkpoints, learner.step, state)
        save_weights(folder.weights_file, learner.model, learner.step)
        folder.update_record(step=learner.step)
