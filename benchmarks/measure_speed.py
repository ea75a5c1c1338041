"""The time to evaluate a trained run, and to measure it by neighbours with 20 shuffles.

Run: python benchmarks/measure_speed.py [cpu] [cuda]
It runs on repscope 0.1.0 too, which gives the same estimates: put that source on PYTHONPATH.
"""

import inspect
from tempfile import TemporaryDirectory

from timing import devices, print_header, print_row, seconds

import repscope


def times(device: str) -> tuple[float, float]:
    keys = "agent.shared_encoder=false", "steps=8192", f"runtime.device={device}"
    with TemporaryDirectory() as folder:
        run = repscope.train("assembly", *keys, out=folder)
        steps = repscope.collect(run.make_env(), run.policy)
        options = (
            {"probes": False} if "probes" in inspect.signature(repscope.measure).parameters else {}
        )

        def measure(rows: int) -> None:
            repscope.measure(steps, run.encoders, rows=rows, device=device, **options)

        measure(64)  # loads compiled code
        return seconds(lambda: run.evaluate(again=True)), seconds(lambda: measure(4096))


if __name__ == "__main__":
    found = {device: times(device) for device in devices()}
    print_header("a decoupled run on the assembly line", "evaluate, s", "measure 4,096 rows, s")
    for device, both in found.items():
        print_row(f"{repscope.__version__}, {device}", *(f"{each:.1f}" for each in both))
