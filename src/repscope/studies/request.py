"""What a launcher sends to a worker. It is plain data, and needs no PyTorch to pass on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repscope.store.folder import RunFolder
from repscope.system.files import write_text


@dataclass(frozen=True)
class Request:
    """One run, or several that share their training up to the shift or start from each other."""

    runs: dict[str, dict[str, Any]]
    """Each one's keys, by the absolute path of its folder."""
    scale: str
    threads: int
    keep_checkpoints: bool
    code: dict[str, list[tuple[str, str, str]]]
    """The user's code as it was when the study began, by reference, from `Source.pack`."""
    path: list[str]
    command: list[str]
    directory: str
    environment: dict[str, str]

    @property
    def folders(self) -> list[RunFolder]:
        return [RunFolder(Path(path)) for path in self.runs]

    def record_failure(self, cause: str) -> None:
        """For a fault outside the runs' own code. A finished run stays finished."""
        for folder in self.folders:
            if not folder.failure_file.exists():
                write_text(folder.failure_file, cause)
