"""The four metrics of one encoder, against the same neighbour searches on scikit-learn's trees.

Run: python benchmarks/estimator_speed.py
The latents are 256 rectified mixtures of 16 factors that drift, on 4,096 rows. The trees only
search. repscope also gives each ceiling, and the two metrics within a level.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from sklearn.neighbors import KDTree
from timing import alone, print_header, print_row, seconds, settled

import repscope
from repscope.analysis.data.rows import draw_rows
from repscope.system.machine import tune_process

ROWS, WIDTH, K = 4096, 256, 3


def transitions() -> repscope.Transitions:
    generator, shape = np.random.default_rng(0), (16, 1024)
    factors = generator.normal(size=(1, 1024, 16)) + 0.2 * generator.normal(
        size=(*shape, 16)
    ).cumsum(0)
    return repscope.Transitions(
        observations=(factors @ generator.normal(size=(16, WIDTH))).clip(0)[..., None, None],
        actions=generator.integers(15, size=shape),
        rewards=factors[..., 0],
        ended=np.arange(16)[:, None].repeat(1024, axis=1) == 15,
        levels=np.broadcast_to(generator.integers(200, size=1024), shape),
    )


def ours(device: str) -> float:
    tune_process()
    steps, encoders = transitions(), {"z": lambda images: images.flatten(1)}
    options = {"rows": ROWS, "shuffles": 0, "observation": False, "probes": False, "device": device}
    repscope.measure(steps, encoders, **options | {"rows": 64})  # loads the compiled scan
    return settled(lambda: repscope.measure(steps, encoders, **options), device)


def trees(tuned: bool) -> float:
    """Searches as in scikit-learn's own estimators, shared out over as many threads as ours."""
    if tuned:
        tune_process()
    rows, threads = draw_rows(transitions(), ROWS, 0.99, 0), torch.get_num_threads()
    z, z_next = (each.reshape(ROWS, -1) for each in (rows.observations, rows.next_observations))

    def search(query, *arrays):
        parts = zip(
            *(np.array_split(array, min(threads, len(array))) for array in arrays), strict=True
        )
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(lambda part: query(*part), parts)))

    def radii(x):
        tree = KDTree(x, metric="chebyshev")
        return search(lambda part: tree.query(part, min(K + 1, len(x)))[0][:, -1], x)

    def count(x, within):
        tree = KDTree(x, metric="chebyshev")
        return search(lambda part, r: tree.query_radius(part, r, count_only=True), x, within)

    def work():
        for y in (rows.values[:, None], z_next):
            within = radii(np.c_[z, y])
            count(z, within), count(y, within)
        for x, labels in ((z, rows.levels), (np.c_[z, z_next - z], rows.actions)):
            within = np.empty(ROWS)
            for label in np.unique(labels):
                within[labels == label] = radii(x[labels == label])
            count(x, within)

    return seconds(work)


def main() -> None:
    print_header("four metrics", "seconds", "repscope is faster by")
    time = alone(ours, "cpu")
    rows = {"repscope": lambda: time}
    if torch.cuda.is_available():
        rows["repscope, cuda"] = lambda: alone(ours, "cuda")
    rows["scikit-learn's trees"] = lambda: alone(trees, False)
    rows["the same, with repscope's allocator settings"] = lambda: alone(trees, True)
    for name, run in rows.items():
        print_row(name, f"{(own := run()):.3g}", f"{own / time:.1f}")


if __name__ == "__main__":
    main()
