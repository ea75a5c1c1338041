"""A study's folder: where each run lies, and `study.json`, which lists the runs asked for."""

import re
import unicodedata
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from filelock import FileLock
from typing_extensions import TypedDict  # pydantic cannot read typing's own on Python 3.11

from repscope.errors import DamagedError, UserError
from repscope.files import Json, read_json, write_json
from repscope.progress import say
from repscope.store.folder import LOCK
from repscope.store.migrations import FORMAT_VERSION, upgraded
from repscope.store.validation import validated

MANIFEST = "study.json"
REPORT = "report.html"
SET_ASIDE = ".outdated"
_RESERVED = (MANIFEST, REPORT, "report_files")
_LONGEST_NAME = 255  # bytes, on common file systems


class RunName(NamedTuple):
    """Which run of a study."""

    method: str
    task: str
    seed: int

    def __str__(self) -> str:
        return f"{self.method} / {self.task} / seed {self.seed}"

    def path(self, study: Path) -> Path:
        """DIR/METHOD/TASK/seed-N."""
        return study / folder_name(self.method) / folder_name(self.task) / f"seed-{self.seed}"


def name_from_path(path: Path) -> RunName | None:
    """The name of a run that lies in METHOD/TASK/seed-N."""
    *parents, last = path.resolve().parts
    if len(parents) > 2 and (seed := re.fullmatch(r"seed-(\d+)", last)):
        return RunName(unquote(parents[-2]), unquote(parents[-1]), int(seed[1]))
    return None


def folder_name(name: str) -> str:
    """A user's name as one harmless part of a path, percent-encoded where it has to be."""
    if not name.strip() or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise UserError(f"{name!r} cannot be a name: it is blank, or has a control character.")
    parts = [c if c.isalnum() or c in " +,=()@" else quote(c, safe="") for c in name]
    if name[0] in ". " or name.casefold() in _RESERVED:
        parts[0] = f"%{ord(name[0]):02X}"
    if name[-1] in ". ":
        parts[-1] = f"%{ord(name[-1]):02X}"
    if len((encoded := "".join(parts)).encode()) > _LONGEST_NAME:
        raise UserError(f"the name {name[:30]}… is too long for a folder. Shorten it.")
    return encoded


class SweptPoint(TypedDict):
    method: str
    values: Json


@dataclass(frozen=True)
class Manifest:
    """What a study asked for, so that a report can tell which runs are missing."""

    name: str
    description: str = ""
    baseline: str | None = None
    normalise: str | None = None
    runs: list[RunName] = field(default_factory=list)
    published: str | None = None
    methods: list[str] = field(default_factory=list)
    """Those of the study file, whether or not this command runs them."""
    removed: list[str] = field(default_factory=list)
    """Those that the file had once, and has no longer."""
    sweeps: dict[str, SweptPoint] = field(default_factory=dict)
    """By name, the methods that are points of a sweep."""
    test: str = "welch"
    headline: str = "returns"
    labels: dict[str, str] = field(default_factory=dict)
    math: bool = False


def read_manifest(study: Path) -> Manifest | None:
    """The manifest of a folder, if it is a study's."""
    if not (path := study / MANIFEST).is_file():
        return None
    try:
        entries = upgraded("study", read_json(path), path)
        entries.pop("format_version", None)
        return validated(Manifest, entries, path)
    except DamagedError as error:
        raise DamagedError(
            f"{error} The study's own command rebuilds it, and trains nothing twice."
        ) from error


def write_manifest(study: Path, manifest: Manifest) -> None:
    """Record a study. Runs of earlier commands stay listed, if they were started."""
    study.mkdir(parents=True, exist_ok=True)
    with FileLock(study / LOCK):
        try:
            earlier = read_manifest(study)
        except DamagedError:
            say(f"warning: {study / MANIFEST} is damaged, and is rebuilt.")
            earlier = None
        if earlier and manifest.methods:
            had = earlier.methods or [run.method for run in earlier.runs]
            gone = dict.fromkeys(
                [*earlier.removed, *(had if earlier.name == manifest.name else [])]
            )
            manifest = replace(manifest, removed=[m for m in gone if m not in manifest.methods])
        kept = [
            run
            for run in (earlier.runs if earlier else [])
            if run in manifest.runs or run.path(study).exists()
        ]
        runs = list(dict.fromkeys([*kept, *manifest.runs]))
        entries = {"format_version": FORMAT_VERSION} | asdict(manifest) | {"runs": runs}
        write_json(study / MANIFEST, entries)
