"""Comparing a study's methods on the same observations, for each task and seed."""

from collections.abc import Sequence
from pathlib import Path

from repscope.config.keys import Override
from repscope.errors import UserError
from repscope.runs.comparing import compare_named
from repscope.runs.run import load_run
from repscope.store.comparisons import write_comparison
from repscope.store.manifest import read_manifest
from repscope.store.status import RunStatus, find_runs
from repscope.system.messages import logger


def compare_study(study: Path, settings: Sequence[Override], *, trust_code: bool) -> list[Path]:
    """Write a comparison of each task and seed that every method has finished, for the report."""
    manifest = read_manifest(study)
    removed = manifest.removed if manifest else []
    groups: dict[tuple[str, int], list[RunStatus]] = {}
    for run in find_runs(study):
        if run.name.method not in removed:
            groups.setdefault(run.name[1:], []).append(run)
    methods, files = {run.name.method for runs in groups.values() for run in runs}, []
    for (task, seed), runs in groups.items():
        if {run.name.method for run in runs if run.evaluation} < methods:
            logger.info(f"{task}, seed {seed}: left out, as not every method has finished it.")
            continue
        logger.info(f"comparing {task}, seed {seed}.")
        opened = {
            run.name.method: load_run(run.folder.path, device="auto", trust_code=trust_code)
            for run in runs
        }
        result = compare_named(opened, [], {}, settings, None, False, seed)
        files.append(write_comparison(study, runs, result))
    if not files:
        raise UserError(f"no task and seed of {study} has been finished by every method.")
    return files
