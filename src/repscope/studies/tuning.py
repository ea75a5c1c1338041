"""Choosing each swept method's best point on some seeds, to report it on others."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from repscope.analysis.statistics.intervals import mean
from repscope.config.building import differences
from repscope.config.experiment import Experiment
from repscope.errors import UserError
from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import Measure
from repscope.report.data.reading import compare
from repscope.store.manifest import Choice
from repscope.studies.methods import Method
from repscope.system.messages import logger


def best_points(
    methods: dict[str, tuple[Method, Experiment]],
    tuning: Path,
    out: Path,
    seeds: Sequence[int],
    split: str,
) -> Choice:
    """Each method's point with the best training score in `tuning`; and that choice in words."""
    if split == "test":
        raise UserError(
            "the test split cannot choose a setting, as the test score would then be biased "
            "upwards. Remove tune_on from the study file."
        )
    if not any(each.values for each, _ in methods.values()):
        raise UserError(
            "--best-of chooses among swept values, and this command sweeps none. Give the tuning "
            "study's sweep again."
        )
    if tuning.resolve() == out.resolve():
        raise UserError("--best-of names the tuning study, so --out must be another folder.")
    comparison = compare([tuning])
    used = sorted({run.name.seed for run in comparison.runs})
    again = sorted(set(used) & set(seeds))
    if again:
        raise UserError(
            f"seed {again[0]} chose the settings in {tuning}, so its result would be biased "
            "upwards. Name other seeds, such as --seeds "
            f"{used[-1] + 1},{used[-1] + 2},{used[-1] + 3}."
        )
    other = _other_keys(methods, comparison)
    best = [
        _best([k for k, (v, _) in methods.items() if v.base == base], comparison, used)
        for base in dict.fromkeys(each.base for each, _ in methods.values())
    ]
    listed = ", ".join(map(str, used))
    how = f"Swept settings were chosen by their mean training score on seeds {listed}"
    if other:
        logger.warning(f"the runs in {tuning} differ from these in {', '.join(other)}.")
        how += f", in runs with other values of {', '.join(other)}"
    return {"points": best, "how": f"{how}."}


def _other_keys(methods: dict[str, tuple[Method, Experiment]], comparison: Comparison) -> list[str]:
    """Those in which the tuning runs differ, as shorter ones may. Another preset is refused."""
    found: dict[str, object] = {}
    for point in methods.keys() & comparison.methods:
        theirs, own = comparison.keys[point], methods[point][1].config.experiment_keys()
        found |= differences(
            theirs, {k: v for k, v in own.items() if k not in ("seed", "env.task")}
        )
    if "preset" in found:
        raise UserError(f"{comparison.home} is a study of another preset.")
    return sorted(found)


def _best(points: list[str], comparison: Comparison, seeds: list[int]) -> str:
    """A point that failed on any seed, as by diverging, is out."""
    if len(points) == 1:
        return points[0]
    returns = {}
    for point in points:
        by_seed = comparison.samples.by_seed(point, Measure("train_return"), comparison.tasks)
        if any(run.state == "failed" for run in comparison.runs if run.name.method == point):
            logger.info(f"note: {point} failed on some seed, so it is not chosen.")
        elif len(by_seed) < len(seeds):
            raise UserError(f"{point} has not finished on every seed in {comparison.home}.")
        else:
            returns[point] = np.mean([*by_seed.values()], axis=0)
    if not returns:
        raise UserError(
            f"every point of the sweep failed in {comparison.home}, as did {points[0]}."
        )
    samples = {point: comparison.sample(point, comparison.score("train")) for point in returns}
    scores = {point: float(mean(each)) for point, each in samples.items() if each is not None}
    measure = "training score"
    if not scores:  # the tasks' returns have no common scale
        ranks = stats.rankdata(list(returns.values()), axis=0).mean(axis=1)
        scores, measure = dict(zip(returns, ranks, strict=True)), "rank in training return"
    best = max(scores, key=scores.__getitem__)
    logger.info(f"chosen: {best}, with a mean {measure} of {scores[best]:.3f}.")
    return best
