"""A study's comparisons of its methods on the same observations."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import cast

from repscope.errors import UserError
from repscope.files import read_json
from repscope.seeding import derive_seed
from repscope.store.manifest import folder_name
from repscope.store.results import ComparisonResult
from repscope.store.status import RunStatus


def comparison_file(study: Path, task: str, seed: int) -> Path:
    """Its folder's name begins with a dot, as no method's does."""
    return study / ".compare" / folder_name(task) / f"seed-{seed}.json"


def fingerprints(runs: Iterable[RunStatus]) -> dict[str, str]:
    """By method, a text that changes with the experiment."""
    keys = {run.name.method: run.config.training_keys() for run in runs if run.config}
    return {name: f"{derive_seed(0, str(sorted(each.items()))):x}" for name, each in keys.items()}


def read_comparison(study: Path, runs: list[RunStatus]) -> ComparisonResult | None:
    """That of one task and seed, if it is of just these runs."""
    with suppress(FileNotFoundError, UserError):
        saved = read_json(comparison_file(study, *runs[0].name[1:]))
        return cast(ComparisonResult, saved) if saved["runs"] == fingerprints(runs) else None
    return None
