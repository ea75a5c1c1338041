"""The memory and the cores that this process may have."""

import ctypes
import math
import os
import platform
import re
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from repscope.errors import UserError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's numbers for these options
_ALLOCATION_FAILED = re.compile(r"can't allocate memory|out of memory|bad_alloc")


def machine_memory() -> int:
    """This machine's memory; or if lower, the limit of a container, a job or `ulimit`."""
    limits = [resource.getrlimit(each)[0] for each in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits += [size for (size,) in cgroup_limits(("memory.max",), ("memory.limit_in_bytes",))]
    return min([int(psutil.virtual_memory().total), *(each for each in limits if each > 0)])


def machine_cores(root: Path = Path("/")) -> int:
    """Those that this process may run on; or if fewer, the cores' worth of time that it gets."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = cgroup_limits(("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"), root)
    return min([own, *(math.ceil(quota / period) for quota, period in quotas)])


def is_amd() -> bool:
    """Whether this is Linux on one of AMD's processors."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as stream:
        return "AuthenticAMD" in stream.read(256)
    return False


def cgroup_limits(
    v2: tuple[str, ...], v1: tuple[str, ...], root: Path = Path("/")
) -> Iterator[list[int]]:
    """The numbers in these files, for each cgroup around this process that sets a limit there."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            for group in (path := Path(own.lstrip("/")), *path.parents):
                folder = root / "sys/fs/cgroup" / controllers / group
                with suppress(OSError):
                    texts = [(folder / name).read_text() for name in (v1 if controllers else v2)]
                    if (numbers := " ".join(texts).split())[0].isdecimal():  # else max or -1
                        yield [int(each) for each in numbers]


def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks. By default each large tensor faults in fresh pages.

    This cannot be undone, so it is only for the processes that repscope starts itself.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 2**30)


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
