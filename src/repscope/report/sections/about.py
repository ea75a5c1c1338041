"""Where a report's numbers come from: its runs, their environments and their software."""

import io
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from repscope.config.presets import find_preset
from repscope.envs.contact_sheet import contact_sheet
from repscope.errors import UserError
from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import Measure
from repscope.report.sections.cells import joined

_MOST_NAMED = 4


def provenance(comparison: Comparison) -> str:
    """One line: how many runs, of how many seeds and steps, on what, and at which scale."""
    scored = comparison.scored
    if not scored:
        return f"None of the {len(comparison.runs)} runs has a result."
    steps = [run.step for run in scored.values() if run.step]
    trained = f" of {_span(steps, 'step')}" if steps else ""
    shifts = [run.evaluation["shift"] for run in scored.values() if run.evaluation]
    if all(shifts) and shifts:
        trained = f" of {_span([step or 0 for step in shifts], 'step')} up to the shift"
    seeds, where = _seeds(comparison), _tasks(comparison)
    each = " for each method" if len(comparison.methods) > 1 else ""
    line = f"{seeds}{trained}{each}, on {where}; {comparison.scale}."
    if any(run.scale == "smoke" for run in scored.values()):
        line += " Smoke scale only checks that a study runs: its agents are barely trained."
    return line


def setting(comparison: Comparison) -> str:
    """The tasks and the number of seeds, which a caption in a paper needs."""
    return f"on {_tasks(comparison)}, with {_seeds(comparison)}"


def _tasks(comparison: Comparison) -> str:
    tasks = comparison.tasks
    return joined(tasks) if len(tasks) <= _MOST_NAMED else f"{len(tasks)} tasks"


def _seeds(comparison: Comparison) -> str:
    """How many each method has on each task."""
    return _span(Counter(name[:2] for name in comparison.scored).values() or [0], "seed")


def _span(numbers: Collection[int], unit: str) -> str:
    low, high = min(numbers), max(numbers)
    amount = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    return f"{amount} {unit}" if high == 1 else f"{amount} {unit}s"


def notes(comparison: Comparison) -> Iterator[str]:
    """What concerns no one number."""
    manifest, runs = comparison.manifest, comparison.runs
    for preset in dict.fromkeys(run.config.preset for run in runs if run.config):
        yield find_preset(preset).description
    if manifest.removed:
        yield f"The study file no longer has {joined(manifest.removed)}, whose runs are left out."
    hidden = len(manifest.labels) - len({run.name.method for run in runs})
    if hidden:
        yield (
            f"{hidden} of {len(manifest.labels)} methods are left out. The correction for multiple "
            "tests counts only those shown."
        )
    if comparison.methods and manifest.normalise not in (None, comparison.normalisation):
        yield f"These returns cannot be normalised by {manifest.normalise}."
    finals = (comparison.samples.finals(m, Measure("rows/drawn")) for m in comparison.methods)
    rows = [int(number) for each in finals for number in each.values()]
    if rows:
        yield f"Information is measured on {_span(rows, 'step')} of each agent's own play."
    measured = (run.information for run in runs if run.information)
    yield from dict.fromkeys(n for each in measured for n in each["notes"] if "was not probed" in n)
    software = set()
    for run in comparison.scored.values():
        if run.record:
            parts = (run.record.versions | run.provenance).items()
            listed = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in parts)
            software.add(f"Runs were trained with {listed}, on {run.record.device}.")
    yield from sorted(software)


def sheets(comparison: Comparison) -> dict[str, list[bytes]]:
    """A PNG of each task's observations, where its simulator is at hand."""
    configs = {name.task: run.config for name, run in reversed(comparison.scored.items())}
    found = {}
    for task in comparison.tasks:
        config, stream = configs[task], io.BytesIO()
        with suppress(UserError):
            if config:
                contact_sheet(config.env, seed=0, rows=1).save(stream, "PNG")
                found[f"What the agent sees in {task}"] = [stream.getvalue()]
    return found


def saliency_images(comparison: Comparison) -> dict[str, list[bytes]]:
    """For each method's first run that has them, PNGs of its critic's encoder's saliency."""
    images: dict[str, tuple[str, list[bytes]]] = {}
    for name, run in comparison.scored.items():
        if run.saliency and name.method not in images and run.saliency_is_latest:
            own = run.saliency["encoders"][comparison.encoders[name.method][-1]]
            folder = run.folder.path / "saliency" / f"step-{run.saliency['step']}"
            files = [folder / Path(own["picture"]).name]
            files += [folder / "moves.png"] if "moves" in own else []
            pictures = [each.read_bytes() for each in files if each.is_file()]
            images[name.method] = f"The saliency of each feature in {name}", pictures
    return dict(images.values())
