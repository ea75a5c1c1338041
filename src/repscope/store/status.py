"""Finding the runs under a folder, each with its state and its current results."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from repscope.analysis.results import FactorEntry
from repscope.config.schema import ASIDE, Config
from repscope.dotted import Keys, flatten
from repscope.errors import UserError
from repscope.files import read_json
from repscope.progress import say, say_once
from repscope.store.damage import find_damage
from repscope.store.folder import RunFolder
from repscope.store.kept import displaced, settings_id
from repscope.store.log import last_logged_step, read_metrics
from repscope.store.manifest import SET_ASIDE, RunName, name_from_path, read_manifest
from repscope.store.queue import live_jobs
from repscope.store.results import (
    EvaluationFile,
    InformationFile,
    InterventionFile,
    RunRecord,
    SaliencyFile,
    Stamp,
    means,
)

State = Literal[
    "pending", "queued", "running", "stopped", "failed", "damaged", "unmeasured", "finished"
]
_SECTIONS = {"evaluation": "evaluation", "information": "measurement", "saliency": "saliency"}
"""The keys that each result takes."""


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
        """Whether the pictures in the folder are this result's."""
        file = self.folder.path / "saliency.json"
        return bool(self.saliency and self.saliency == _current(file, self.saliency["step"]))

    def log(self) -> list[dict[str, float]]:
        """The rows of the training log; and rows for what was since found of earlier weights."""
        rows = read_metrics(self.folder.metrics_file)
        if not (self.evaluation and self.config):
            return rows
        own, evaluations = self.evaluation, {}
        for step in self.folder.snapshot_steps():
            file = self.folder.snapshot_file(step).with_suffix(".evaluation.json")
            if (found := _current(file, step)) and found["settings"] == own["settings"]:
                evaluations[step] = found
        if evaluations.keys() - {self.config.total_steps}:
            last = {self.step: self.after_shift} if self.after_shift else {}
            for step, each in sorted((evaluations | {own["step"]: own} | last).items()):
                rows.append({"step": step} | {f"snapshots/{k}": v for k, v in means(each).items()})
        if (measured := self.information) and "snapshots" in measured:
            by_step = {int(step): each for step, each in measured["snapshots"].items()}
            for step, encoders in sorted(
                (by_step | {measured["step"]: measured["encoders"]}).items()
            ):
                rows.append(row := dict[str, float](step=step))
                for name in self.config.agent.encoder_names:
                    for metric, entry in encoders[name].items():
                        row[f"snapshots/{name}_{metric}"] = entry["nats"]
                        if probe := entry.get("probe"):
                            row[f"snapshots/{name}_{metric}_probe"] = probe["nats"]
        return rows

    def factor(self, name: str) -> dict[str, FactorEntry]:
        """By encoder."""
        return self.information.get("factors", {}).get(name, {}) if self.information else {}

    def experiment_keys(self) -> Keys:
        """The run's keys, with the settings that its results were in fact made with."""
        settings = flatten({name: result["settings"] for name, result in self._results.items()})
        settings = {key: value for key, value in settings.items() if not key.startswith(ASIDE)}
        return (self.config.experiment_keys() if self.config else {}) | settings

    @property
    def _results(self) -> dict[str, Stamp]:
        results = {section: getattr(self, field) for field, section in _SECTIONS.items()}
        return {section: result for section, result in results.items() if result}


def find_runs(path: Path) -> list[RunStatus]:
    """Every run of a study, started or not; or every run under any other folder."""
    if not path.is_dir():
        raise UserError(f"{path} is not a folder.")
    manifest = read_manifest(path)
    named = {name.path(path): name for name in (manifest.runs if manifest else [])}
    statuses = [run_status(RunFolder(each), named.get(each)) for each in named | _found(path)]
    if not statuses:
        raise UserError(f"{path} holds no runs.")
    methods = list(dict.fromkeys(each.name.method for each in statuses))
    statuses = _with_common_settings(with_queue(statuses))
    return sorted(statuses, key=lambda each: (methods.index(each.name.method), *each.name[1:]))


def _with_common_settings(runs: list[RunStatus]) -> list[RunStatus]:
    """The latest results; but if only some runs were given other settings, ones that compare.

    Those are the newest that all the runs have, or else those of each run's own settings.
    """
    for field, section in _SECTIONS.items():
        latest = {i: result for i, run in enumerate(runs) if (result := getattr(run, field))}
        own = {
            i: settings_id({"settings": getattr(runs[i].config, section).model_dump()})
            for i in latest
        }
        ids = {i: settings_id(result) for i, result in latest.items()}
        if ids == own or len(set(ids.values())) == 1:
            continue
        held = {}
        for i, result in latest.items():
            earlier = displaced(runs[i].folder.path / f"{field}.json")
            of_step = (each for each in earlier if each.get("step") == result["step"])
            held[i] = {ids[i]: result} | {settings_id(each): each for each in of_step}
        common = [key for key in next(iter(held.values())) if all(key in h for h in held.values())]
        for i, results in held.items():
            chosen = results.get([*common, own[i]][0], latest[i])
            runs[i] = replace(runs[i], **{field: chosen})
    return runs


def with_queue(statuses: list[RunStatus]) -> list[RunStatus]:
    """The same runs, with those that wait in a Slurm job as queued."""
    idle = (each for each in statuses if each.state not in ("running", "finished"))
    try:
        queued = live_jobs(each.folder.ticket_file for each in idle)
    except UserError as error:
        say(f"warning: queued runs are not shown as such. {error}")
        return statuses
    return [
        replace(each, state="queued", error="") if each.folder.ticket_file in queued else each
        for each in statuses
    ]


def run_status(folder: RunFolder, name: RunName | None = None) -> RunStatus:
    """One run. A damaged one is given as such, so that it does not hide the others."""
    error = folder.failure_file.read_text("utf-8") if folder.failure_file.is_file() else ""
    name_if_unread = name or name_from_path(folder.path) or RunName(folder.path.name, "", 0)
    if not folder.holds_run():
        return RunStatus(name_if_unread, folder, "failed" if error else "pending", error=error)
    damage = None
    try:
        damage = None if folder.is_locked() else find_damage(folder)
        if damage and not damage.spares_results:
            raise UserError(damage.message)
        record, config = folder.record(), folder.config()
        trained = record.status == "complete"
        evaluation, information, saliency, interventions = (
            _current(folder.path / file, config.correlation_shift_step or record.step)
            if trained
            else None
            for file in (
                "evaluation.json",
                "information.json",
                "saliency.json",
                "intervention.json",
            )
        )
        after_shift = None
        if trained and config.result_step < (last := config.total_steps):
            after_shift = _current(folder.snapshot_file(last).with_suffix(".evaluation.json"), last)
    except UserError as refusal:
        return RunStatus(
            name_if_unread, folder, "damaged" if damage else "failed", error=str(refusal)
        )

    error = record.error or error
    state: State = "failed" if error else "unmeasured" if trained else "stopped"
    if damage:
        state, error = "damaged", damage.message
    elif evaluation and information and "generalisation" in information:  # which is written last
        state = "finished"
    elif folder.is_locked():
        state = "running"
    step = last_logged_step(folder.metrics_file) if state == "running" else record.step
    if name is None:
        method = config.label
        if in_path := name_from_path(folder.path):  # METHOD/TASK/seed-N, or METHOD/seed-N
            task = config.env.task.partition("@")[0]
            method = in_path.method if in_path.task.endswith(task) else in_path.task
        name = RunName(method, config.env.task, config.seed)
    error = error if state in ("failed", "damaged") else ""
    return RunStatus(
        name,
        folder,
        state,
        step,
        error,
        config,
        record,
        evaluation,
        information,
        saliency,
        after_shift,
        interventions,
    )


def _found(path: Path) -> dict[Path, None]:
    def walk() -> Iterator[Path]:
        for parent, children, _ in os.walk(path):
            children[:] = [each for each in children if each != SET_ASIDE]
            if RunFolder(parent).holds_run():
                children.clear()
                yield Path(parent)

    return dict.fromkeys(sorted(walk()))


def _current(path: Path, step: int) -> Any:
    try:
        result = read_json(path) if path.exists() else {}
    except UserError:
        say_once(f"warning: {path} is damaged, and is left out. `repscope measure` makes it again.")
        return None
    return result if result.get("step") == step else None
