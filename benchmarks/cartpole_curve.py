"""A cartpole run's returns beside DrQ's published ones: a table, and an image.

Run: python benchmarks/cartpole_curve.py RUN IMAGE
"""

import sys

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from timing import print_header, print_row

import repscope
from repscope.report.sections.drawing import GREY, LINE_COLOURS

PUBLISHED = pd.Series({16_000: 182, 32_000: 274, 64_000: 450, 100_000: 759})
"""The mean return of Yarats et al. (2021) on cartpole_swingup, by environment step."""


def print_table(evaluations: pd.Series) -> None:
    steps = PUBLISHED.index
    print_header("environment steps", *(f"{step // 1000}k" for step in steps))
    for name, returns in {"repscope": evaluations, "published": PUBLISHED}.items():
        print_row(name, *(f"{returns[step]:.0f}" if step in returns else "" for step in steps))


def draw(evaluations: pd.Series, training: pd.Series) -> Figure:
    figure = Figure((7, 3.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.plot(evaluations, ".-", color=LINE_COLOURS[2], label="repscope: evaluation")
    axes.plot(training, color=GREY, label="repscope: the last 10 training episodes")
    axes.plot(PUBLISHED, "D", color=LINE_COLOURS[3], label="published mean, batches of 512")
    axes.set(xlabel="environment steps", ylabel="return", ylim=(0, 1000))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    return figure


def main(run: str, image: str) -> None:
    log = pd.DataFrame(repscope.load_run(run).metrics).set_index("step")
    evaluations = log["evaluation/train_return"].dropna()
    print_table(evaluations)
    draw(evaluations, log["mean_return"].dropna()).savefig(image)


if __name__ == "__main__":
    main(*sys.argv[1:])
