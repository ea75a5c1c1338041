"""The time and memory of one update at the size of Dunion et al., on cartpole's pictures.

Run: python benchmarks/off_policy.py
Each row has a process of its own, so that its peak memory is its own.
"""

import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil
import torch
from torch.utils.flop_counter import FlopCounterMode

from repscope.agents.off_policy.replay import ReplayBuffer
from repscope.runs.agents import make_learner
from repscope.runs.experiment import resolve
from repscope.runs.keys import read_overrides

METHODS = {
    "DrQ": ["agent.algorithm=drq"],
    "SVEA": [],
    "SVEA, per frame": ["agent.per_frame=true"],
    "sampled CMID": ["critic.objectives=cmid", "critic.objectives.cmid.sampled=true"],
    "exact CMID": ["critic.objectives=cmid"],
}


def configured(overrides: list[str]):
    keys = read_overrides([*overrides, "agent.random_steps=200", "runtime.device=cpu"])
    return resolve({"preset": "correlated"}, "paper", keys).config


def matrix_product_peak() -> float:
    """FLOP a second, at the best of several large products."""
    a, best = torch.rand(2048, 2048), 0.0
    for _ in range(12):
        started = time.perf_counter()
        a @ a
        best = max(best, 2 * 2048**3 / (time.perf_counter() - started))
    return best


def update(overrides: list[str]) -> tuple[float, float, float]:
    """Seconds, FLOP and peak bytes. Updates are taken in pairs, as every other has the actor's."""
    config = configured(overrides)
    with config.runtime.applied(), config.env.make("train", 0) as env:
        learner = make_learner(config, env)
        while not learner.advance():
            pass
        seconds = []
        while len(seconds) < 3 and sum(seconds) < 10:
            started = time.perf_counter()
            learner.advance(), learner.advance()
            seconds.append((time.perf_counter() - started) / 2)
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        with FlopCounterMode(display=False) as counter:
            learner.advance(), learner.advance()
    return statistics.median(seconds), counter.get_total_flops() / 2, peak


def full_buffer() -> int:
    """The bytes by which the process grows, as the buffer fills and wraps."""
    config = configured([])
    spaces, process = config.env.spaces(), psutil.Process()
    o, before = torch.ones(spaces.shape, dtype=torch.uint8), process.memory_info().rss
    buffer = ReplayBuffer(config.agent.buffer_size, spaces, torch.device("cpu"))
    for number in range(config.agent.buffer_size + 1000):
        buffer.add(o, torch.zeros(1), 0.0, False, o, first=number % 125 == 0)
    return process.memory_info().rss - before


def alone(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    peak = matrix_product_peak()
    print(f"Matrix-product peak: {peak / 1e9:.0f} GFLOP/s on {torch.get_num_threads()} threads.\n")
    print("| update | seconds | TFLOP | share of the peak | memory, GB |\n" + "| --- " * 5 + "|")
    for name, overrides in METHODS.items():
        seconds, flop, memory = alone(update, overrides)
        share = flop / seconds / peak
        print(f"| {name} | {seconds:.2f} | {flop / 1e12:.2f} | {share:.0%} | {memory / 1e9:.2f} |")
    print(f"\nA full buffer: {alone(full_buffer) / 1e9:.2f} GB.")


if __name__ == "__main__":
    main()
