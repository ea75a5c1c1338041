"""The clips of each split, and the line that says where they came from."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from repscope.envs.contract import Split
from repscope.envs.suites.distractors.video.decoding import read_clip
from repscope.envs.suites.distractors.video.folders import Footage, find_footage
from repscope.envs.suites.distractors.video.generated import generate_clip
from repscope.errors import UserError

_NAMES_SHOWN = 6


class Clips(NamedTuple):
    """Named clips. Each is [time, 3, size, size], and read-only because it is shared."""

    names: list[str]
    frames: list[NDArray[np.uint8]]


def load_clips(
    folder: Path | None,
    split: Split,
    *,
    size: int,
    train_clips: int,
    test_clips: int,
    max_frames: int,
) -> Clips:
    """The first `train_clips` clips for "train", and the next `test_clips` for "test".

    Without a folder the clips are generated, and kept whole so that they loop. With one, both
    splits are read, so that a bad test clip stops a run at its start.
    """
    chosen = slice(train_clips) if split == "train" else slice(train_clips, None)
    if folder is None:
        indices = range(train_clips + test_clips)[chosen]
        return Clips(
            [f"generated-{index}" for index in indices],
            [generate_clip(index, size) for index in indices],
        )
    footage = _choose(folder, train_clips, test_clips)
    names = [clip.path.name for clip in footage]
    frames = [read_clip(clip, size, max_frames) for clip in footage]
    for train in range(train_clips):
        for test in range(train_clips, len(footage)):
            if np.array_equal(frames[train], frames[test]):
                raise UserError(
                    f"the training clip {names[train]} and the test clip {names[test]} in {folder} "
                    "show the same frames. Remove one, so that no test clip is seen in training."
                )
    return Clips(names[chosen], frames[chosen])


def describe_source(folder: Path | None, *, train_clips: int, test_clips: int) -> str:
    """One line that tells sets of clips apart, and stays the same when their folder moves."""
    if folder is None:
        return "generated"
    footage = _choose(folder, train_clips, test_clips)
    names = [clip.path.name for clip in footage]
    digest = hashlib.sha256(b"".join(clip.digest() for clip in footage)).hexdigest()[:12]
    return f"train: {_listed(names[:train_clips])}; test: {_listed(names[train_clips:])} ({digest})"


def _choose(folder: Path, train_clips: int, test_clips: int) -> list[Footage]:
    footage, needed = find_footage(folder), train_clips + test_clips
    if len(footage) < needed:
        raise UserError(
            f"too few clips in {folder}: found {len(footage)}, need {needed}. Add clips, or lower "
            f"env.train_clips ({train_clips}) and env.test_clips ({test_clips})."
        )
    return footage[:needed]


def _listed(names: list[str]) -> str:
    hidden = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {hidden} more" if hidden > 0 else "")
