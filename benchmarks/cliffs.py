"""How a probe's time grows with the width, and the neighbour estimate's with the rows.

Run: python benchmarks/cliffs.py [probe] [mi]
The probe reads a number from 4,096 rows. The estimate, with its 20 shuffles, is between 32 numbers
and either one number or 32 others.
"""

import sys

import numpy as np
from timing import alone, peak_memory, print_header, print_row, seconds

import repscope
from repscope.system.machine import tune_process


def probe(width: int) -> tuple[float, int]:
    tune_process()
    generator = np.random.default_rng(0)
    factors = generator.standard_normal((4096, 16), np.float32)
    latents = (factors @ generator.standard_normal((16, width), np.float32)).clip(0)
    target = factors[:, 0] + generator.normal(size=4096)
    repscope.probe(latents[:256, :8], target[:256])  # loads PyTorch
    return seconds(lambda: repscope.probe(latents, target)), peak_memory()


def estimate(rows: int, width: int) -> tuple[float, int]:
    tune_process()
    x = np.random.default_rng(0).normal(size=(2, rows, 32))
    y = (x[0] + x[1])[:, :width]
    repscope.mutual_information(x[0, :64], y[:64])  # loads the compiled scan
    return seconds(lambda: repscope.mutual_information(x[0], y)), peak_memory()


def main() -> None:
    parts = sys.argv[1:] or ["probe", "mi"]
    if "probe" in parts:
        print_header("a probe's units", "seconds", "peak GB")
        for width in (256, 2560, 6400):
            time, memory = alone(probe, width)
            print_row(f"{width:,}", f"{time:.1f}", f"{memory / 1e9:.2f}")
    if "mi" in parts:
        print_header("rows", "width of y", "seconds", "ns for each pair of rows", "peak GB")
        for width in (1, 32):
            for rows in (4096, 5600, 6000, 40960):
                time, memory = alone(estimate, rows, width)
                pair = f"{1e9 * time / rows**2:.0f}"
                print_row(f"{rows:,}", width, f"{time:.1f}", pair, f"{memory / 1e9:.2f}")


if __name__ == "__main__":
    main()
