"""Scores, metrics and own losses, from a finished study of examples/assembly-objectives.toml.

Run: python benchmarks/objective_table.py DIR
"""

import sys

import numpy as np
import torch

import repscope

METRICS = ("level", "value", "inverse", "forward")


def own_loss(path: str) -> tuple[float, float] | None:
    """The sum of the objective's terms, as a mean over the first and the last tenth of the log."""
    rows = repscope.load_run(path).metrics
    terms = [
        [value for name, value in row.items() if name.count("/") == 2 and "gradient" not in name]
        for row in rows
    ]
    losses = [sum(each) for each in terms if each]
    tenth = max(1, len(losses) // 10)
    return (np.mean(losses[:tenth]), np.mean(losses[-tenth:])) if losses else None


def weights(path: str) -> torch.Tensor:
    encoders = repscope.load_run(path).encoders.values()
    return torch.cat([p.detach().flatten() for encoder in encoders for p in encoder.parameters()])


def main() -> None:
    runs = repscope.load_runs(sys.argv[1]).query("state == 'finished'")
    paths = runs.set_index(["method", "seed"])["path"]
    print(f"| method | test score | lowest | {' | '.join(METRICS)} | own loss | falls in |")
    print("| --- " * 9 + "|")
    for method, own in runs.groupby("method", sort=False):
        encoders = ["shared"] if method.endswith("shared") else ["actor", "critic"]
        cells = [method, f"{own.test_score.mean():.3f}", f"{own.test_score.min():.3f}"]
        cells += [" / ".join(f"{own[f'{e}_{m}'].mean():.2f}" for e in encoders) for m in METRICS]
        losses = np.array([each for each in map(own_loss, own.path) if each])
        if len(losses):
            base = f"{method.partition('-')[0]}-decoupled"
            for seed in own.seed:
                if torch.equal(weights(paths[method, seed]), weights(paths[base, seed])):
                    sys.exit(f"{method} has the base agent's weights on seed {seed}")
            first, last = losses.T
            cells += [
                f"{first.mean():.3f} → {last.mean():.3f}",
                f"{sum(last < first)} of {len(own)}",
            ]
        print("| " + " | ".join(cells + [""] * (9 - len(cells))) + " |")


if __name__ == "__main__":
    main()
