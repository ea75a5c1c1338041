"""Find the clips in a user's folder: video files, and sub-folders of frames."""

import hashlib
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from repscope.errors import UserError

VIDEO_SUFFIX = re.compile(
    r"\.(3gp|avi|flv|gif|m2ts|m4v|mkv|mov|mp4|mpeg|mpg|mts|ogv|ts|webm|wmv|y4m)", re.IGNORECASE
)
FRAME_SUFFIX = re.compile(r"\.(bmp|gif|jpe?g|pgm|png|ppm|tiff?|webp)", re.IGNORECASE)
_DAVIS_RESOLUTIONS = ("480p", "1080p", "Full-Resolution")
_MEGABYTE = 2**20
_FRAMES_DIGESTED = 128


class Footage(NamedTuple):
    """One clip on disk."""

    path: Path
    files: tuple[Path, ...]
    """The video file alone, or the folder's frames in order."""

    @property
    def is_video(self) -> bool:
        return self.files == (self.path,)

    def digest(self) -> bytes:
        """A hash of every file's size, and of the start, middle and end of evenly spaced files."""
        with _reading(self.path):
            digest = hashlib.sha256(str([file.stat().st_size for file in self.files]).encode())
            for file in self.files[:: math.ceil(len(self.files) / _FRAMES_DIGESTED)]:
                last = max(file.stat().st_size - _MEGABYTE, 0)
                with file.open("rb") as stream:
                    for start in sorted({0, last // 2, last}):
                        stream.seek(start)
                        digest.update(stream.read(_MEGABYTE))
        return digest.digest()

    def stamp(self) -> list[tuple[int, ...]]:
        """Something quick to read that changes whenever one of the files does."""
        with _reading(self.path):
            statuses = [file.stat() for file in self.files]
        return [(one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in statuses]


def find_footage(folder: Path) -> list[Footage]:
    """Every clip in the folder, or in the DAVIS data set under it, in natural order."""
    with _reading(folder):
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Set env.videos to a folder of clips.")
        inner = _enter_davis(folder)
        found = [
            Footage(path, files)
            for path in _entries(inner)
            if (files := (path,) if _is_file(path, VIDEO_SUFFIX) else _frames(path))
        ]
        if not found and _frames(inner):
            raise UserError(
                f"{folder} holds the frames of one clip. Set env.videos to the folder above it."
            )
    if not found:
        raise UserError(f"no clips in {folder}. Put video files or sub-folders of frames in it.")
    return found


def _enter_davis(folder: Path) -> Path:
    """The folder of DAVIS's sequences if this is a level above it, and otherwise the folder."""
    if (folder / "JPEGImages").is_dir():
        folder /= "JPEGImages"
    for level in (folder / resolution for resolution in _DAVIS_RESOLUTIONS):
        if level.is_dir() and any(_frames(sequence) for sequence in _entries(level)):
            folder = level
            break
    above = folder.resolve().parent
    if above.name.startswith("Annotations") and (above.parent / "JPEGImages").is_dir():
        raise UserError(
            f"{folder} holds DAVIS's masks. Set env.videos to {above.parent / 'JPEGImages'}."
        )
    return folder


def _frames(folder: Path) -> tuple[Path, ...]:
    if not folder.is_dir():
        return ()
    return tuple(path for path in _entries(folder) if _is_file(path, FRAME_SUFFIX))


def _is_file(path: Path, suffix: re.Pattern[str]) -> bool:
    """A broken link counts, since skipping it would quietly move clips between the splits."""
    return bool(suffix.fullmatch(path.suffix)) and (path.is_file() or not path.exists())


def _entries(folder: Path) -> list[Path]:
    """What a folder holds, less what operating systems leave there, in natural order."""
    litter = (".", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found")
    return sorted(
        (path for path in folder.iterdir() if not path.name.startswith(litter)), key=_natural_order
    )


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    has_suffix = VIDEO_SUFFIX.fullmatch(path.suffix) or FRAME_SUFFIX.fullmatch(path.suffix)
    parts = re.split(r"(\d+)", (path.stem if has_suffix else path.name).casefold())
    return [int(part) if part.isdecimal() else part for part in parts], path.name


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"cannot read {error.filename or path}: {error.strerror}. Repair it or remove it."
        ) from error
