"""The runs of a report, with the question that is asked of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.statistics.intervals import Sample, mean
from repscope.components.dotted import Keys
from repscope.components.settings import listed
from repscope.config.experiment import describe_scale
from repscope.networks.pretrained import short_name
from repscope.report.data import design
from repscope.report.data.loading import collapsed_encoders
from repscope.report.data.measures import REFERENCES, Measure
from repscope.report.data.samples import Curve, Samples
from repscope.report.data.tidy import tidy_table
from repscope.store.manifest import Manifest, RunName
from repscope.store.outside_results import OutsideRun
from repscope.store.results import ComparisonResult
from repscope.store.status import RunStatus

_CURVE_POINTS, _MANY_TASKS = 150, 10
_RELATIVE = "relative_"
"""Begins the name of a return that is divided by the baseline's mean on its task."""


@dataclass(eq=False)
class Comparison:
    """Methods side by side."""

    home: Path
    manifest: Manifest
    runs: list[RunStatus]
    same_data: dict[tuple[str, int], ComparisonResult]
    """By task and seed, where `repscope compare` has measured the methods on the same rows."""
    outdated: Mapping[RunName, str] = field(default_factory=dict)
    """Why some runs are."""

    def __post_init__(self) -> None:
        self.scored = {run.name: run for run in self.runs if run.has_results}
        self.methods = list(dict.fromkeys(name.method for name in self.scored))
        self.tasks = list(dict.fromkeys(name.task for name in self.scored))
        self.baseline = self.manifest.baseline or self.runs[0].name.method
        last_steps = {
            name: run.evaluation["step"] if run.evaluation else run.step
            for name, run in self.scored.items()
        }
        self.table = tidy_table(self.runs, self.same_data)
        self.samples = Samples(self.table, last_steps)

    def runs_of(self, method: str) -> list[RunStatus]:
        """Those that have results."""
        return [run for name, run in self.scored.items() if name.method == method]

    def tasks_of(self, measure: Measure) -> Sequence[str | None]:
        """Where a measure is compared: over all tasks at once, as None; or else on each."""
        return self.tasks if measure.is_raw_return and len(self.tasks) > 1 else [None]

    def by_seed(self, method: str, measure: Measure, task: str | None = None) -> dict[int, Sample]:
        """Each seed's figure on one task, or on every task. Raw returns are never put together."""
        if task is None and None not in self.tasks_of(measure):
            return {}
        found = self.samples.by_seed(method, _stored(measure), [task] if task else self.tasks)
        return {seed: np.array(row) / self._divisors(measure, task) for seed, row in found.items()}

    def sample(self, method: str, measure: Measure, task: str | None = None) -> Sample | None:
        """The same as [seeds, tasks]. None if no seed has it."""
        rows = list(self.by_seed(method, measure, task).values())
        return np.array(rows) if rows else None

    def curve(
        self, method: str, measure: Measure, task: str | None = None, source: str | None = None
    ) -> Curve | None:
        """A measure over training. By default it is from the log, or else from the snapshots."""
        if task is None and None not in self.tasks_of(measure):
            return None
        tasks = [task] if task else self.tasks
        for each in [source] if source else ("log", "snapshot"):
            curve = self.samples.curve(method, _stored(measure), tasks, each)
            if curve:
                kept = self._drawn(curve.steps, self.correlation_shift(method, tasks[0]))
                return Curve(curve.steps[kept], curve.values[kept] / self._divisors(measure, task))
        return None

    def _drawn(self, steps: NDArray[np.int64], shift: int | None) -> NDArray[np.intp]:
        """Which of a curve's points are drawn."""
        if self.short_task_steps:
            task_numbers = (steps - 1) // self.short_task_steps
            return np.flatnonzero(np.diff(task_numbers, append=-2))
        evenly = np.linspace(0, len(steps) - 1, _CURVE_POINTS).round().astype(np.intp)
        return np.union1d(evenly, np.flatnonzero(steps == shift))

    @cached_property
    def short_task_steps(self) -> int | None:
        """How long each task lasts, if the runs go through a sequence of many.

        A curve then shows where each task ends, as its falls and rises would hide the trend.
        """
        configs = [run.config for run in self.scored.values() if run.config]
        intervals = {each.shift.interval if each.shift.sequence else 0 for each in configs}
        interval = intervals.pop() if len(intervals) == 1 else 0
        return interval if interval and configs[0].steps >= _MANY_TASKS * interval else None

    def flagged(self, method: str, measure: Measure, flag: str) -> bool:
        """Whether an estimate has a flag, such as `saturated`, in most runs."""
        found = (self.sample(method, measure.field(f"{each}/{flag}")) for each in ("", "_probe"))
        return any(flags is not None and mean(flags) > 0.5 for flags in found)

    def score(self, split: str) -> Measure:
        """The return of `train` or `test`, their `gap`, or the `mean` while training.

        It is on the one scale that `normalisation` names.
        """
        if self.normalisation == "range":
            return Measure("score" if split == "mean" else f"{split}_score")
        relative = _RELATIVE if self.normalisation == "baseline" else ""
        return Measure(f"{relative}{split}_return")

    @cached_property
    def normalisation(self) -> str:
        """The one asked for, or else the first, that the runs allow. With none, raw returns."""
        scores = (self.samples.finals(method, Measure("test_score")) for method in self.methods)
        possible = {
            "range": sum(map(len, scores)) == len(self.scored),
            "baseline": all((each > 0).all() for each in self._baseline_means.values()),
        }
        wanted = [self.manifest.normalise, "range", "baseline" if len(self.tasks) > 1 else None]
        return next((each for each in wanted if each and possible[each]), "raw")

    @cached_property
    def _baseline_means(self) -> dict[str, Sample]:
        """By split and task, over the same seeds as the baseline's own score, which is then 1."""
        means = {}
        for split in ("train", "test"):
            found = self.samples.by_seed(self.baseline, Measure(f"{split}_return"), self.tasks)
            means[split] = np.mean([*found.values()] or [[np.nan]], axis=0)
        return means

    def _divisors(self, measure: Measure, task: str | None) -> Sample:
        """A gap is counted in the training split's means, as the splits' own would cancel it."""
        if measure == _stored(measure):
            return np.ones(1)
        means = self._baseline_means["test" if "test" in measure.name else "train"]
        return means[[self.tasks.index(task)]] if task else means

    @cached_property
    def keys(self) -> dict[str, Keys]:
        """Each method's experiment keys."""
        return {method: design.method_keys(self.runs_of(method)) for method in self.methods}

    @cached_property
    def baselines(self) -> dict[str, str]:
        """What each method is tested against."""
        return design.baselines(self.baseline, self.keys, self.manifest.sweeps)

    @property
    def against(self) -> str:
        """The same, in words."""
        several = set(self.baselines.values()) - {self.baseline}
        return "each method's own baseline" if several else self.baseline

    @cached_property
    def encoders(self) -> dict[str, Sequence[str]]:
        """The names of each method's own encoders."""
        found: dict[str, Sequence[str]] = {}
        for method in self.methods:
            config = self.runs_of(method)[0].config
            outside = [name for name in self._networks[method] if name not in ("", *REFERENCES)]
            found[method] = config.agent.encoder_names if config else outside
        return found

    @property
    def decoupled(self) -> list[str]:
        """The methods whose actor and critic have an encoder each."""
        return [method for method in self.methods if len(self.encoders[method]) > 1]

    @cached_property
    def _networks(self) -> dict[str, list[str]]:
        """All that each method has results of."""
        found = {m: self.samples.measures("result", m) for m in self.methods}
        return {m: list(dict.fromkeys(each.network for each in own)) for m, own in found.items()}

    def references(self, names: Sequence[str]) -> list[tuple[str, str]]:
        """These references, each with a method that it was measured for."""
        if "untrained" in names:
            settings = [r.information["settings"] for r in self.scored.values() if r.information]
            pretrained = (name for each in settings for name in listed(each.get("references", "")))
            names = [*names, *dict.fromkeys(map(short_name, pretrained))]
        found = []
        for name in names:
            methods = sorted(self.methods, key=lambda method: method != self.baseline)
            measured = [m for m in methods if name in self._networks[m]]
            chosen = design.one_of_each_kind(name, {m: self.keys[m] for m in measured})
            found += [(method, name) for method in chosen]
        return found

    @cached_property
    def scale(self) -> str:
        """The scale, and the modifications that all methods have. The others define the methods."""
        runs = [run for run in self.scored.values() or self.runs if run.record]
        tabled = [run for run in self.runs if isinstance(run, OutsideRun) and run.is_from_table]
        if runs and tabled:
            methods = ", ".join(dict.fromkeys(run.name.method for run in tabled))
            return f"{self._scale_of(runs)}, but for {methods} from a saved table"
        if runs:
            return self._scale_of(runs)
        if tabled:
            stated = {row.scale for run in tabled for row in run.rows} - {""}
            return "; ".join([*sorted(stated, reverse=True), "from a saved table of results"])
        return "agents trained outside repscope" if self.scored else "no run has started"

    @staticmethod
    def _scale_of(runs: list[RunStatus]) -> str:
        common = [key for key in runs[0].modified if all(key in run.modified for run in runs)]
        scale = " and ".join(sorted({str(run.scale) for run in runs}))
        if not common and any(run.modified for run in runs):
            return f"{scale} scale, modified only by the methods' own settings"
        return describe_scale(scale, common)

    @property
    def test_split(self) -> str:
        """What the test split has that training has not, in the suite's own words."""
        names = {run.config.env.test_split for run in self.scored.values() if run.config}
        return names.pop() if len(names) == 1 else "the test split of each task"

    @cached_property
    def collapses(self) -> dict[tuple[str, str], str]:
        """By method and encoder, in words: in how many runs it has collapsed, if in any."""
        fallen = Counter(
            (name.method, encoder)
            for name, run in self.scored.items()
            for encoder in collapsed_encoders(run)
        )
        return {
            (method, encoder): f"{encoder} encoder has collapsed in {count} of "
            f"{len(self.runs_of(method))} runs"
            for (method, encoder), count in fallen.items()
        }

    def correlation_shift(self, method: str, task: str) -> int | None:
        """The step at which a method's training moved to the test split, if it did."""
        configs = (run.config for run in self.runs_of(method) if run.name.task == task)
        return next((config.correlation_shift_step for config in configs if config), None)

    @cached_property
    def shifted(self) -> bool:
        """Whether any run has a shift, at which its results were then taken."""
        return any(run.evaluation and run.evaluation["shift"] for run in self.scored.values())


def _stored(measure: Measure) -> Measure:
    """The table has the raw return behind a relative one."""
    if measure.name.endswith("_return"):
        return measure._replace(name=measure.name.removeprefix(_RELATIVE))
    return measure
