"""The runs of a report, as samples of seeds × tasks, and their contrasts with the baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.statistics import SIGNIFICANCE, Sample, holm, mean, welch_test
from repscope.config.experiment import describe_scale
from repscope.dotted import Keys
from repscope.errors import UserError, unknown
from repscope.networks.pretrained import short_name
from repscope.report.data.pooling import pool
from repscope.report.data.results import quantities
from repscope.settings import listed
from repscope.store.comparisons import read_comparison
from repscope.store.log import read_metrics
from repscope.store.manifest import Manifest, RunName, read_manifest
from repscope.store.status import RunStatus, find_runs

ROLES = ("actor", "critic")
PROBE = "_probe"
_NORMALISATIONS = ("range", "baseline")
_CURVE_POINTS = 150
_ARCHITECTURE = tuple(
    f"agent.{name}"
    for name in "encoder width initialisation per_frame convolutions channels latent_size".split()  # noqa: SIM905
)
_UNMEASURED = ("env.test_", "env.num_envs")
"""The start of keys that leave the measured rows alone."""
_CORRELATIONS = ("env.correlation", "env.test_correlation")


@dataclass(frozen=True)
class Contrast:
    """One quantity in two samples, with Welch's p after Holm's correction across methods."""

    sample: Sample
    other: Sample
    p: float | None

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < SIGNIFICANCE

    @property
    def verdict(self) -> int:
        """1 if significantly higher, −1 if significantly lower, and else 0."""
        return self.significant * (1 if self.higher else -1)

    @property
    def higher(self) -> bool:
        return bool(mean(self.sample) > mean(self.other))


class Curve(NamedTuple):
    """A logged metric over training."""

    steps: NDArray[np.int64]
    values: Sample
    """[points, seeds, tasks]"""


class Comparison:
    """Methods side by side. A seed counts across tasks only if it has a result on every one."""

    def __init__(self, home: Path, manifest: Manifest, runs: list[RunStatus]) -> None:
        self.home, self.manifest, self.runs = home, manifest, runs
        self.scored = {run.name: run for run in runs if run.evaluation}
        self.methods = list(dict.fromkeys(name.method for name in self.scored))
        self.tasks = list(dict.fromkeys(name.task for name in self.scored))
        self.baseline = manifest.baseline or runs[0].name.method
        self.same_data = {
            group: found
            for group in dict.fromkeys(name[1:] for name in self.scored)
            if (found := read_comparison(home, [r for r in runs if r.name[1:] == group]))
        }
        """By task and seed, where `repscope compare` has measured the methods on the same rows."""
        self._numbers = {
            name: quantities(run, self.same_data.get(name[1:])) for name, run in self.scored.items()
        }
        self._seeds = sorted({name.seed for name in self.scored})
        self.normalisation = self._choose_normalisation()

    def keys(self, method: str) -> Keys:
        """A method's experiment keys, but for seed and task. One that varies lists its tasks."""
        runs = {name.task: run for name, run in self.scored.items() if name.method == method}
        by_task = {task: run.experiment_keys() for task, run in runs.items()}
        keys = next(iter(by_task.values()))
        return {
            key: value
            if all(own.get(key) == value for own in by_task.values())
            else ", ".join(f"{own.get(key)} on {task}" for task, own in by_task.items())
            for key, value in keys.items()
            if key not in ("seed", "env.task")
        }

    @cached_property
    def scale(self) -> str:
        """The scale, and the modifications that all methods have. The others define the methods."""
        runs = list(self.scored.values()) or [run for run in self.runs if run.record]
        if not runs:
            return "no run has started"
        changed = [run.modified for run in runs]
        common = [key for key in changed[0] if all(key in each for each in changed)]
        scale = " and ".join(sorted({str(run.scale) for run in runs}))
        if not common and any(changed):
            return f"{scale} scale, modified only by the methods' own settings"
        return describe_scale(scale, common)

    @property
    def against(self) -> str:
        """What the methods are tested against, in words."""
        several = set(self.baselines.values()) - {self.baseline}
        same = "swept values" if self.baseline in self.manifest.sweeps else "correlation"
        return f"the baseline at the same {same}" if several else self.baseline

    @cached_property
    def lead(self) -> str:
        """What follows a metric's name in the quantity that findings rest on: the probe's, unless
        some run was measured without probes.
        """
        measured = [run.information for run in self.scored.values() if run.information]
        return PROBE if measured and all("geometry" in each for each in measured) else ""

    def encoders(self, method: str) -> Sequence[str]:
        """The names of a method's own encoders."""
        config = next(run.config for name, run in self.scored.items() if name.method == method)
        return config.agent.encoder_names if config else ROLES

    def encoder(self, method: str, role: str) -> str:
        """The encoder that plays the actor's or the critic's part in a method."""
        return role if role in self.encoders(method) else "shared"

    def correlation_shift(self, method: str, task: str) -> int | None:
        """The step at which a method's training moved to the test split, if it did."""
        runs = (run for name, run in self.scored.items() if name[:2] == (method, task))
        return next((run.config.correlation_shift_step for run in runs if run.config), None)

    @cached_property
    def shifted(self) -> bool:
        """Whether any run has a shift, at which its results were then taken."""
        return any(run.evaluation and run.evaluation.get("shift") for run in self.scored.values())

    def sample(self, method: str, quantity: str, task: str | None = None) -> Sample | None:
        """A quantity over seeds × tasks, or on one task alone. None if no seed has it."""
        grid = self._grid(method, task, quantity)
        return (
            np.array([[self._numbers[n][quantity] for n in row] for row in grid]) if grid else None
        )

    def flagged(self, method: str, quantity: str, flag: str) -> bool:
        """Whether an estimate has a flag in most runs."""
        flags = self.sample(method, f"{quantity}/{flag}")
        return flags is not None and bool(mean(flags) > 0.5)

    def scores(self, method: str, split: str) -> Sample | None:
        """Returns, on the one scale that `normalisation` names."""
        sample = self.sample(
            method, f"{split}_{'score' if self.normalisation == 'range' else 'return'}"
        )
        return None if sample is None else sample / self._divisors(split)

    def learning_curve(self, method: str) -> Curve | None:
        """Training returns on that same scale."""
        curve = self.curve(method, "score" if self.normalisation == "range" else "mean_return")
        return curve and Curve(curve.steps, curve.values / self._divisors("train"))

    def curve(self, method: str, metric: str, task: str | None = None) -> Curve | None:
        """A logged metric, at the steps at which every run has it."""
        logs = [
            [{r["step"]: r[metric] for r in self._logs[name] if metric in r} for name in row]
            for row in self._grid(method, task, "test_return")
        ]
        shared = [set(log) for row in logs for log in row]
        if not shared or not (steps := sorted(set.intersection(*shared))):
            return None
        kept = np.linspace(0, len(steps) - 1, _CURVE_POINTS).round().astype(int)
        shift = self.correlation_shift(method, task or self.tasks[0])
        kept = np.union1d(kept, np.flatnonzero(np.array(steps) == shift))
        values = [[[log[steps[i]] for log in row] for row in logs] for i in kept]
        return Curve(np.array(steps)[kept], np.array(values))

    def score_contrasts(self, split: str) -> dict[str, Contrast]:
        """Each method's scores against its baseline's."""
        pairs = self.baselines.items()
        return contrasts((m, self.scores(m, split), self.scores(base, split)) for m, base in pairs)

    def metric_contrasts(self, role: str, metric: str) -> dict[str, Contrast]:
        """Each method's actor or critic against its baseline's."""

        def of(method: str) -> Sample | None:
            return self.sample(method, f"{self.encoder(method, role)}_{metric}")

        return contrasts((method, of(method), of(base)) for method, base in self.baselines.items())

    @cached_property
    def baselines(self) -> dict[str, str]:
        """What each method is tested against: the baseline's agent, at the method's own
        correlations and swept values if the study has it there too. A test across those would
        mislead. The baseline's own points are tested against its first.
        """
        if self.baseline not in self.methods:
            return {}
        keys = {method: self.keys(method) for method in self.methods}
        found = {}
        for method, own in keys.items():
            wanted = keys[self.baseline] | {key: own[key] for key in _CORRELATIONS if key in own}
            twins = (other for other in (self.baseline, *keys) if keys[other] == wanted)
            found[method] = self._at_same_values(method, keys) or next(twins, self.baseline)
        return {method: base for method, base in found.items() if base != method}

    def _at_same_values(self, method: str, keys: dict[str, Keys]) -> str | None:
        """The baseline's first point whose swept keys have the values that a method's have."""
        sweeps, own = self.manifest.sweeps, keys[method]
        base = sweeps[self.baseline]["method"] if self.baseline in sweeps else None
        points = [m for m in self.methods if m in sweeps and sweeps[m]["method"] == base]
        for point in points * (method not in points):
            swept = tuple(f"{key}." for key in sweeps[point]["values"])
            theirs = {k: v for k, v in keys[point].items() if f"{k}.".startswith(swept)}
            if all(own.get(key, value) == value for key, value in theirs.items()):
                return point
        return None

    @cached_property
    def pretrained(self) -> list[str]:
        """The names of the pretrained encoders that were measured as references."""
        settings = (run.information["settings"] for run in self.scored.values() if run.information)
        names = (name for each in settings for name in listed(each.get("references", "")))
        return list(dict.fromkeys(map(short_name, names)))

    def role_contrasts(self, metric: str) -> dict[str, Contrast]:
        """Each decoupled method's actor against its own critic."""
        return contrasts(
            (
                method,
                self.sample(method, f"actor_{metric}"),
                self.sample(method, f"critic_{metric}"),
            )
            for method in self.methods
        )

    @cached_property
    def reference_method(self) -> str | None:
        """Whose rows the optimal references are drawn from."""
        return next(iter(self.reference_methods("observation")), None)

    def reference_methods(self, reference: str) -> list[str]:
        """One method for each environment; and for `untrained`, for each architecture too."""
        firsts: dict[str, str] = {}
        for method in sorted(self.methods, key=self.baseline.__ne__):
            if self.sample(method, "rows/drawn") is not None:
                own = _ARCHITECTURE if reference == "untrained" else ()
                kind = {
                    key: value
                    for key, value in self.keys(method).items()
                    if key in own or (key.startswith("env.") and not key.startswith(_UNMEASURED))
                }
                firsts.setdefault(str(sorted(kind.items())), method)
        return list(firsts.values())

    def label(self, method: str, encoder: str) -> str:
        """The method of a row. A reference names it only where there are several such."""
        if encoder in self.encoders(method):
            return method
        return f"(for {method})" if len(self.reference_methods(encoder)) > 1 else "(reference)"

    @cached_property
    def _logs(self) -> dict[RunName, list[dict[str, float]]]:
        return {name: read_metrics(run.folder.metrics_file) for name, run in self.scored.items()}

    def _grid(self, method: str, task: str | None, quantity: str) -> list[list[RunName]]:
        tasks = self.tasks if task is None else [task]
        rows = ([RunName(method, each, seed) for each in tasks] for seed in self._seeds)
        return [row for row in rows if all(quantity in self._numbers.get(n, ()) for n in row)]

    def _baseline_means(self, split: str) -> Sample:
        """Over the same seeds as the baseline's own score, which is then 1."""
        sample = self.sample(self.baseline, f"{split}_return")
        return np.full(1, np.nan) if sample is None else np.asarray(sample.mean(axis=0))

    def _divisors(self, split: str) -> Sample:
        return self._baseline_means(split) if self.normalisation == "baseline" else np.ones(1)

    def _choose_normalisation(self) -> str:
        """The one asked for, or else the first, that the runs allow. With none, raw returns."""
        possible = {
            "range": all("test_score" in numbers for numbers in self._numbers.values()),
            "baseline": all((self._baseline_means(s) > 0).all() for s in ("train", "test")),
        }
        wanted = [self.manifest.normalise, "range", "baseline" if len(self.tasks) > 1 else None]
        return next((each for each in wanted if each and possible[each]), "raw")


def compare(
    folders: Sequence[str | Path], *, baseline: str | None = None, normalise: str | None = None
) -> Comparison:
    """Read the runs under some folders. The first study among them gives the title and defaults."""
    if not folders:
        raise UserError("name at least one folder of runs.")
    paths = [Path(folder) for folder in folders]
    runs, removed = [], []
    for path in paths:
        found, gone = find_runs(path), (read_manifest(path) or Manifest("")).removed
        runs += [run for run in found if run.name.method not in gone]
        removed += [run.name.method for run in found if run.name.method in gone]
    runs = pool(runs)
    study = next(filter(None, map(read_manifest, paths)), Manifest(paths[0].resolve().name))
    study = replace(study, removed=list(dict.fromkeys(removed)))
    if baseline not in (None, *(methods := {run.name.method for run in runs})):
        raise unknown("baseline method", str(baseline), methods)
    if (normalise := normalise or study.normalise) not in (None, *_NORMALISATIONS):
        raise unknown("normalisation", str(normalise), _NORMALISATIONS)
    manifest = replace(study, baseline=baseline or study.baseline, normalise=normalise)
    return Comparison(paths[0], manifest, runs)


def contrasts(pairs: Iterable[tuple[str, Sample | None, Sample | None]]) -> dict[str, Contrast]:
    """Each method's sample against another, where both exist."""
    whole = {method: (a, b) for method, a, b in pairs if a is not None and b is not None}
    adjusted = holm([welch_test(*pair) for pair in whole.values()])
    return {m: Contrast(*pair, p) for (m, pair), p in zip(whole.items(), adjusted, strict=True)}
