"""The time and memory of one update at the size of Dunion et al., on cartpole's images.

Run: python benchmarks/off_policy.py [cpu] [cuda]
"""

from statistics import median

import numpy as np
import psutil
import torch
from timing import (
    alone,
    configured,
    devices,
    in_turns,
    matrix_product_peak,
    peak_memory,
    print_header,
    print_row,
    seconds,
    turn,
)
from torch.utils.flop_counter import FlopCounterMode

from repscope.agents.replay_buffer import ReplayBuffer
from repscope.system.machine import tune_process

METHODS = {
    "DrQ": ["agent.algorithm=drq"],
    "SVEA": [],
    "SVEA, per frame": ["agent.per_frame=true"],
    "sampled CMID": ["critic.objectives=cmid", "critic.objectives.cmid.sampled=true"],
    "exact CMID": ["critic.objectives=cmid"],
}
RUNTIMES = {
    "cpu": {"float32": []},
    "cuda": {
        "eager": ["runtime.compile=false"],
        "compiled": ["runtime.compile=true", "agent.overlap=true"],
    },
}


def update(device: str, overrides: list[str]) -> tuple[float, float, int]:
    """Seconds, FLOP and peak bytes. Updates are taken in pairs, as every other has the actor's."""
    config = configured(
        "correlated", *overrides, "agent.random_steps=200", f"runtime.device={device}"
    )
    tune_process()
    with config.runtime.applied(), config.env.make("train", 0) as env:
        learner = config.make_learner(env)
        for _ in range(200):
            learner.collect_and_update().means()

        def pair() -> None:
            learner.collect_and_update(print)
            learner.collect_and_update(print)

        for _ in range(9 if device == "cuda" else 1):  # past compiling, and its first checks
            pair()
        with turn():
            times = []
            while sum(times) < 3 or len(times) < 3:
                times.append(seconds(pair))
            learner.agent.update.eager = True
            with FlopCounterMode(display=False) as counter:
                pair()
    memory = torch.cuda.max_memory_reserved() if device == "cuda" else peak_memory()
    return median(times) / 2, counter.get_total_flops() / 2, memory


def full_buffer() -> int:
    """The bytes by which the process grows, as the buffer fills and wraps."""
    config = configured("correlated")
    space, process = config.env.spaces().observations, psutil.Process()
    o, before = torch.ones(1, *space.image.shape, dtype=torch.uint8), process.memory_info().rss
    buffer = ReplayBuffer(config.agent.buffer_size, space, torch.device("cpu"))
    for number in range(config.agent.buffer_size + 1000):
        buffer.add(o, o, np.array([number % 125 == 0]), actions=torch.zeros(1, 1))
    return process.memory_info().rss - before


def main() -> None:
    for device in devices():
        peak = matrix_product_peak(device)
        print(f"\nOn {device}, the matrix-product peak is {peak / 1e9:,.0f} GFLOP/s.")
        print_header("update", "in", "ms", "to SVEA", "TFLOP", "share of the peak", "memory, GB")
        calls = {
            (name, runtime): (update, device, own + keys)
            for runtime, keys in RUNTIMES[device].items()
            for name, own in METHODS.items()
        }
        found = in_turns(device, calls)
        for (name, runtime), (time, flop, memory) in found.items():
            print_row(
                name,
                runtime,
                f"{1000 * time:,.1f}",
                f"{time / found['SVEA', runtime][0]:.1f}",
                f"{flop / 1e12:.2f}",
                f"{flop / time / peak:.0%}",
                f"{memory / 1e9:.2f}",
            )
    if "cpu" in devices():
        print(f"\nA full buffer takes {alone(full_buffer) / 1e9:.2f} GB.")


if __name__ == "__main__":
    main()
