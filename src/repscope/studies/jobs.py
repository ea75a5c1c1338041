"""A run of a study, whether it is done, and which runs one worker must do together."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repscope.components.settings import listed
from repscope.config.experiment import Experiment
from repscope.runs.branching import trunk
from repscope.runs.training import is_complete
from repscope.runs.transfer import source_folders
from repscope.store.folder import RunFolder
from repscope.store.manifest import RunName
from repscope.store.results import Stamp
from repscope.store.saved_results import (
    EVALUATION,
    INFORMATION,
    INTERVENTION,
    SALIENCY,
    ResultKind,
    why_outdated,
)
from repscope.store.status import RunStatus, run_status


@dataclass(frozen=True)
class Job:
    """One run of a study."""

    name: RunName
    experiment: Experiment
    folder: RunFolder
    named_keys: frozenset[str] = frozenset()
    """The keys that the study names for it."""

    def status(self) -> RunStatus:
        return run_status(self.folder, self.name)

    def sources(self) -> list[Path]:
        """The runs whose weights it starts from."""
        return [path for _, path in source_folders(self.experiment.config, self.folder).values()]

    def is_done(self) -> bool:
        """Whether it is trained, evaluated and measured as asked.

        Raises `UserError` if its folder holds a run with other settings.
        """
        found = self.status()
        if found.state == "damaged":
            return False
        asked = self.experiment.config
        if not is_complete(self.folder, asked):
            return False
        if not (found.state == "finished" and found.config):
            return False
        step, erase = found.config.result_step, listed(asked.intervention.erase)
        wanted: list[tuple[ResultKind[Any], Stamp | None]] = [
            (EVALUATION, found.evaluation),
            (INFORMATION, found.information),
        ]
        if asked.saliency.after_training:
            wanted.append((SALIENCY, found.saliency))
        if erase:
            erased = found.interventions["erased"] if found.interventions else {}
            wanted.append(
                (INTERVENTION, found.interventions if erased.keys() >= {*erase} else None)
            )
        return all(
            result and not why_outdated(result, step, kind.settings(asked))
            for kind, result in wanted
        )


Group = list[Job]
"""What one worker does: a run, with those that share its training or start from its weights."""


def grouped(jobs: list[Job]) -> list[Group]:
    """The jobs, in groups. Within one, a run follows those it starts from."""
    by_folder = {job.folder.path.resolve(): job for job in jobs}
    groups: dict[object, Group] = {}
    placed: dict[RunName, Group] = {}

    def place(job: Job) -> Group:
        if job.name not in placed:
            shared_training = trunk(job.experiment.config)
            placed[job.name] = group = groups.setdefault(shared_training or job.name, [])
            for source in (by_folder[path] for path in job.sources() if path in by_folder):
                other = place(source)
                if other is not group:  # merge the source's group into this one, in front
                    group[:0] = other
                    for key in [key for key, each in groups.items() if each is other]:
                        groups[key] = group
                    placed.update({each.name: group for each in other})
            group.append(job)
        return placed[job.name]

    for job in jobs:
        place(job)
    return list({id(group): group for group in groups.values()}.values())
