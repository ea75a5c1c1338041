"""The training loop: advance, log, checkpoint; and where the task changes, move to the next."""

import time
from contextlib import nullcontext

import torch

from repscope.agents.terms import TermRecord, read_means
from repscope.components.seeding import derive_seed
from repscope.components.state import State
from repscope.config.objective_keys import loadable
from repscope.config.schema import Config, Stage
from repscope.envs.contract import Environment
from repscope.errors import DivergedError, UserError
from repscope.evaluation.measurement import measure_in_training
from repscope.evaluation.returns import evaluate_in_training
from repscope.runs.diagnostics import diagnostics
from repscope.runs.health import CollapseWatch, StuckPolicyWatch, geometry
from repscope.runs.stopping import Abandoned, Stop
from repscope.runs.transfer import Transfer
from repscope.store.checkpoints import copied, save_checkpoint
from repscope.store.folder import RunFolder
from repscope.store.log import Means, TrainingLog, read_metrics
from repscope.store.weights import save_weights
from repscope.system.progress import Task, progress

_SECONDS_BETWEEN_COPIES = 1.0
_MOST_UNREAD = 1000


class TrainingLoop:
    """Takes a learner to the end of its run, from the start or from a checkpoint."""

    def __init__(
        self, config: Config, checkpoint: State | None, transfer: Transfer | None = None
    ) -> None:
        self._config, self._means, self.transfer = config, Means(), transfer
        self._seconds, self._log_position = 0.0, 0
        self._snapshot_steps = config.snapshot_steps
        self._stage = config.stage_at(
            max(0, checkpoint["learner"]["step"] - 1) if checkpoint else 0
        )
        self._unreported: int | None = checkpoint["unreported"] if checkpoint else -1
        """Where the last advance began, until its checks are made and its row is written.

        It is −1 at the start, so that step 0 is checked.
        """
        self._fallback: State | None = None
        """A copy of a recent state that is not on disk, in case an update has to be abandoned."""
        self._unread: list[tuple[int, TermRecord]] = []
        """The advances whose terms are still on the device, each with the step where it began."""
        self._saved_at = self._copied_at = time.monotonic()
        self.learner = config.make_learner(
            self._stage_env(),
            transfer.apply if transfer else None,
        )
        if checkpoint:
            self.learner.load_state_dict(checkpoint["learner"])
            self._means.load_state_dict(checkpoint["means"])
            self._seconds, self._log_position = checkpoint["seconds"], checkpoint["log_position"]
            torch.set_rng_state(checkpoint["global_random_state"])

    def run(self, folder: RunFolder, until: int, stop: Stop) -> None:
        """Train up to a step, or until asked to stop, and leave a checkpoint and the weights."""
        learner, config = self.learner, self._config
        advice = " ".join(kind.collapse_advice for _, kind, _ in loadable(config.flat()))
        history = read_metrics(folder.metrics_file, self._log_position)
        self._watch = CollapseWatch(config.agent.encoder_names, history, advice)
        anneal_steps = config.flat().get("agent.anneal_steps", 0)
        self._policy_watch = StuckPolicyWatch(learner.collector.env.actions, anneal_steps, history)
        with (
            TrainingLog(folder, config, self._log_position, learner.step) as log,
            progress("training", config.total_steps, "steps", done=learner.step) as task,
        ):
            self._report(folder, log, task, stop)
            while learner.step < until and not stop.asked:
                try:
                    self._advance(log, task, stop)
                except Abandoned:
                    if self._fallback:
                        learner.agent.load_state_dict(self._fallback["learner"]["model"])
                        self._save(folder, log, self._fallback)
                    raise
                self._report(folder, log, task, stop)
                due = time.monotonic() - self._saved_at >= config.runtime.checkpoint_seconds
                if due and learner.step < until and not stop.asked:
                    self._save(folder, log, self._state(log))
            self._save(folder, log, self._state(log))
            if stop.asked:
                raise KeyboardInterrupt

    def close(self) -> None:
        self.learner.collector.env.close()

    def _advance(self, log: TrainingLog, task: Task, stop: Stop) -> None:
        """An off-policy advance is one minibatch, so a stop waits for it. Others can take hours."""
        learner, before = self.learner, self.learner.step
        long = self._config.agent.long_updates
        if long and time.monotonic() - self._copied_at >= _SECONDS_BETWEEN_COPIES:
            self._fallback, self._copied_at = copied(self._state(log)), time.monotonic()
        if self._config.stage_at(before) != self._stage:
            self._move_to(self._config.stage_at(before))
        started = time.monotonic()
        try:
            with stop.abandonable() if long else nullcontext():
                self._unread.append((before, learner.collect_and_update(task.update)))
        except DivergedError as error:
            self._read_terms()  # which may hold an earlier cause
            raise _diverged(f"{error} in the update after step {before:,}") from None
        still = learner.collector.stillness
        if still.constant and self._config.runtime.stop_if_constant:
            raise UserError(
                f"by step {learner.step:,}, no observation of {self._config.env.task} has changed "
                f"for {still.steps:,} steps, though they varied before. Its renderer may have "
                "failed. If this is as it should be, set runtime.stop_if_constant=false."
            )
        seconds = time.monotonic() - started
        self._seconds += seconds
        self._means.add({"seconds_a_step": seconds / (learner.step - before)})
        due = self._row_is_due(before)
        if due or long or len(self._unread) >= _MOST_UNREAD:
            self._read_terms()
        if due:
            self._means.add(geometry(learner))
            interval = self._config.diagnostics_interval
            first_rollout = before == 0 and self._config.agent.family == "on-policy"
            has_rows = len(learner.replay.spread(2)) > 1
            if interval and has_rows and (first_rollout or self._passed(interval, before)):
                self._means.add(diagnostics(learner, self._config))
        self._unreported = before

    def _read_terms(self) -> None:
        unread, self._unread = self._unread, []
        means = read_means([record for _, record in unread])
        for before, _ in unread:
            try:
                self._means.add(next(means))
            except DivergedError as error:
                raise _diverged(f"{error} in the update after step {before:,}") from None

    def _row_is_due(self, before: int) -> bool:
        config, step = self._config, self.learner.step
        intervals = config.log_interval, config.measurement.interval, config.evaluation.interval
        return (
            step == config.total_steps
            or self._passed(config.diagnostics_interval, before)
            or any(self._passed(each, before) for each in intervals)
            or (config.evaluation.interval > 0 and step == config.correlation_shift_step)
        )

    def _report(self, folder: RunFolder, log: TrainingLog, task: Task, stop: Stop) -> None:
        """Make the checks that are due, and write the row. If a stop cuts in, the resume does."""
        step, note = self.learner.step, None
        before = self._unreported
        if before is None:
            return
        try:
            with torch.random.fork_rng(devices=[]), stop.abandonable():
                checks = self._checks(folder, before)
        except Abandoned:
            return
        if step == 0:
            if checks:
                log.write(0, checks)
        elif self._row_is_due(before):
            metrics = self._metrics() | checks
            log.write(step, metrics)
            note = f"return {metrics['mean_return']:.2f}" if "mean_return" in metrics else ""
        self._unreported = None
        task.update(step, note)

    def _passed(self, interval: int, before: int) -> bool:
        """Whether the last advance reached a multiple of an interval. 0 has none."""
        return bool(interval) and self.learner.step // interval > before // interval

    def _checks(self, folder: RunFolder, before: int) -> dict[str, float]:
        """Whichever of a snapshot, measurement and evaluation is due."""
        config, model, step = self._config, self.learner.agent, self.learner.step
        metrics: dict[str, float] = {}
        measuring, at_shift = (
            self._passed(config.measurement.interval, before),
            step == config.correlation_shift_step,
        )
        if measuring or at_shift or step in self._snapshot_steps:
            self._read_terms()
            self._check_finite()
            save_weights(folder.snapshot_file(step), model.state_dict(), step)
        config = config.as_trained_at(step)
        if measuring:
            metrics |= measure_in_training(model, config)
        if config.evaluation.interval and (at_shift or step == config.total_steps):
            metrics |= evaluate_in_training(model, config, config.evaluation.episodes)
        elif self._passed(config.evaluation.interval, before):
            metrics |= evaluate_in_training(model, config, config.evaluation.interval_episodes)
        return metrics

    def _metrics(self) -> dict[str, float]:
        """A row of the log, with each term's mean since the last row."""
        metrics = self.learner.collector.metrics() | self._means.take() | {"seconds": self._seconds}
        metrics["steps_per_second"] = 1 / metrics.pop("seconds_a_step")
        step = self.learner.step
        self._watch.add(step, metrics, last=step == self._config.total_steps)
        self._policy_watch.add(step, metrics, last=step == self._config.total_steps)
        return metrics

    def _stage_env(self) -> Environment:
        config, (number, split) = self._config, self._stage
        seed = derive_seed(config.seed, "stage", number) if number else config.seed
        return config.env_of(number).make(split, seed)

    def _move_to(self, stage: Stage) -> None:
        collector = self.learner.collector
        if stage.number != self._stage.number:
            collector.episodes.recent.clear()  # so that the logged return is of one task
        self._stage = stage
        collector.env.close()
        collector.move_to(self._stage_env())

    def _state(self, log: TrainingLog) -> State:
        self._read_terms()
        return {
            "keys": self._config.flat(),
            "learner": self.learner.state_dict(),
            "unreported": self._unreported,
            "means": self._means.state_dict(),
            "seconds": self._seconds,
            "global_random_state": torch.get_rng_state(),  # which users' own code may draw from
            "log_position": log.position,
            "log_tail": log.tail(),
        }

    def _save(self, folder: RunFolder, log: TrainingLog, state: State) -> None:
        """Write a state, whose weights the model must hold."""
        step = state["learner"]["step"]
        self._check_finite()
        log.sync()
        save_checkpoint(folder.checkpoints, step, state)
        save_weights(folder.weights_file, self.learner.agent.state_dict(), step)
        folder.update_record(step=step)
        self._fallback, self._saved_at = None, time.monotonic()

    def _check_finite(self) -> None:
        """A finite loss can have a gradient that is not, which only the next loss would show."""
        for name, weights in self.learner.agent.named_parameters():
            if not weights.isfinite().all():
                raise _diverged(f"{name} is not finite at step {self.learner.step:,}")


def _diverged(cause: str) -> DivergedError:
    return DivergedError(
        f"training diverged: {cause}. Nothing of that update was saved. Try a lower learning rate."
    )
