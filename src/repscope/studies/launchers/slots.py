"""Sharing out this machine's cores, GPUs and memory among runs."""

import gc
import os
from dataclasses import dataclass

import torch

from repscope.config.footprint import footprint
from repscope.config.runtime import RuntimeSettings
from repscope.config.schema import Config
from repscope.runs.preflight import rehearse
from repscope.system.machine import machine_cores

_CONTEXT = 2**30  # what CUDA itself takes of a GPU in each process
_MARGIN = 1.25


@dataclass(frozen=True)
class Slot:
    """What one process may use."""

    threads: int
    gpu: str | None = None
    """Its entry of CUDA_VISIBLE_DEVICES."""


def share_out(
    runs: int, fit_in_memory: int, runtime: RuntimeSettings, workers: int | None, a_gpu: int = 1
) -> list[Slot]:
    """By default `a_gpu` runs a GPU, or without GPUs one a core, as far as memory goes."""
    cores, gpus = machine_cores(), _gpus(runtime)
    if workers is None:
        count = 1 if runtime.device.startswith("cuda:") else len(gpus)
        by_cores = cores // (runtime.threads or 1)
        workers = max(count, min(count * a_gpu, by_cores)) if count else by_cores
        workers = min(workers, fit_in_memory)
    workers = max(1, min(workers, runs))
    threads = runtime.threads or max(1, cores // workers)
    return [Slot(threads, gpus[index % len(gpus)] if gpus else None) for index in range(workers)]


def runs_a_gpu(configs: list[Config]) -> int:
    """How many of the largest of these runs fit on the fullest GPU, by a rehearsal of each."""
    runtime, needs = configs[0].runtime, []
    if not runtime.share_gpu or runtime.torch_device().type != "cuda":
        return 1
    device = runtime.torch_device()
    for config in configs:
        torch.cuda.reset_peak_memory_stats(device)
        with config.runtime.applied():
            rehearse(config, real_minibatch=True)
        # A CUDA graph holds its own memory, beside that of the eager updates that check it.
        copies = 2 if config.compiles(config.env.spaces()) else 1
        updating = copies * torch.cuda.max_memory_reserved(device)
        needs.append(updating + footprint(config).held + _CONTEXT)
        gc.collect()
        torch.cuda.empty_cache()
    devices = range(len(_gpus(runtime))) or [device.index]
    free = min(torch.cuda.mem_get_info(each)[0] for each in devices)
    return max(1, int(free / (_MARGIN * max(needs))))


def _gpus(runtime: RuntimeSettings) -> list[str]:
    if runtime.device not in ("auto", "cuda"):
        return []
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
