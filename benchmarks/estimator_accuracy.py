"""Neighbours, the probe and scikit-learn's linear models, on data whose information is known.

Run: python benchmarks/estimator_accuracy.py
"""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from probe_speed import scikit_learn
from timing import print_header, print_row

from repscope import mutual_information
from repscope.analysis.probes.folds import make_folds, margin, number_groups
from repscope.analysis.probes.probe import probe

cases = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[1] / "tests/analysis/probes/cases.py"))
)
ROWS, DRAWS = 4096, 2
SMALL_ROWS, SMALL_DRAWS, SMALL_WIDTH = 512, 40, 32


CASES = {  # the case, its information, and whether it has a width
    "256 Gaussians, one direction of which tells y": (cases.wide_gaussian, cases.GAUSSIAN, True),
    "ReLU latent, continuous y": (cases.relu_latent, cases.GAUSSIAN, True),
    "ReLU latent, XOR": (cases.xor, np.log(2), True),
    "half-cube": (cases.half_cube, cases.GAUSSIAN, False),
    "normal CDF": (cases.normal_cdf, cases.GAUSSIAN, False),
    "spiral": (cases.spiral, cases.GAUSSIAN, False),
    "Student's t": (cases.student, cases.TRUTH[cases.student], False),
    "sawtooth of 10 teeth": (cases.sawtooth, np.log(4), False),
    "y is x, to 1%": (cases.nearly_equal, 0.5 * np.log(1 + 1e4), False),
    "independent Gaussians": (cases.independent, 0, True),
    "episode's code, its return": (cases.episode_code, 0, True),
    "episode's code, its level": (cases.levels, 0, True),
}


def neighbours(data, shuffles):
    """Without groups, and with them if the case has any."""
    ungrouped = [data | {"groups": None}]
    return [
        mutual_information(**d, shuffles=shuffles) for d in ungrouped + [data] * ("groups" in data)
    ]


def readings(case) -> list[str]:
    found = []
    for seed in range(DRAWS):
        data = case(np.random.default_rng(seed), ROWS)
        plain, *grouped = (each.nats for each in neighbours(data, shuffles=0))
        result = probe(**data)
        linear = result.linear, scikit_learn(**data).mean()
        found.append([plain, grouped[0] if grouped else np.nan, result.nats, *linear])
    return ["" if np.isnan(each) else f"{each:z.2f}" for each in np.mean(found, axis=0)]


def rates(case, truth: float, wide: bool) -> list[object]:
    alarms, intervals = [], []
    for seed in range(SMALL_DRAWS):
        rng = np.random.default_rng(seed)
        data = case(rng, SMALL_ROWS, SMALL_WIDTH) if wide else case(rng, SMALL_ROWS)
        result = probe(**data)
        intervals.append((result.low, result.nats, result.high))
        if truth == 0:
            plain, *grouped = (not each.no_information for each in neighbours(data, shuffles=20))
            gains, groups = scikit_learn(**data), number_groups(data.get("groups"), SMALL_ROWS)
            linear = gains.mean() > margin(gains, groups, make_folds(groups, rng))
            alarms.append([plain, grouped[0] if grouped else np.nan, result.low > 0, linear])
    low, nats, high = np.transpose(intervals)
    counts = ["–" if np.isnan(n) else f"{n:.0f}" for n in np.sum(alarms, axis=0)] if alarms else []
    holds = [((low <= value) & (value <= high)).sum() for value in (truth, nats.mean())]
    return [" / ".join(counts), (low > truth).sum(), *holds]


def given_a_label(seed: int, width: int, rows_a_label: int | None, rows: int = 2000) -> float:
    """One of x's coordinates is correlated with y. The others, and any label, are noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width))
    y = cases.noisy(rng, x[:, 0])
    if rows_a_label is None:
        return mutual_information(x, y, shuffles=0).nats
    labels = np.arange(rows) // rows_a_label
    return mutual_information(x, y, given=labels, discrete_given=True, shuffles=0).nats


def main() -> None:
    print(
        f"Nats are means of {DRAWS} draws of {ROWS:,} rows. The last four columns are counts "
        f"out of {SMALL_DRAWS} draws of {SMALL_ROWS} rows, with wide inputs cut to {SMALL_WIDTH} "
        "units. False alarms are those of neighbours / neighbours with groups / the probe / "
        "scikit-learn."
    )
    methods = ("neighbours", "with groups", "probe", "linear probe", "scikit-learn")
    counts = ("false alarms", "`low` above truth", "interval holds truth", "holds probe's mean")
    print_header("case", "true", *methods, *counts)
    for name, (case, truth, wide) in CASES.items():
        print_row(name, f"{truth:.2f}", *readings(case), *rates(case, truth, wide))

    print(f"\nNeighbours, on 2,000 rows. True: {cases.GAUSSIAN:.2f} nats.")
    print_header("independent dimensions", "given a label with", "estimate")
    for width, rows in [(w, None) for w in (1, 4, 16, 64, 256)] + [
        (1, n) for n in (100, 20, 10, 5)
    ]:
        mean = np.mean([given_a_label(seed, width, rows) for seed in range(5)])
        print_row(width, f"{rows} rows" if rows else "no label", f"{mean:.2f}")


if __name__ == "__main__":
    main()
