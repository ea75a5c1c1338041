"""The run folder: where each file lies, its record in `run.json`, and its lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from repscope.components.dotted import Keys, flatten
from repscope.config.keys import read_toml
from repscope.errors import DamagedError, UserError
from repscope.store.migrations import FORMAT_VERSION, corrections, upgraded
from repscope.store.results import RunRecord
from repscope.store.validation import validated
from repscope.system.files import (
    PARTIAL,
    Json,
    check_is_folder,
    read_json,
    remove_leftovers,
    write_json,
    write_text,
)
from repscope.system.messages import logger

if TYPE_CHECKING:
    from repscope.config.schema import Config

LOCK = ".lock"
_LOG, _FAILURE, _TICKET = "worker.log", "failure.txt", ".slurm-job"
_WRITTEN_UNDER_LOCK = "checkpoints/.*", "**/.*.safetensors.*", ".run.json.*", ".config.toml.*"
_LOCK_WAIT_SECONDS = 1.0  # longer than `is_locked` ever holds the lock


class RunFolder:
    """The files of one run. None of them holds the folder's own path, so it can be moved."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.record_file = self.path / "run.json"
        self.config_file = self.path / "config.toml"
        self.metrics_file = self.path / "metrics.jsonl"
        self.weights_file = self.path / "weights.safetensors"
        self.snapshots = self.path / "snapshots"
        self.checkpoints = self.path / "checkpoints"
        self.events = self.path / "tensorboard"
        self.log_file = self.path / _LOG
        self.failure_file = self.path / _FAILURE
        self.ticket_file = self.path / _TICKET

    def snapshot_file(self, step: int) -> Path:
        """Where the weights of an earlier step are kept."""
        return self.snapshots / f"step-{step}.safetensors"

    def snapshot_steps(self) -> list[int]:
        """The earlier steps whose weights are kept."""
        names = (path.stem.removeprefix("step-") for path in self.snapshots.glob("*.safetensors"))
        return sorted(int(name) for name in names if name.isdecimal())

    def holds_run(self) -> bool:
        """Whether a run was started here. One with a checkpoint may have lost either file."""
        named = self.record_file.is_file() + self.config_file.is_file()
        return named == 2 or (named == 1 and any(self.checkpoints.glob("step-*.pt")))

    def holds_work(self) -> bool:
        """Whether a run here has, or may yet have, anything to lose. One that failed before it
        saved any weights has not, so the mended experiment can take its place.
        """
        if not self.holds_run():
            return False
        saved = self.weights_file.exists() or any(self.checkpoints.glob("*.pt"))
        return saved or self.record().status != "failed"

    def check_free(self) -> None:
        """Refuse a path that a new run would share with anything else."""
        check_is_folder(self.path)
        names = {entry.name for entry in self.path.glob("*") if not _is_scratch(entry)}
        if names == {self.record_file.name} and "format_version" in read_json(self.record_file):
            return  # a run that was killed before it had written its configuration
        if names:
            raise UserError(
                f"{self.path} is not empty, and holds no run. Choose a new or empty --out."
            )

    def record(self) -> RunRecord:
        """The contents of `run.json`."""
        return validated(RunRecord, self.entries(), self.record_file)

    def entries(self) -> Json:
        """The same, as they are written."""
        if not self.holds_run():
            reason = "has no run.json and config.toml" if self.path.exists() else "does not exist"
            raise UserError(f"{self.path} is not a run folder: it {reason}.")
        record = read_json(self.record_file)
        if "format_version" not in record:
            raise DamagedError(f"{self.record_file} is not repscope's: it has no format_version.")
        return upgraded("record", record, self.record_file)

    def keys(self, version: int | None = None) -> Keys:
        """The keys in `config.toml`. By default, its format is the one that `run.json` names."""
        version = version or self.entries()["format_version"]
        return upgraded("config", flatten(read_toml(self.config_file)), self.config_file, version)

    def config(self, version: int | None = None) -> "Config":
        """The configuration that those keys make."""
        from repscope.config.building import build_config  # so that a supervisor loads no PyTorch

        keys = self.keys(version)
        try:
            return build_config(keys)
        except UserError as error:
            raise DamagedError(f"{self.config_file}: {error}") from error

    def start(self, config: "Config", **entries: Any) -> None:
        """Write the record and the configuration, as training starts or goes on."""
        record: Json = {"format_version": FORMAT_VERSION, "created": _now(), "step": 0}
        if self.holds_work():
            record = self.entries()
            for text in corrections(config.flat(), record["format_version"]):
                logger.warning(f"from step {record['step']:,} on, this run differs. {text}")
                record["corrections"] = record.get("corrections", {}) | {text: record["step"]}
            write_text(self.config_file, config.to_toml())  # before the record names its format
        record |= entries | {"format_version": FORMAT_VERSION, "updated": _now()}
        write_json(self.record_file, record)
        write_text(self.config_file, config.to_toml())

    def update_record(self, **entries: Any) -> None:
        """Change some entries of `run.json`."""
        write_json(self.record_file, self.entries() | entries | {"updated": _now()})

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only process that trains here. The system frees the lock if the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / LOCK).acquire(timeout=_LOCK_WAIT_SECONDS)
        except Timeout:
            raise UserError(
                f"another process is training in {self.path}. Wait for it, or choose another --out."
            ) from None
        with held:
            for unfinished in _WRITTEN_UNDER_LOCK:
                for leftover in self.path.glob(unfinished + PARTIAL):
                    leftover.unlink()
            remove_leftovers(self.path)
            yield

    def is_locked(self) -> bool:
        """Whether a process is training here now."""
        if not (self.path / LOCK).exists():
            return False
        try:
            with FileLock(self.path / LOCK, timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # a folder that cannot be written to
            return False


def _is_scratch(entry: Path) -> bool:
    names = LOCK, _LOG, _FAILURE, _TICKET, ".DS_Store"
    return entry.name in names or entry.name.endswith(PARTIAL)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
