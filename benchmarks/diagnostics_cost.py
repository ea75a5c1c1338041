"""The share of a run that goes into the diagnostics of its layers, at their default schedule.

Run: python benchmarks/diagnostics_cost.py
"""

import tempfile

from timing import print_header, print_row, seconds

import repscope
from repscope.runs import loop

RUNS = (
    "gymnasium env.task=CartPole-v1",
    "gymnasium env.task=Pendulum-v1 agent.algorithm=sac steps=6k",
    "assembly steps=100k",
    "shortcut steps=4000",
)

if __name__ == "__main__":
    diagnostics, times = loop.diagnostics, []

    def timed(*arguments):
        found = {}
        times.append(seconds(lambda: found.update(diagnostics(*arguments))))
        return found

    loop.diagnostics = timed
    print_header("run", "seconds of training", "times taken", "share")
    for keys in RUNS:
        times.clear()
        with tempfile.TemporaryDirectory() as folder:
            run = repscope.train(*keys.split(), "runtime.threads=1", out=folder)
            whole = run.metrics[-1]["seconds"]
        print_row(keys, f"{whole:.0f}", len(times), f"{sum(times) / whole:.1%}")
