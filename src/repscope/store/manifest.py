"""A study's folder: where each run lies, and `study.json`, which lists the runs asked for."""

import re
import unicodedata
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from filelock import FileLock
from typing_extensions import TypedDict  # pydantic cannot read typing's own on Python 3.11

from repscope.components.dotted import Keys
from repscope.config import code
from repscope.errors import DamagedError, UserError
from repscope.store.folder import LOCK
from repscope.store.migrations import FORMAT_VERSION, upgraded
from repscope.store.validation import validated
from repscope.system.files import Json, read_json, write_json
from repscope.system.messages import logger, warn

MANIFEST = "study.json"
REPORT = "report.html"
SET_ASIDE, COPIES = ".outdated", ".source"
"""These begin with a dot, as no method's folder does."""
STUDY_FILE = f"{COPIES}/study.toml"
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
    seed = re.fullmatch(r"seed-(\d+)", last)
    if seed and len(parents) > 2:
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
    encoded = "".join(parts)
    if len(encoded.encode()) > _LONGEST_NAME:
        raise UserError(f"the name {name[:30]}… is too long for a folder. Shorten it.")
    return encoded


class SweptPoint(TypedDict):
    method: str
    values: Json


class Choice(TypedDict):
    """What `--best-of` chose, and how, in words."""

    points: list[str]
    how: str


class Options(TypedDict):
    """Those of a command that decide what a method trains."""

    scale: str
    overrides: Keys


@dataclass
class Command:
    """How a study was last asked for. With the study file, this decides all its runs."""

    source: str
    """The whole path of the study file, or the name of a built-in study or a preset."""
    options: Options
    sweep: Keys = field(default_factory=dict)
    best: Choice | None = None
    pins: dict[str, str] = field(default_factory=dict)
    """Of the code that the file and the sweep name."""
    origins: dict[str, str] = field(default_factory=dict)
    """By key, where the code that the overrides name came from."""
    options_by_method: dict[str, Options] = field(default_factory=dict)
    """A method that this command did not name keeps the options of the last one that did."""

    def options_of(self, method: str) -> Options:
        return self.options_by_method.get(method, self.options)

    @property
    def references(self) -> list[str]:
        """All the user's code that the study names."""
        options = [self.options, *self.options_by_method.values()]
        named = (code.references(each["overrides"]).values() for each in options)
        return [*self.pins.values(), *chain(*named)]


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
    band: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    math: bool = False
    command: Command | None = None
    kept_defaults: dict[str, Keys] = field(default_factory=dict)
    """By method, the values that its runs began with, of keys whose default has since changed."""


def read_manifest(study: Path) -> Manifest | None:
    """The manifest of a folder, if it is a study's."""
    path = study / MANIFEST
    if not path.is_file():
        return None
    try:
        entries = upgraded("study", read_json(path), path)
        entries.pop("format_version", None)
        return validated(Manifest, entries, path)
    except DamagedError as error:
        raise DamagedError(
            f"{error} The study's own command rebuilds it, and trains nothing twice."
        ) from error


def readable_manifest(study: Path) -> Manifest | None:
    """A study's manifest. If that is damaged, its runs can still be found and read without it."""
    try:
        return read_manifest(study)
    except DamagedError as error:
        warn(f"{error} Until then, runs are named by their folders.")
        return None


def write_manifest(study: Path, manifest: Manifest) -> None:
    """Record a study. Runs of earlier commands stay listed, if they were started."""
    study.mkdir(parents=True, exist_ok=True)
    with FileLock(study / LOCK):
        try:
            earlier = read_manifest(study)
        except DamagedError:
            logger.warning(f"{study / MANIFEST} is damaged, and is rebuilt.")
            earlier = None
        if earlier:
            manifest = _with_earlier_commands(study, manifest, earlier)
        write_json(study / MANIFEST, {"format_version": FORMAT_VERSION} | asdict(manifest))


def _with_earlier_commands(study: Path, manifest: Manifest, earlier: Manifest) -> Manifest:
    started = [run for run in earlier.runs if run in manifest.runs or run.path(study).exists()]
    removed, command = manifest.removed, manifest.command
    if manifest.methods:
        had = earlier.methods or [run.method for run in earlier.runs]
        candidates = [*earlier.removed, *(had if earlier.name == manifest.name else [])]
        removed = [method for method in dict.fromkeys(candidates) if method not in manifest.methods]
    if command and earlier.command:
        not_named = {run.method for run in started} - {run.method for run in manifest.runs}
        options = {method: earlier.command.options_of(method) for method in sorted(not_named)}
        options = command.options_by_method | options
        others = {method: own for method, own in options.items() if own != command.options}
        command = replace(command, options_by_method=others)
    runs = list(dict.fromkeys([*started, *manifest.runs]))
    return replace(manifest, runs=runs, removed=removed, command=command)
