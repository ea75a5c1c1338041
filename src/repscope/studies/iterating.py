"""Going on with a study from its folder, and finding and setting aside its outdated runs."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from repscope import user_code
from repscope.config import code, objective_keys
from repscope.dotted import Keys
from repscope.errors import UserError
from repscope.progress import say
from repscope.runs.training import as_begun, training_differences
from repscope.store.manifest import SET_ASIDE, RunName, read_manifest
from repscope.studies.plan import Job, Plan, make_plan
from repscope.studies.recipe import FOLDER, STUDY_FILE, Recipe, read_recipe
from repscope.studies.study import BUILT_IN
from repscope.user_code import Pins


def plan_again(
    study: Path,
    out: Path,
    overrides: Keys,
    *,
    edited: bool,
    trust_code: bool,
    tasks: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
) -> Plan:
    """The runs that a folder lists, or others of its study.

    They come from the folder's copies; or if `edited`, from the files as they are now, where those
    are still there. Without `trust_code`, no code is loaded that this process has not been given.
    """
    recipe, manifest = read_recipe(study), read_manifest(study)
    if not (recipe and manifest):
        raise UserError(f"{study} keeps no study file. Name the file, with --out {study}.")
    copy = study / STUDY_FILE if (study / STUDY_FILE).is_file() else None
    pins, keys = Pins(dict(recipe.pins), trust_code), recipe.overrides
    if edited and (not copy or BUILT_IN.get(recipe.source, Path(recipe.source)).is_file()):
        with user_code.pinning(Pins({}, trust_code)):
            keys = keys | code.pinned(recipe.origins, Path())
        copy, pins.known = None, {}
    elif trust_code:
        for reference in recipe.references:
            code.trust_copy(reference, study / FOLDER)
    runs = [run for run in manifest.runs if run.method in manifest.methods]
    plan = make_plan(
        recipe.source,
        out,
        keys | overrides,
        scale=recipe.scale,
        tasks=tasks or list(dict.fromkeys(run.task for run in runs)),
        methods=methods,
        seeds=seeds or sorted({run.seed for run in runs}),
        sweep=recipe.sweep,
        best_of=recipe.best,
        copy=copy,
        pins=pins,
    )
    plan.recipe.origins |= {k: v for k, v in recipe.origins.items() if k not in overrides}
    fixed = [part for part, given in enumerate((methods, tasks, seeds)) if not given]
    listed = {tuple(run[part] for part in fixed) for run in runs}
    jobs = [job for job in plan.jobs if tuple(job.name[part] for part in fixed) in listed]
    if not jobs:
        raise UserError(f"{recipe.source} no longer has any method of {study}.")
    return replace(plan, jobs=jobs, manifest=replace(plan.manifest, runs=[j.name for j in jobs]))


def check_trusted(study: Path, recipe: Recipe) -> None:
    """Refuse to run code that only a folder names."""
    for reference in (each for each in recipe.references if not user_code.is_trusted(each)):
        raise UserError(
            f"{study} names the code {reference}, and keeps a copy in {FOLDER}/{code.FOLDER}. "
            "To run it, read it and add --trust-code (in Python, trust_code=True)."
        )


def outdated_in(study: Path) -> dict[RunName, str]:
    """The runs that an edit of the study file or of the user's code has left behind, and why."""
    try:
        if read_recipe(study):
            kept, now = (
                plan_again(study, study, {}, edited=each, trust_code=False)
                for each in (False, True)
            )
            before = {job.name: job.given for job in kept.jobs}
            return outdated(
                [replace(j, given=j.given | before.get(j.name, set())) for j in now.jobs]
            )
    except UserError as error:
        say(f"warning: outdated runs are not shown as such. {error}")
    return {}


def outdated(jobs: list[Job]) -> dict[RunName, str]:
    """Those whose folders hold what they would no longer train, each with the reason."""
    reasons = {job.name: reason for job in jobs if (reason := _reason(job))}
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
        (target := name.path(folder)).parent.mkdir(parents=True, exist_ok=True)
        name.path(study).rename(target)
    say(f"{len(names)} outdated runs are set aside in {folder}.")


def _reason(job: Job) -> str:
    if not ((found := job.status()).config and job.folder.holds_work()):
        return ""
    held, asked = found.config, as_begun(job.experiment, job.folder).config
    changed = training_differences(held, asked)
    references = code.references(asked.flat())
    if not all(map(user_code.is_trusted, references.values())):
        # Its classes may have brought defaults, which cannot be known without running them.
        one_has = objective_keys.tables(held.flat()).keys() ^ objective_keys.tables(asked.flat())
        named = tuple(f"{key}." for key in (*job.given, *one_has) if not key.endswith("objectives"))
        changed = {k: v for k, v in changed.items() if f"{k}.".startswith(named)}
    reasons = [
        f"{new.partition(':')[0]} has been edited"
        if key in references and old.partition("@")[0] == new.partition("@")[0]
        else f"{key} was {old}, and is now {new}"
        for key, (old, new) in changed.items()
    ]
    ended = found.record and found.record.status == "complete"
    if found.step > (steps := asked.total_steps):
        reasons.append(f"it has trained for {found.step:,} steps, and the study asks for {steps:,}")
    elif ended and found.step < steps and not job.folder.checkpoints.exists():
        reasons.append(
            f"it ended at step {found.step:,} and its checkpoints were dropped, so it cannot be "
            "extended"
        )
    return "; ".join(dict.fromkeys(reasons))
