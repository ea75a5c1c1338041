"""Sharing out this machine's cores, GPUs and memory among runs."""

import os
from dataclasses import dataclass

import torch

from repscope.config.runtime import RuntimeSettings
from repscope.machine import machine_cores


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
    cores, gpus = machine_cores(), _gpus(runtime)
    if workers is None:
        pinned = runtime.device.startswith("cuda:")
        workers = 1 if pinned else len(gpus) or cores // (runtime.threads or 1)
        workers = min(workers, fit_in_memory)
    workers = max(1, min(workers, runs))
    threads = runtime.threads or max(1, cores // workers)
    return [Slot(threads, gpus[index % len(gpus)] if gpus else None) for index in range(workers)]


def _gpus(runtime: RuntimeSettings) -> list[str]:
    if runtime.device not in ("auto", "cuda"):
        return []
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
