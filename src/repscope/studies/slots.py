"""Sharing out this machine's cores, GPUs and memory among runs."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from repscope.runs.runtime import RuntimeSettings


@dataclass(frozen=True)
class Slot:
    """What one process may use."""

    threads: int
    gpu: str | None = None
    """Its entry of CUDA_VISIBLE_DEVICES."""


def share_out(
    runs: int, fit_in_memory: int, runtime: RuntimeSettings, workers: int | None
) -> list[Slot]:
    """By default one run a GPU, or without GPUs one a core, as far as memory goes."""
    cores, gpus = _cores(), _gpus(runtime)
    if workers is None:
        pinned = runtime.device.startswith("cuda:")
        workers = 1 if pinned else len(gpus) or cores // (runtime.threads or 1)
        workers = min(workers, fit_in_memory)
    workers = max(1, min(workers, runs))
    threads = runtime.threads or max(1, cores // workers)
    return [Slot(threads, gpus[index % len(gpus)] if gpus else None) for index in range(workers)]


def _cores() -> int:
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *cpu_quotas()])


def cpu_quotas(root: Path = Path("/")) -> Iterator[int]:
    """The cores' worth of time that each cgroup around this process allows, as in a container."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            for group in (path := Path(own.lstrip("/")), *path.parents):
                folder = root / "sys/fs/cgroup" / controllers / group
                with suppress(OSError):
                    quota, period = " ".join((folder / each).read_text() for each in names).split()
                    if quota.isdecimal():  # or else max or -1, for none
                        yield math.ceil(int(quota) / int(period))


def _gpus(runtime: RuntimeSettings) -> list[str]:
    if runtime.device not in ("auto", "cuda"):
        return []
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
