"""How much memory this process may have, and saying so when it runs out."""

import re
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from repscope.errors import UserError

_ALLOCATION_FAILED = re.compile(r"can't allocate memory|out of memory|bad_alloc")


def machine_memory() -> int:
    """This machine's memory; or if lower, the limit of a container, a job or `ulimit`."""
    limits = [resource.getrlimit(each)[0] for each in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits += cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return min([int(psutil.virtual_memory().total), *(each for each in limits if each > 0)])


def cgroup_limits(memberships: Path, root: Path) -> Iterator[int]:
    """Of a process's own group and of every group above it, in both versions of cgroups."""
    for line in memberships.read_text().splitlines() if memberships.is_file() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for each in (own := Path(group.lstrip("/")), *own.parents):
                file = root / controllers / each / name
                if file.is_file() and (text := file.read_text().strip()).isdecimal():
                    yield int(text)


@contextmanager
def naming_lack_of_memory() -> Iterator[None]:
    """For what no estimate foresaw."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or _ALLOCATION_FAILED.search(str(error))):
            raise
        raise UserError(
            f"out of memory. Lower the sizes of the networks, the batch or the buffer. {error}"
        ) from error
