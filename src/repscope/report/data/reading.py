"""From folders to a comparison: which runs, in what order, and under what names."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from repscope.analysis.statistics.intervals import BANDS
from repscope.components.settings import listed
from repscope.errors import UserError, unknown
from repscope.report.data.comparison import Comparison
from repscope.report.data.labels import as_text, check_labels, marked
from repscope.report.data.pooling import pool
from repscope.report.data.question import measures_called
from repscope.store.comparisons import read_comparison
from repscope.store.manifest import Manifest, readable_manifest
from repscope.store.outside_results import OutsideRun, own_and_outside_runs
from repscope.store.results import ComparisonResult
from repscope.store.status import RunStatus
from repscope.system.machine import without_garbage_collection

_NORMALISATIONS = ("range", "baseline")
_TESTS = ("welch", "paired")


@without_garbage_collection()
def compare(
    folders: Sequence[str | Path],
    *,
    baseline: str | None = None,
    normalise: str | None = None,
    methods: Sequence[str] | None = None,
    labels: Mapping[str, str] | Sequence[str] | None = None,
    math: bool = False,
    test: str | None = None,
    headline: str | Sequence[str] | None = None,
    band: str | None = None,
) -> Comparison:
    """Read the runs under some folders. The first study among them gives the title and defaults.

    `labels`, which may be a list of METHOD=TEXT, go on top of the study's. With None, all the
    methods keep their own names.
    """
    if not folders:
        raise UserError("name at least one folder of runs.")
    paths = [Path(folder) for folder in folders]
    study, every = _read(paths)
    home = next(filter(Path.is_dir, paths), Path())
    known = list(dict.fromkeys(run.name.method for run in every))
    shown = known if methods is None else _select(methods, known, study)
    every = [run for run in every if run.name.method not in shown] + pool(
        [run for method in shown for run in every if run.name.method == method]
    )
    if baseline is not None:
        baseline = _points("baseline method", baseline, known, study)[0]
        if baseline not in shown:
            raise UserError(f"the baseline, {baseline}, is not among --methods.")
    elif methods is None or study.baseline in shown:
        baseline = study.baseline
    normalise, test = normalise or study.normalise, test or study.test
    if normalise not in (None, *_NORMALISATIONS):
        raise unknown("normalisation", str(normalise), _NORMALISATIONS)
    if test not in _TESTS:
        raise unknown("test", test, _TESTS)
    if band not in (None, *BANDS):
        raise unknown("band", str(band), BANDS)

    given = {} if labels is None else _names(labels, known, study, math)
    names = {method: given.get(method, method) for method in known}
    for label, count in Counter(as_text(names[method]) for method in shown).items():
        if count > 1:
            raise UserError(f"{count} methods would be called {label}. Give each its own label.")
    own = [run for run in every if not isinstance(run, OutsideRun)]
    scored = [run for run in own if run.evaluation]
    same_data = {
        group: _renamed(found, {method: names[method] for method in shown})
        for group in dict.fromkeys(run.name[1:] for run in scored)
        if (found := read_comparison(home, [r for r in own if r.name[1:] == group]))
    }
    asked = headline if isinstance(headline, str) else ",".join(headline or ())
    manifest = replace(
        study,
        headline=asked or study.headline,
        band=band or study.band,
        baseline=baseline and names.get(baseline, baseline),
        normalise=normalise,
        test=test,
        labels=names,
        sweeps={
            names[m]: {**point, "method": names[m].removesuffix(m.removeprefix(point["method"]))}
            for m, point in study.sweeps.items()
            if m in names
        },
    )
    runs = [
        replace(run, name=run.name._replace(method=names[run.name.method]))
        for run in every
        if run.name.method in shown
    ]
    comparison = Comparison(home, manifest, runs, same_data)
    for name in listed(asked) if comparison.scored else ():
        measures_called(comparison, name)
    return comparison


def _read(paths: list[Path]) -> tuple[Manifest, list[RunStatus]]:
    runs, removed = [], []
    for path in paths:
        found, gone = own_and_outside_runs(path), (readable_manifest(path) or Manifest("")).removed
        runs += [run for run in found if run.name.method not in gone]
        removed += [run.name.method for run in found if run.name.method in gone]
    study = next(filter(None, map(readable_manifest, paths)), Manifest(paths[0].resolve().name))
    return replace(study, removed=list(dict.fromkeys(removed))), runs


def _select(methods: Iterable[str], known: list[str], study: Manifest) -> list[str]:
    points = [point for name in methods for point in _points("method", name, known, study)]
    if not points:
        raise UserError("no methods are named.")
    return list(dict.fromkeys(points))


def _points(kind: str, name: str, known: list[str], study: Manifest) -> list[str]:
    """A swept or a tuned method's name stands for its points."""
    bases = study.labels | {point: each["method"] for point, each in study.sweeps.items()}
    found = [name] if name in known else [each for each in known if bases.get(each) == name]
    if not found:
        raise unknown(kind, name, known)
    return found


def _names(
    labels: Mapping[str, str] | Sequence[str], known: list[str], study: Manifest, math: bool
) -> dict[str, str]:
    if not isinstance(labels, Mapping):
        labels = dict(_split(each, known) for each in labels)
    math = math or study.math
    check_labels(study.labels | dict(labels), math=math)
    names = {method: marked(label, math=math) for method, label in study.labels.items()}
    for name, label in labels.items():
        for point in _points("labelled method", name, known, study):
            values = point.removeprefix(name) if point in study.sweeps else ""
            names[point] = marked(label, math=math) + values
    return names


def _split(given: str, known: list[str]) -> tuple[str, str]:
    """Either side of METHOD=TEXT may have an = of its own."""
    whole = (method for method in known if given.startswith(f"{method}="))
    name = max(whole, key=len, default=given.partition("=")[0])
    if name == given:
        raise UserError(f"--label takes METHOD=TEXT, not {given}.")
    return name, given[len(name) + 1 :]


def _renamed(found: ComparisonResult, names: dict[str, str]) -> ComparisonResult:
    """With only these methods' encoders, which are called METHOD/ENCODER."""
    parts = {key: key.rpartition("/") for key in found["encoders"]}
    kept = {key: f"{names[m]}/{encoder}" for key, (m, _, encoder) in parts.items() if m in names}
    kept |= {key: key for key, (method, *_) in parts.items() if not method}
    similar = {key: name for key, name in kept.items() if key in found["cka"]}
    return {
        **found,
        "encoders": {name: found["encoders"][key] for key, name in kept.items()},
        "cka": {
            row: {column: found["cka"][a][b] for b, column in similar.items()}
            for a, row in similar.items()
        },
    }
