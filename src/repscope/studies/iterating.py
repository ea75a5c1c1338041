"""Going on with a study from its folder, and finding and setting aside its outdated runs."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from repscope import user_code
from repscope.components.dotted import Keys
from repscope.config import code, objective_keys
from repscope.errors import UserError
from repscope.runs.training import training_differences
from repscope.store.manifest import (
    COPIES,
    SET_ASIDE,
    STUDY_FILE,
    Command,
    RunName,
    read_manifest,
    readable_manifest,
    write_manifest,
)
from repscope.studies.jobs import Job
from repscope.studies.plan import Plan, Selection, plan_command
from repscope.studies.study import BUILT_IN
from repscope.system.files import atomic
from repscope.system.messages import logger
from repscope.user_code.pins import Pins, pinning


def plan_again(
    study: Path, out: Path, overrides: Keys, selection: Selection, *, edited: bool, trust_code: bool
) -> Plan:
    """The runs that a folder lists, or others of its study.

    They come from the folder's copies; or if `edited`, from the files as they are now, where those
    are still there. Without `trust_code`, no code is loaded that this process has not been given.
    """
    manifest = read_manifest(study)
    if not (manifest and manifest.command):
        raise UserError(f"{study} keeps no study file. Name the file, with --out {study}.")
    command, read_anew = manifest.command, {}
    copy = study / STUDY_FILE if (study / STUDY_FILE).is_file() else None
    pins = Pins(dict(command.pins), trust_code)
    if edited and (not copy or BUILT_IN.get(command.source, Path(command.source)).is_file()):
        with pinning(Pins({}, trust_code)):
            read_anew = code.pinned(command.origins, Path())
        copy, pins.known = None, {}
    elif trust_code:
        for reference in command.references:
            code.trust_copy(reference, study / COPIES)
    for options in (command.options, *command.options_by_method.values()):
        own = options["overrides"]
        own |= {key: read_anew[key] for key in own.keys() & read_anew.keys()} | overrides
    command.origins = {key: path for key, path in command.origins.items() if key not in overrides}

    runs = [run for run in manifest.runs if run.method in manifest.methods]
    tasks = selection.tasks or list(dict.fromkeys(run.task for run in runs))
    seeds = selection.seeds or sorted({run.seed for run in runs})
    plan = plan_command(command, out, Selection(tasks, selection.methods, seeds), pins, copy=copy)

    def not_selected(name: RunName) -> tuple[object, ...]:
        """The parts of a run's name that the selection leaves to the folder's list."""
        given = selection.methods, selection.tasks, selection.seeds
        return tuple(part for part, named in zip(name, given, strict=True) if not named)

    listed = set(map(not_selected, runs))
    jobs = [job for job in plan.jobs if not_selected(job.name) in listed]
    if not jobs:
        raise UserError(f"{command.source} no longer has any method of {study}.")
    return replace(plan, jobs=jobs, manifest=replace(plan.manifest, runs=[j.name for j in jobs]))


def record_plan(plan: Plan) -> None:
    """Keep in a study's folder all that it takes to go on: its code, its file and its manifest."""
    assert plan.manifest.command
    for reference in filter(user_code.is_trusted, plan.manifest.command.references):
        code.keep_copy(reference, plan.out / COPIES)
    if plan.file is None:
        (plan.out / STUDY_FILE).unlink(missing_ok=True)
    else:
        with atomic(plan.out / STUDY_FILE) as stream:
            stream.write(plan.file)
    write_manifest(plan.out, plan.manifest)


def check_trusted(study: Path, command: Command) -> None:
    """Refuse to run code that only a folder names."""
    for reference in (each for each in command.references if not user_code.is_trusted(each)):
        raise UserError(
            f"{study} names the code {reference}, and keeps a copy in {COPIES}/{code.FOLDER}. "
            "To run it, read it and add --trust-code (in Python, trust_code=True)."
        )


def outdated_in(study: Path) -> dict[RunName, str]:
    """The runs that an edit of the study file or of the user's code has left behind, and why."""
    manifest = readable_manifest(study)
    if not (manifest and manifest.command):
        return {}
    try:
        kept, now = (
            plan_again(study, study, {}, Selection(), edited=edited, trust_code=False)
            for edited in (False, True)
        )
        before = {job.name: job.named_keys for job in kept.jobs}
        return outdated(
            [replace(j, named_keys=j.named_keys | before.get(j.name, set())) for j in now.jobs]
        )
    except UserError as error:
        logger.warning(f"repscope could not check which runs are outdated. {error}")
        return {}


def outdated(jobs: list[Job]) -> dict[RunName, str]:
    """Those whose folders hold what they would no longer train, each with the reason."""
    of_all = {job.name: _reason(job) for job in jobs}
    reasons = {name: reason for name, reason in of_all.items() if reason}
    names = {job.folder.path.resolve(): job.name for job in jobs}
    for job in jobs:  # a source comes before the runs that start from it
        for source in (names[path] for path in job.sources() if path in names):
            if source in reasons and job.folder.holds_work():
                reasons.setdefault(job.name, f"it started from {source.method}, which is outdated")
    return reasons


def set_aside(study: Path, names: Sequence[RunName]) -> None:
    """Move runs to a new folder inside the study's, where a report does not look."""
    folder = study / SET_ASIDE / datetime.now(UTC).strftime("%Y-%m-%dT%H-%M-%S.%f")[:-4]
    for name in names:
        target = name.path(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        name.path(study).rename(target)
    logger.info(f"{len(names)} outdated runs are set aside in {folder}.")


def _reason(job: Job) -> str:
    found = job.status()
    if not (found.config and job.folder.holds_work()):
        return ""
    held, asked = found.config, job.experiment.config
    changed = training_differences(held, asked)
    references = code.references(asked.flat())
    if not all(map(user_code.is_trusted, references.values())):
        # Its classes may have brought defaults, which cannot be known without running them.
        one_has = objective_keys.tables(held.flat()).keys() ^ objective_keys.tables(asked.flat())
        named = tuple(
            f"{key}." for key in (*job.named_keys, *one_has) if not key.endswith("objectives")
        )
        changed = {k: v for k, v in changed.items() if f"{k}.".startswith(named)}
    reasons = [
        f"{new.partition(':')[0]} has been edited"
        if key in references and old.partition("@")[0] == new.partition("@")[0]
        else f"{key} was {old}, and is now {new}"
        for key, (old, new) in changed.items()
    ]
    ended = found.record and found.record.status == "complete"
    steps = asked.total_steps
    if found.step > steps:
        reasons.append(f"it has trained for {found.step:,} steps, and the study asks for {steps:,}")
    elif ended and found.step < steps and not job.folder.checkpoints.exists():
        reasons.append(
            f"it ended at step {found.step:,} and its checkpoints were dropped, so it cannot be "
            "extended"
        )
    return "; ".join(dict.fromkeys(reasons))
