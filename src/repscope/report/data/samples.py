"""Looking a measure up in the tidy table, as an array of seeds × tasks."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from repscope.analysis.statistics.intervals import Sample
from repscope.report.data.measures import ROLES, Measure
from repscope.store.manifest import RunName

_LAST_SHARE = 0.1
"""Of training, over which a logged value is averaged to give a run's figure."""


class Curve(NamedTuple):
    """A measure over training."""

    steps: NDArray[np.int64]
    values: Sample
    """[points, seeds, tasks]"""


class Samples:
    """The numbers of the runs that have results. `last_steps` says at which step those are.

    Over several tasks, a seed counts only if it has the measure on every one.
    """

    def __init__(self, table: pd.DataFrame, last_steps: dict[RunName, int]) -> None:
        self._last_steps = last_steps
        self._seeds = sorted({name.seed for name in last_steps})
        self._steps, self._values = table["step"].to_numpy(), table["value"].to_numpy()
        columns = ["source", "measure", "network", "layer", *RunName._fields]
        groups: Any = table.groupby(columns, observed=True, sort=False).indices
        self._rows: dict[tuple[str, Measure, str], dict[RunName, NDArray[np.int64]]] = {}
        for key, rows in sorted(groups.items(), key=lambda group: group[1][0]):
            found = self._rows.setdefault((key[0], Measure(*key[1:4]), key[4]), {})
            found[RunName(*key[4:])] = rows

    def measures(self, source: str | None = None, method: str | None = None) -> list[Measure]:
        """Those that the table has, in its order."""
        found = (m for s, m, owner in self._rows if source in (None, s) and method in (None, owner))
        return list(dict.fromkeys(found))

    def has(self, method: str, measure: Measure) -> bool:
        measure = measure._replace(from_log=False)
        return any((source, measure, method) in self._rows for source in ("result", "log"))

    def by_run(self, method: str, measure: Measure, source: str) -> dict[RunName, Curve]:
        """Each run's own values. A shared encoder stands for the actor's and the critic's."""
        if measure.network in ROLES and not self.has(method, measure):
            measure = measure.of("shared")
        found = self._rows.get((source, measure._replace(from_log=False), method), {})
        return {name: Curve(self._steps[rows], self._values[rows]) for name, rows in found.items()}

    def finals(self, method: str, measure: Measure) -> dict[RunName, float]:
        """Each run's result; or, for what is only logged, its mean at the end of training."""
        if not measure.from_log:
            results = self.by_run(method, measure, "result")
            return {name: float(curve.values[0]) for name, curve in results.items()}
        found = {}
        for name, (steps, values) in self.by_run(method, measure, "log").items():
            in_time = steps <= self._last_steps.get(name, -1)
            if in_time.any():
                start = min((1 - _LAST_SHARE) * self._last_steps[name], steps[in_time][-1] - 1)
                found[name] = float(values[in_time & (steps > start)].mean())
        return found

    def by_seed(self, method: str, measure: Measure, tasks: list[str]) -> dict[int, list[float]]:
        """For each seed, its figure on each of these tasks."""
        finals = self.finals(method, measure)
        return {row[0].seed: [finals[n] for n in row] for row in self._grid(method, tasks, finals)}

    def curve(self, method: str, measure: Measure, tasks: list[str], source: str) -> Curve | None:
        """At the steps at which every run has the measure."""
        curves = self.by_run(method, measure, source)
        grid = [[curves[name] for name in row] for row in self._grid(method, tasks, curves)]
        logged = [curve.steps for row in grid for curve in row]
        steps = reduce(np.intersect1d, logged) if logged else np.empty(0, np.int64)
        if not len(steps):
            return None
        values = [[own.values[own.steps.searchsorted(steps)] for own in row] for row in grid]
        return Curve(steps, np.moveaxis(np.array(values), -1, 0))

    def _grid(self, method: str, tasks: list[str], found: Any) -> list[list[RunName]]:
        rows = ([RunName(method, task, seed) for task in tasks] for seed in self._seeds)
        return [row for row in rows if all(n in found and n in self._last_steps for n in row)]
