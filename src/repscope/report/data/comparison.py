"""The runs of a report, as samples of seeds × tasks, and their contrasts with the baseline."""

from collections import Counter
from collections.abc import Container, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.statistics.intervals import Sample, mean
from repscope.components.dotted import Keys
from repscope.components.settings import listed
from repscope.config.experiment import describe_scale
from repscope.envs.contract import SPLITS
from repscope.networks.pretrained import short_name
from repscope.report.data.contrasts import Contrast, contrasts
from repscope.report.data.results import collapsed_encoders, quantities
from repscope.store.manifest import Manifest, RunName
from repscope.store.results import ComparisonResult
from repscope.store.status import RunStatus

ROLES = ("actor", "critic")
PROBE, NEIGHBOURS = "_probe", "_neighbours"
_CURVE_POINTS = 150
_ARCHITECTURE = tuple(
    f"agent.{name}"
    for name in "encoder width initialisation per_frame convolutions channels latent_size".split()  # noqa: SIM905
)
_UNMEASURED = ("env.test_", "env.num_envs")
"""The start of keys that leave the measured rows alone."""
_CORRELATIONS = ("env.correlation", "env.test_correlation")
_Side = tuple[str, str]
"""A method and a quantity."""


class Curve(NamedTuple):
    """A logged metric over training."""

    steps: NDArray[np.int64]
    values: Sample
    """[points, seeds, tasks]"""


class Comparison:
    """Methods side by side. A seed counts across tasks only if it has a result on every one."""

    def __init__(
        self,
        home: Path,
        manifest: Manifest,
        runs: list[RunStatus],
        same_data: dict[tuple[str, int], ComparisonResult],
    ) -> None:
        self.home, self.manifest, self.runs = home, manifest, runs
        self.scored = {run.name: run for run in runs if run.evaluation}
        self.methods = list(dict.fromkeys(name.method for name in self.scored))
        self.tasks = list(dict.fromkeys(name.task for name in self.scored))
        self.baseline = manifest.baseline or runs[0].name.method
        self.same_data = same_data
        """By task and seed, where `repscope compare` has measured the methods on the same rows."""
        self._numbers = {
            name: quantities(run, same_data.get(name[1:])) for name, run in self.scored.items()
        }
        self._seeds = sorted({name.seed for name in self.scored})
        self.normalisation = self._choose_normalisation()
        self._unit = "score" if self.normalisation == "range" else "return"
        for numbers in self._numbers.values():
            train, test = (numbers[f"{split}_{self._unit}"] for split in SPLITS)
            numbers[f"gap_{self._unit}"] = train - test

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

    @property
    def pools_tasks(self) -> bool:
        """Whether scores may be averaged over the tasks. Raw returns have no common scale."""
        return self.normalisation != "raw" or len(self.tasks) < 2

    @property
    def score_tasks(self) -> Sequence[str | None]:
        """Where scores are compared: over all tasks at once, as None; or else on each."""
        return [None] if self.pools_tasks else self.tasks

    @property
    def test_split(self) -> str:
        """What the test split has that training has not, in the suite's own words."""
        names = {run.config.env.test_split for run in self.scored.values() if run.config}
        return names.pop() if len(names) == 1 else "the test split"

    @cached_property
    def collapsed(self) -> dict[str, str]:
        """For each method of which some run's encoder has collapsed: of how many, as "2 of 5"."""
        runs = Counter(name.method for name in self.scored)
        fallen = Counter(
            name.method for name, run in self.scored.items() if collapsed_encoders(run)
        )
        return {method: f"{count} of {runs[method]}" for method, count in fallen.items()}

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

    def sample(
        self, method: str, quantity: str, task: str | None = None, seeds: Container[int] = ()
    ) -> Sample | None:
        """A quantity over seeds × tasks, or on one task alone. None if no seed has it."""
        grid = [
            row for row in self._grid(method, task, quantity) if not seeds or row[0].seed in seeds
        ]
        return (
            np.array([[self._numbers[n][quantity] for n in row] for row in grid]) if grid else None
        )

    def seeds(
        self, method: str, quantity: str = "test_return", task: str | None = None
    ) -> list[int]:
        """Those that have a quantity on one task, or on every task."""
        return [row[0].seed for row in self._grid(method, task, quantity)]

    def flagged(self, method: str, quantity: str, flag: str) -> bool:
        """Whether an estimate has a flag in most runs."""
        flags = self.sample(method, f"{quantity}/{flag}")
        return flags is not None and bool(mean(flags) > 0.5)

    def scores(self, method: str, split: str) -> Sample | None:
        """Returns, on the one scale that `normalisation` names. `split` may also be "gap"."""
        if not self.pools_tasks:
            return None
        sample = self.sample(method, f"{split}_{self._unit}")
        return None if sample is None else sample / self._divisors(split)

    def evaluation_curves(self, method: str, task: str | None = None) -> dict[str, Curve]:
        """Both splits and the gap on that scale: from the log, or else from the snapshots."""
        tasks = slice(None) if task is None else [self.tasks.index(task)]
        for source in ("evaluation", "snapshots"):
            train, test = (self.curve(method, f"{source}/{s}_{self._unit}", task) for s in SPLITS)
            if train and test:
                found = train.values, test.values, train.values - test.values
                return {
                    split: Curve(train.steps, values / self._divisors(split)[tasks])
                    for split, values in zip((*SPLITS, "gap"), found, strict=True)
                }
        return {}

    def learning_curve(self, method: str) -> Curve | None:
        """Training returns on that same scale."""
        if not self.pools_tasks:
            return None
        curve = self.curve(method, "score" if self.normalisation == "range" else "mean_return")
        return curve and Curve(curve.steps, curve.values / self._divisors("train"))

    def curve(self, method: str, metric: str, task: str | None = None) -> Curve | None:
        """A logged metric, at the steps at which every run has it."""
        logs = [
            [{r["step"]: r[metric] for r in self.logs[name] if metric in r} for name in row]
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

    def score_contrasts(self, split: str, task: str | None = None) -> dict[str, Contrast]:
        """Each method's scores against its baseline's, for one of `score_tasks`."""
        if task not in self.score_tasks:
            return {}
        quantity, pairs = f"{split}_{self._unit}", self.baselines.items()
        return self._contrasts(
            {method: ((method, quantity), (base, quantity)) for method, base in pairs},
            1.0 if task else self._divisors(split),
            task,
        )

    def metric_contrasts(self, role: str, metric: str) -> dict[str, Contrast]:
        """Each method's actor or critic against its baseline's."""

        def of(method: str) -> _Side:
            return method, f"{self.encoder(method, role)}_{metric}"

        return self._contrasts({m: (of(m), of(base)) for m, base in self.baselines.items()})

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
        return self._contrasts(
            {m: ((m, f"actor_{metric}"), (m, f"critic_{metric}")) for m in self.methods}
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
    def logs(self) -> dict[RunName, list[dict[str, float]]]:
        return {
            run.name: run.log()
            for run in self.runs
            if (run.config and run.state != "damaged") or run.evaluation
        }

    def _contrasts(
        self,
        pairs: dict[str, tuple[_Side, _Side]],
        divisors: Sample | float = 1.0,
        task: str | None = None,
    ) -> dict[str, Contrast]:
        """By the study's test. A paired one takes only the seeds that both sides have."""
        paired, samples = self.manifest.test == "paired", []
        for method, sides in pairs.items():
            first, second = (set(self.seeds(*side, task)) for side in sides)
            seeds = first & second if paired else first | second
            one, other = (self.sample(*side, task, seeds) for side in sides)
            if seeds and one is not None and other is not None:
                samples.append((method, one / divisors, other / divisors))
        return contrasts(samples, paired=paired)

    def _grid(self, method: str, task: str | None, quantity: str) -> list[list[RunName]]:
        tasks = self.tasks if task is None else [task]
        rows = ([RunName(method, each, seed) for each in tasks] for seed in self._seeds)
        return [row for row in rows if all(quantity in self._numbers.get(n, ()) for n in row)]

    def _baseline_means(self, split: str) -> Sample:
        """Over the same seeds as the baseline's own score, which is then 1."""
        sample = self.sample(self.baseline, f"{split}_return")
        return np.full(1, np.nan) if sample is None else np.asarray(sample.mean(axis=0))

    def _divisors(self, split: str) -> Sample:
        """A gap is counted in the training split's, as the splits' own would cancel it."""
        if self.normalisation != "baseline":
            return np.ones(len(self.tasks))
        return self._baseline_means("train" if split == "gap" else split)

    def _choose_normalisation(self) -> str:
        """The one asked for, or else the first, that the runs allow. With none, raw returns."""
        possible = {
            "range": all("test_score" in numbers for numbers in self._numbers.values()),
            "baseline": all((self._baseline_means(s) > 0).all() for s in ("train", "test")),
        }
        wanted = [self.manifest.normalise, "range", "baseline" if len(self.tasks) > 1 else None]
        return next((each for each in wanted if each and possible[each]), "raw")
