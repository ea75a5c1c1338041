"""What the benchmarks share."""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from statistics import median

import torch

_turns: dict = {}
"""In a process that `in_turns` started, the barrier and the lock that it shares with the others."""


def devices() -> list[str]:
    """Those named on the command line, or else all that this machine has."""
    return sys.argv[1:] or ["cpu", "cuda"][: 1 + torch.cuda.is_available()]


def alone(function: Callable, *arguments):
    """Call a function in a new process, whose allocator settings and peak memory are its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def in_turns(device: str, calls: dict[object, tuple]) -> dict:
    """The result of each call, which is a function and its arguments, from a process of its own.

    On a GPU they all get ready at once, as compiling is slow. Each then waits for its `turn`.
    """
    if device == "cpu":
        return {name: alone(*call) for name, call in calls.items()}
    context = get_context("spawn")
    shared = {"ready": context.Barrier(len(calls)), "lock": context.Lock()}
    with ProcessPoolExecutor(len(calls), context, _join, (shared,)) as pool:
        futures = {name: pool.submit(*call) for name, call in calls.items()}
        for future in futures.values():  # so that none waits for one that has failed
            future.add_done_callback(lambda done: done.exception() and shared["ready"].abort())
    for name, future in futures.items():
        if future.exception():
            print(f"{name} failed: {future.exception()!r}", file=sys.stderr)
    return {name: future.result() for name, future in futures.items()}


def _join(shared: dict) -> None:
    _turns.update(shared)


@contextmanager
def turn() -> Iterator[None]:
    """A block in which no other call of `in_turns` is at work."""
    if not _turns:
        yield
        return
    _turns["ready"].wait()
    with _turns["lock"]:
        yield


def seconds(work: Callable[[], object]) -> float:
    """The time of one call, with any GPU's work finished."""
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def settled(work: Callable[[], object], device: str) -> float:
    """On a CPU, one call's time. A GPU's first calls load kernels, so take the median of later."""
    if device == "cpu":
        return seconds(work)
    return median([seconds(work) for _ in range(8)][3:])


def peak_memory() -> int:
    """The most bytes that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def matrix_product_peak(device: str = "cpu") -> float:
    """FLOP a second in float32, at the best of several large products, by either library."""
    side = 2048 if device == "cpu" else 8192
    a = torch.rand(side, side, device=device)
    rows, kernels = a.view(1, side, 1, side).permute(0, 3, 1, 2), a.view(side, side, 1, 1)
    products = [lambda: a @ a, lambda: torch.nn.functional.conv2d(rows, kernels)]
    return 2 * side**3 / min(seconds(product) for product in 6 * products)


def configured(preset: str, *overrides: str):
    # Imported here, so that measure_speed.py also runs on 0.1.0, which had other modules.
    from repscope.config.experiment import resolve
    from repscope.config.keys import read_overrides

    return resolve({"preset": preset}, "paper", read_overrides(overrides)).config


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
