"""Scores, and what the features hold, from a finished colour-shortcut study.

Run: python benchmarks/shortcut_table.py DIR
"""

import sys

from timing import print_header, print_row

from repscope.analysis.statistics.intervals import mean
from repscope.analysis.statistics.t_tests import difference
from repscope.report.data.comparison import Comparison
from repscope.report.data.reading import compare
from repscope.report.sections.cells import mean_and_error, p_value, with_interval

SCORES = {"training": "train", "reversed": "reversed", "uncorrelated": "uncorrelated"}
OF_THE_ENCODER = {
    "colour, whole latent": "factor_colour",
    "best feature": "factor_colour/best",
    "gathered": "factor_colour/gathered",
    "saliency on the body": "on_body",
}


def print_scores(study: Comparison) -> None:
    print_header("method", *SCORES, "reversed, by seed", "p")
    against_baseline = study.score_contrasts("test")
    for method in study.methods:
        samples = [study.sample(method, f"{name}_score") for name in SCORES.values()]
        print_row(
            method,
            *(with_interval(mean, sample, form=".3f").text for sample in samples),
            " ".join(f"{score:.2f}" for score in samples[1].flat),
            p_value(against_baseline.get(method)).text,
        )


def print_encoders(study: Comparison) -> None:
    def of(method: str, name: str):
        return study.sample(method, f"{study.encoder(method, 'critic')}_{name}")

    print_header("method", *OF_THE_ENCODER)
    for method in study.methods:
        samples = (of(method, name) for name in OF_THE_ENCODER.values())
        print_row(method, *(mean_and_error(sample).text for sample in samples))


def print_ablation(study: Comparison) -> None:
    print_header("svea-cmid against svea-per-frame", "difference", "Welch's p")
    for quantity in ("reversed_score", "critic_factor_colour/gathered"):
        cmid, plain = (study.sample(method, quantity) for method in ("svea-cmid", "svea-per-frame"))
        print_row(quantity, f"{mean(cmid) - mean(plain):+.3f}", f"{difference(cmid, plain).p:.2f}")


if __name__ == "__main__":
    comparison = compare([sys.argv[1]])
    print_scores(comparison)
    print_encoders(comparison)
    print_ablation(comparison)
