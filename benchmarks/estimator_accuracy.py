"""How far the estimator falls short, on Gaussians whose information is known.

Run: python benchmarks/estimator_accuracy.py
"""

import numpy as np

from repscope import mutual_information

ROWS, SEEDS, CORRELATION = 2000, 5, 0.75


def estimate(seed: int, width: int, rows_a_label: int | None) -> float:
    """One of x's coordinates is correlated with y. The others, and any label, are noise."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(ROWS, width))
    y = CORRELATION * x[:, 0] + np.sqrt(1 - CORRELATION**2) * generator.normal(size=ROWS)
    if rows_a_label is None:
        return mutual_information(x, y, shuffles=0).nats
    labels = np.arange(ROWS) // rows_a_label
    return mutual_information(x, y, given=labels, discrete_given=True, shuffles=0).nats


def main() -> None:
    print(f"True: {-0.5 * np.log(1 - CORRELATION**2):.2f} nats.\n")
    print("| independent dimensions | given a label with | estimate |\n| --- | --- | --- |")
    cases = [(width, None) for width in (1, 4, 16, 64, 256)] + [(1, n) for n in (100, 20, 10, 5)]
    for width, rows in cases:
        mean = np.mean([estimate(seed, width, rows) for seed in range(SEEDS)])
        print(f"| {width} | {f'{rows} rows' if rows else 'no label'} | {mean:.2f} |")


if __name__ == "__main__":
    main()
