"""Scores, and what the features hold, from a finished colour-shortcut study.

Run: python benchmarks/shortcut_table.py DIR
"""

import sys

from timing import print_header, print_row

from repscope.report.data.contrasts import Case, against
from repscope.report.data.measures import Measure
from repscope.report.data.reading import compare
from repscope.report.sections.cells import difference, mean_and_error

MEASURES = {
    "training": Measure("train_score"),
    "reversed": Measure("reversed_score"),
    "uncorrelated": Measure("uncorrelated_score"),
    "colour, whole latent": Measure("factor_colour", "critic"),
    "best feature": Measure("factor_colour/best", "critic"),
    "gathered": Measure("factor_colour/gathered", "critic"),
    "saliency on the body": Measure("on_body", "critic"),
}

if __name__ == "__main__":
    study = compare([sys.argv[1]])
    print_header("method", *MEASURES)
    for method in study.methods:
        print_row(
            method, *(mean_and_error(study.sample(method, m)).text for m in MEASURES.values())
        )
    ablation = (
        against(study, m, {"svea-cmid": "svea-per-frame"}, [None]) for m in MEASURES.values()
    )
    cells = (difference(each.get(Case("svea-cmid"))) for each in ablation)
    print_row("svea-cmid less svea-per-frame", *(cell.text for cell in cells))
