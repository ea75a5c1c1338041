"""The memory and the cores that this process may have."""

import atexit
import ctypes
import gc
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
    limits += cgroup_memory_limits()
    return min([int(psutil.virtual_memory().total), *(each for each in limits if each > 0)])


def machine_cores() -> int:
    """Those that this process may run on; or if fewer, the cores' worth of time that it gets."""
    import joblib  # slow to import, and `--help` does not need it

    return int(joblib.cpu_count())


def is_amd() -> bool:
    """Whether this is Linux on one of AMD's processors."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as stream:
        return "AuthenticAMD" in stream.read(256)
    return False


def cgroup_memory_limits(root: Path = Path("/")) -> Iterator[int]:
    """In bytes, the limit of each cgroup around this process that has one."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            own = Path(name.lstrip("/"))
            file = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # a cgroup with no limit says "max"
                    yield int((root / "sys/fs/cgroup" / controllers / group / file).read_text())


def tune_process() -> None:
    """Spend less time on managing memory. This is only for processes that repscope starts itself.

    PyTorch makes a million lasting objects as it loads, and each full garbage collection searches
    them all. So those collections become rarer, and the ones at exit are left out. Also, glibc
    reuses freed blocks, where by default each large tensor faults in fresh pages.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 100)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 2**30)


@contextmanager
def explain_out_of_memory() -> Iterator[None]:
    """Turn an out-of-memory error into a message that names the settings to reduce."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or _ALLOCATION_FAILED.search(str(error))):
            raise
        raise UserError(
            f"out of memory. Lower the sizes of the networks, the batch or the buffer. {error}"
        ) from error


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """For work that makes millions of small objects. Searching them took a third of a report."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
