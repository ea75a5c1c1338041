"""A study's methods, one for each point of their sweeps, with the keys that apply to each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from repscope.components.dotted import Keys, flatten
from repscope.components.settings import show_value, with_commas
from repscope.config import code
from repscope.config.experiment import layered
from repscope.config.objective_keys import merge, tables
from repscope.config.sources import STUDY, sources
from repscope.errors import UserError, unknown
from repscope.store.manifest import folder_name
from repscope.studies.study import Study, check_distinct

MAX_RUNS = 10_000
_GRID_KEYS = {"seed": "seeds", "env.task": "tasks", "preset": "preset"}
_SWEEP = "sweep."


@dataclass(frozen=True)
class Method:
    """One row of a report."""

    base: str
    """Its name in the study file."""
    values: Keys
    """Of the keys that are swept for it."""
    keys: Keys
    overrides: Keys

    @property
    def name(self) -> str:
        shown = (f"{key}={show_value(with_commas(value))}" for key, value in self.values.items())
        return " ".join([self.base, *shown])


def study_methods(
    study: Study, home: Path, scale: str, overrides: Keys, task: Keys, sweep: Keys
) -> dict[str, Method]:
    """By name. A common key or sweep is left out of the methods to which it does not apply.

    `sweep` is the command's: KEY for every method, or METHOD:KEY for one.
    """
    for owner in {key.rpartition(":")[0] for key in sweep} - {"", *study.methods}:
        raise unknown("method", owner, study.methods)
    common = code.pinned(flatten(study.settings), home)
    for_all, grid = flatten(study.sweep) | _under(sweep, ""), {"preset": study.preset} | task
    methods: dict[str, Method] = {}
    applied, reasons = set[str](), dict[str, str]()
    for base, table in study.methods.items():
        own = flatten(table)
        own_sweep = {k.removeprefix(_SWEEP): own.pop(k) for k in list(own) if k.startswith(_SWEEP)}
        own_sweep |= {k: v for k, v in _under(sweep, "").items() if k in own_sweep}
        own_sweep |= _under(sweep, f"{base}:")
        fixed = own.keys() - _under(sweep, "").keys()
        swept = {k: v for k, v in for_all.items() if k not in fixed} | own_sweep
        reasons |= dict.fromkeys(for_all.keys() & fixed, "each sets it itself")
        _check_keys(common | own | overrides | swept, swept, overrides)
        for values in _points(swept):
            anchor = partial(_with_study_sources, study, Method(base, values, {}, {}), methods)
            point = code.pinned(anchor(values), home)
            shared = common | {k: v for k, v in point.items() if k not in own_sweep}
            mine = code.pinned(anchor({k: v for k, v in own.items() if k not in point}), home)
            mine |= {k: v for k, v in point.items() if k in own_sweep or k in own}
            try:
                unused = layered(merge(grid, shared, mine), scale, overrides).unused_keys()
                unused |= _of_absent_objectives(shared, mine, overrides)
            except UserError as error:
                raise UserError(f"method {Method(base, values, {}, {}).name}: {error}") from None
            used, used_overrides, used_values = (
                {key: value for key, value in keys.items() if not _reason(key, unused)}
                for keys in (shared, overrides, values)
            )
            used_values |= {key: values[key] for key in own_sweep}
            method = Method(base, used_values, merge(grid, used, mine), used_overrides)
            if methods.setdefault(method.name, method).base != base:
                raise UserError(f"two methods are both called {method.name}. Rename one.")
            applied |= {*used, *used_overrides, *own_sweep.keys() & _under(sweep, "").keys()}
            reasons |= {k: _reason(k, unused) for k in shared | overrides if _reason(k, unused)}
    for key in (key for key in reasons if key not in applied):
        raise UserError(f"{key} applies to no method of this study: {reasons[key]}.")
    check_distinct("methods", map(folder_name, methods))
    return methods


def _under(sweep: Keys, owner: str) -> Keys:
    keys = {key: key.rpartition(":") for key in sweep}
    return {name: sweep[key] for key, (who, colon, name) in keys.items() if who + colon == owner}


def _check_keys(keys: Keys, swept: Keys, overrides: Keys) -> None:
    for key in _GRID_KEYS.keys() & keys.keys():
        raise UserError(f"a study sets {key} itself. Use its {_GRID_KEYS[key]} instead.")
    for key, values in swept.items():
        if not isinstance(values, list | tuple) or not values:
            raise UserError(f"the sweep of {key} must be a list of values, not {values}.")
        if key in overrides:
            raise UserError(f"{key} is swept, and also set. For fewer values, use --sweep {key}=…")
        check_distinct(f"values of {key}", values)
    count = math.prod(map(len, swept.values()))
    if count > MAX_RUNS:
        raise UserError(f"a sweep has {count:,} points, and may have at most {MAX_RUNS:,}.")


def _points(swept: Keys) -> Iterator[Keys]:
    return (dict(zip(swept, values, strict=True)) for values in product(*swept.values()))


def _with_study_sources(study: Study, own: Method, earlier: dict[str, Method], keys: Keys) -> Keys:
    """A source that names another method is its run of the same task, seed and swept values."""
    for key, source in sources(keys).items():
        if source.run in study.methods:
            points = [each for each in earlier.values() if each.base == source.run != own.base]
            if not points:
                raise UserError(
                    f"method {own.base} starts from {source.run}, which must come first."
                )
            alike = [e for e in points if e.values.items() <= own.values.items()]
            if len(alike) != 1:
                raise UserError(
                    f"method {own.base} starts from {source.run}, which is swept. "
                    "Sweep both over the same values."
                )
            run = f"{STUDY}/{folder_name(alike[0].name)}/{{task}}/seed-{{seed}}"
            keys = keys | {key: str(source._replace(run=run))}
    return keys


def _reason(key: str, unused: dict[str, str]) -> str:
    """Why a key, or the table that it lies in, does not apply; or nothing."""
    return next((v for k, v in unused.items() if key == k or key.startswith(f"{k}.")), "")


def _of_absent_objectives(common: Keys, own: Keys, overrides: Keys) -> dict[str, str]:
    """The common keys that tune an objective which a method does not have.

    In one run such a key attaches the objective. Here that would attach it to the baseline too.
    """
    tuning = {
        f"{objective}.{name}": objective
        for objective, table in tables(common | overrides).items()
        for name in table
        if name != "class"
    }
    below, above = (
        {k: v for k, v in keys.items() if k not in tuning} for keys in (common, overrides)
    )
    attached = tables(merge(below, own, above))
    return {
        key: "none has that objective. To give it to all, add {}={}".format(*owner.rsplit(".", 1))
        for key, owner in tuning.items()
        if owner not in attached
    }
