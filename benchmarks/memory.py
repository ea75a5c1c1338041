"""The estimator's memory on many rows, and a run's over ten times the steps.

Run: python benchmarks/memory.py
"""

import tempfile

import numpy as np
from timing import alone, peak_memory, print_header, print_row

import repscope
from repscope.system.machine import tune_process

RUNS = {
    "assembly, decoupled PPG with two objectives": (
        8192,
        [
            "assembly",
            "agent.algorithm=ppg",
            "agent.shared_encoder=false",
            "actor.objectives=dynamics",
            "critic.objectives=mico",
        ],
    ),
    "shortcut, SVEA, with a buffer that wraps": (
        120,
        ["shortcut", "agent.random_steps=64", "agent.buffer_size=100", "shift.step=0"],
    ),
}


def estimator(rows: int) -> int:
    x = np.random.default_rng(0).normal(size=(rows, 256))
    repscope.mutual_information(x, x[:, 0] + x[:, 1], shuffles=0)
    return peak_memory()


def run(steps: int, arguments: list[str]) -> int:
    tune_process()
    with tempfile.TemporaryDirectory() as out:
        repscope.train(*arguments, f"steps={steps}", "runtime.checkpoint_seconds=5", out=out)
    return peak_memory()


def main() -> None:
    print_header("work", "peak memory of the process, GB")
    print_row("the estimator, on 40,960 rows of 256", f"{alone(estimator, 40_960) / 1e9:.2f}")
    for name, (steps, arguments) in RUNS.items():
        for each in (steps, 10 * steps):
            print_row(f"{name}, {each:,} steps", f"{alone(run, each, arguments) / 1e9:.2f}")


if __name__ == "__main__":
    main()
