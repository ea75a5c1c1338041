"""Whether a study fits on its disk, known before it starts."""

import shutil
from collections.abc import Container
from pathlib import Path

from repscope.config.footprint import show_size
from repscope.errors import UserError
from repscope.store.manifest import RunName
from repscope.studies.jobs import Group
from repscope.studies.launchers.base import Launcher
from repscope.system.files import nearest_existing


def disk_needed(launcher: Launcher, groups: list[Group], stale: Container[RunName]) -> int:
    """The most bytes that these runs will add. A `stale` one's files stay, and it starts anew.

    A run has two checkpoints while it trains, and afterwards one or none.
    """
    dropped = 1 if launcher.keep_checkpoints else 2
    finished, while_training = 0, []
    for job in (job for group in groups for job in group):
        footprint = launcher.footprints[job.name.method]
        written = 0 if job.name in stale else _size(job.folder.path)
        finished += max(0, footprint.disk - dropped * footprint.checkpoint - written)
        while_training.append(dropped * footprint.checkpoint)
    return finished + sum(sorted(while_training, reverse=True)[: launcher.at_a_time(groups)])


def free_disk(folder: Path) -> int:
    """Bytes, where a folder is or will be."""
    return shutil.disk_usage(nearest_existing(folder)).free


def check_disk(launcher: Launcher, groups: list[Group], stale: Container[RunName]) -> None:
    """Refuse a study that would fill its disk."""
    need, free = disk_needed(launcher, groups, stale), free_disk(launcher.plan.out)
    if need <= free:
        return
    advice = "Choose an --out on a larger disk, or run fewer --methods, --tasks or --seeds."
    if launcher.keep_checkpoints:
        advice += " With --drop-checkpoints, finished runs take less, but cannot be extended."
    raise UserError(
        f"these runs need about {show_size(need)} of disk, and {launcher.plan.out} has "
        f"{show_size(free)} free. {advice}"
    )


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
