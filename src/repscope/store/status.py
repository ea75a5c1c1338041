"""Finding the runs under a folder, each with its state and its current results."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from repscope.analysis.results import FactorEntry
from repscope.components.dotted import Keys, flatten
from repscope.config.schema import ASIDE, Config
from repscope.errors import DamagedError, UserError
from repscope.store.damage import find_damage
from repscope.store.folder import RunFolder
from repscope.store.log import last_logged_step, read_metrics
from repscope.store.manifest import SET_ASIDE, RunName, name_from_path, readable_manifest
from repscope.store.results import (
    EvaluationFile,
    InformationFile,
    InterventionFile,
    RunRecord,
    SaliencyFile,
    Stamp,
    means,
)
from repscope.store.saved_results import (
    EVALUATION,
    INFORMATION,
    INTERVENTION,
    SALIENCY,
    ResultKind,
    SavedResults,
    settings_id,
)

State = Literal[
    "pending", "queued", "running", "stopped", "failed", "damaged", "unmeasured", "finished"
]
_POOLED: tuple[ResultKind[Any], ...] = (EVALUATION, INFORMATION, SALIENCY)
"""The results whose settings must agree among the runs of a report."""


@dataclass(frozen=True)
class RunStatus:
    """One run, as its files stand. Results are given only if they are of the right step."""

    name: RunName
    folder: RunFolder
    state: State
    step: int = 0
    error: str = ""
    config: Config | None = None
    record: RunRecord | None = None
    evaluation: EvaluationFile | None = None
    information: InformationFile | None = None
    saliency: SaliencyFile | None = None
    after_shift: EvaluationFile | None = None
    """The evaluation at the end, if the run trained on after a shift."""
    interventions: InterventionFile | None = None

    @property
    def has_results(self) -> bool:
        return self.evaluation is not None

    @property
    def progress(self) -> str:
        """Steps done, of how many."""
        return f"{self.step:,} of {self.config.total_steps:,}" if self.config else ""

    @property
    def modified(self) -> list[str]:
        """The keys by which the run, or a result of it, departs from its preset and scale."""
        results = self._results
        changed = [
            [key for key in result["modified"] if key.startswith(f"{section}.")]
            for section, result in results.items()
        ]
        everything = self.record.modified if self.record else []
        own = [key for key in everything if key.partition(".")[0] not in results]
        return list(dict.fromkeys(key for keys in (own, *changed) for key in keys))

    @property
    def scale(self) -> str | None:
        return self.record.scale if self.record else None

    @property
    def provenance(self) -> dict[str, str]:
        """What the environment said of itself when the run was evaluated."""
        return self.evaluation.get("world", {}) if self.evaluation else {}

    @property
    def saliency_is_latest(self) -> bool:
        """Whether the images in the folder are this result's."""
        if not (self.saliency and self.config):
            return False
        saved = SavedResults(self.folder, self.config, SALIENCY)
        return self.saliency == saved.latest(self.saliency["step"])

    @cached_property
    def metrics(self) -> list[dict[str, float]]:
        """The rows of the training log."""
        return read_metrics(self.folder.metrics_file)

    def log(self) -> list[dict[str, float]]:
        """The rows of the training log; and rows for what was since found of earlier weights."""
        return self.metrics + self._evaluations_by_step() + self._measurements_by_step()

    def _evaluations_by_step(self) -> list[dict[str, float]]:
        if not (self.evaluation and self.config):
            return []
        own, saved = self.evaluation, SavedResults(self.folder, self.config, EVALUATION)
        evaluations = {}
        for step in self.folder.snapshot_steps():
            found = saved.snapshot_file(step).exists() and saved.latest(step)
            if found and found["settings"] == own["settings"]:
                evaluations[step] = found
        if not evaluations.keys() - {own["step"], self.step}:
            return []
        evaluations[own["step"]] = own
        if self.after_shift:
            evaluations[self.step] = self.after_shift
        return [
            {"step": step} | {f"snapshots/{name}": mean for name, mean in means(each).items()}
            for step, each in sorted(evaluations.items())
        ]

    def _measurements_by_step(self) -> list[dict[str, float]]:
        measured = self.information
        if not (measured and "snapshots" in measured and self.config):
            return []
        by_step = {int(step): each for step, each in measured["snapshots"].items()}
        by_step[measured["step"]] = measured["encoders"]
        rows = []
        for step, encoders in sorted(by_step.items()):
            row: dict[str, float] = {"step": step}
            for encoder in self.config.agent.encoder_names:
                for metric, entry in encoders[encoder].items():
                    name = f"snapshots/{encoder}_{metric}"
                    row[f"{name}_neighbours"] = entry["neighbours"]["nats"]
                    if entry["probe"]:
                        row[name] = row[f"{name}_probe"] = entry["probe"]["nats"]
            rows.append(row)
        return rows

    def factor(self, name: str) -> dict[str, FactorEntry]:
        """By encoder."""
        return self.information.get("factors", {}).get(name, {}) if self.information else {}

    def experiment_keys(self) -> Keys:
        """The run's keys, with the settings that its results were in fact made with."""
        return dict(self._experiment_keys)

    @cached_property
    def _experiment_keys(self) -> Keys:
        settings = flatten({name: result["settings"] for name, result in self._results.items()})
        settings = {key: value for key, value in settings.items() if not key.startswith(ASIDE)}
        return (self.config.experiment_keys() if self.config else {}) | settings

    @property
    def _results(self) -> dict[str, Stamp]:
        results = {kind.section: getattr(self, kind.name) for kind in _POOLED}
        return {section: result for section, result in results.items() if result}


def find_runs(path: Path, *, allow_none: bool = False) -> list[RunStatus]:
    """Every run of a study, started or not; or every run under any other folder."""
    if not path.is_dir():
        raise UserError(f"{path} is not a folder.")
    manifest = readable_manifest(path)
    named = {name.path(path): name for name in (manifest.runs if manifest else [])}
    statuses = [run_status(RunFolder(each), named.get(each)) for each in named | _found(path)]
    if not (statuses or allow_none):
        raise UserError(f"{path} holds no runs.")
    methods = list(dict.fromkeys(each.name.method for each in statuses))
    statuses = _with_common_settings(statuses)
    return sorted(statuses, key=lambda each: (methods.index(each.name.method), *each.name[1:]))


def _with_common_settings(runs: list[RunStatus]) -> list[RunStatus]:
    """The latest results; but if only some runs were given other settings, ones that compare.

    Those are the newest that all the runs have, or else those of each run's own settings.
    """
    for kind in _POOLED:
        latest = {
            i: getattr(run, kind.name) for i, run in enumerate(runs) if getattr(run, kind.name)
        }
        readable = {i: runs[i].config for i in latest}
        configs = {i: config for i, config in readable.items() if config}
        own = {i: settings_id(kind.settings(config)) for i, config in configs.items()}
        ids = {i: settings_id(result["settings"]) for i, result in latest.items()}
        if ids == own or len(set(ids.values())) == 1:
            continue
        held: dict[int, dict[str, Stamp]] = {i: {} for i in latest}
        for i, config in configs.items():
            for result in SavedResults(runs[i].folder, config, kind).all(latest[i]["step"]):
                held[i].setdefault(settings_id(result["settings"]), result)
        common = [key for key in next(iter(held.values())) if all(key in h for h in held.values())]
        for i, results in held.items():
            chosen: dict[str, Any] = {kind.name: results.get([*common, own[i]][0], latest[i])}
            runs[i] = replace(runs[i], **chosen)
    return runs


def run_status(folder: RunFolder, name: RunName | None = None) -> RunStatus:
    """One run. A damaged one is given as such, so that it does not hide the others."""
    failure = folder.failure_file
    text = failure.read_text("utf-8", "replace") if failure.is_file() else ""
    error, *_ = text.partition("\n\nTraceback")
    name_if_unread = name or name_from_path(folder.path) or RunName(folder.path.name, "", 0)
    if not folder.holds_run():
        return RunStatus(name_if_unread, folder, "failed" if error else "pending", error=error)
    try:
        damage = None if folder.is_locked() else find_damage(folder)
        if damage and not damage.spares_results:
            raise DamagedError(damage.message)
        record, config = folder.record(), folder.config()
        results = _results(folder, config, record.step) if record.status == "complete" else {}
    except UserError as refusal:
        state: State = "damaged" if isinstance(refusal, DamagedError) else "failed"
        return RunStatus(name_if_unread, folder, state, error=str(refusal))

    error, step = record.error or error, record.step
    if damage:
        state, error = "damaged", damage.message
    elif results.get("evaluation") and "generalisation" in (results["information"] or ()):
        state, error = "finished", ""  # as the generalisation is written last
    elif folder.is_locked():
        state, error, step = "running", "", last_logged_step(folder.metrics_file)
    elif error:
        state = "failed"
    else:
        state = "unmeasured" if record.status == "complete" else "stopped"
    name = name or _name_outside_a_study(folder, config)
    return RunStatus(name, folder, state, step, error, config, record, **results)


def _results(folder: RunFolder, config: Config, last_step: int) -> dict[str, Any]:
    """The latest results of a trained run, by their fields of `RunStatus`."""
    step = config.correlation_shift_step or last_step
    results: dict[str, Any] = {}
    for kind in _POOLED:
        results[kind.name] = SavedResults(folder, config, kind).latest(step)
    results["interventions"] = SavedResults(folder, config, INTERVENTION).latest(step)
    if step < last_step:
        results["after_shift"] = SavedResults(folder, config, EVALUATION).latest(last_step)
    return results


def _name_outside_a_study(folder: RunFolder, config: Config) -> RunName:
    """By its path, if that is METHOD/TASK/seed-N or METHOD/seed-N, and else by its agent."""
    method, in_path = config.label, name_from_path(folder.path)
    if in_path:
        task = config.env.task.partition("@")[0]
        method = in_path.method if in_path.task.endswith(task) else in_path.task
    return RunName(method, config.env.task, config.seed)


def _found(path: Path) -> dict[Path, None]:
    def walk() -> Iterator[Path]:
        for parent, children, _ in os.walk(path):
            children[:] = [each for each in children if each != SET_ASIDE]
            if RunFolder(parent).holds_run():
                children.clear()
                yield Path(parent)

    return dict.fromkeys(sorted(walk()))
