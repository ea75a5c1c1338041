"""Test scores of objectives where neither paper ran them, on actor and critic at once.

On-policy agents play the assembly line, and off-policy ones the colour shortcut up to its shift.

Run: python benchmarks/pairings.py DIR [SEED]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

from timing import print_header, print_row

import repscope
from repscope.system.machine import tune_process

SHARED = ("none", "curl", "ted", "cmid", "spr")
STEPS = {"assembly": 65_536, "shortcut": 4000}
FAMILIES = {
    "assembly": (("ppo", "ppg", "dcpg"), SHARED, "test"),
    "shortcut": (("sac", "drq", "svea"), (*SHARED, "advantage", "drac"), "train"),
}


def score(preset: str, algorithm: str, objective: str, split: str) -> float:
    tune_process()
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    keys = {"agent.algorithm": algorithm, "agent.shared_encoder": False, "seed": seed}
    keys |= {"actor.objectives": objective, "critic.objectives": objective, "runtime.threads": 1}
    keys |= {"steps": STEPS[preset], "evaluation.interval": 0}
    out = Path(sys.argv[1], f"{algorithm}-{objective}", f"seed-{seed}")
    return repscope.train(preset, keys, out=out).evaluate()["splits"][split]["score"]


def main() -> None:
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for preset, (algorithms, objectives, split) in FAMILIES.items():
            pairs = product(algorithms, objectives)
            scores = {pair: pool.submit(score, preset, *pair, split) for pair in pairs}
            print_header(f"{preset}, {split} score", *objectives)
            for algorithm in algorithms:
                print_row(algorithm, *(f"{scores[algorithm, o].result():.2f}" for o in objectives))


if __name__ == "__main__":
    main()
