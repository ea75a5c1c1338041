"""A study's comparisons of its methods on the same observations."""

from collections.abc import Iterable
from pathlib import Path

from repscope.components.seeding import derive_seed
from repscope.errors import DamagedError
from repscope.store.manifest import folder_name
from repscope.store.migrations import FIRST_VERSION, FORMAT_VERSION, keys_as_in, upgraded
from repscope.store.results import ComparisonResult
from repscope.store.saved_results import names_agree
from repscope.store.status import RunStatus
from repscope.store.validation import validated
from repscope.system.files import read_json, write_json
from repscope.system.messages import warn


def comparison_file(study: Path, task: str, seed: int) -> Path:
    """Its folder's name begins with a dot, as no method's does."""
    return study / ".compare" / folder_name(task) / f"seed-{seed}.json"


def fingerprints(runs: Iterable[RunStatus], version: int = FORMAT_VERSION) -> dict[str, str]:
    """By method, a text that changes with the experiment, as a file of that format has it."""
    keys = {
        run.name.method: keys_as_in(version, run.config.training_keys(), run.folder.config_file)
        for run in runs
        if run.config
    }
    return {name: f"{derive_seed(0, str(sorted(each.items()))):x}" for name, each in keys.items()}


def read_comparison(study: Path, runs: list[RunStatus]) -> ComparisonResult | None:
    """That of one task and seed, if it is of just these runs."""
    file = comparison_file(study, *runs[0].name[1:])
    try:
        stored = upgraded("comparison", read_json(file), file)
        version = stored.pop("format_version", FIRST_VERSION)
        saved = validated(ComparisonResult, stored, file)
        if not names_agree(saved):
            raise DamagedError(f"{file} is damaged: the names in it do not agree.")
    except FileNotFoundError:
        return None
    except DamagedError as error:
        warn(f"{error} It is left out until `repscope compare` makes it again.")
        return None
    return saved if saved.get("runs") == fingerprints(runs, version) else None


def write_comparison(study: Path, runs: list[RunStatus], result: ComparisonResult) -> Path:
    """Save the comparison of these runs, which have one task and seed."""
    file = comparison_file(study, *runs[0].name[1:])
    write_json(file, {"format_version": FORMAT_VERSION, "runs": fingerprints(runs), **result})
    return file
