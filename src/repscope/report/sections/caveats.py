"""What a reader must know before trusting the finding."""

from collections import Counter
from collections.abc import Iterator, Mapping

from repscope.config.code import references
from repscope.report.data.comparison import Comparison
from repscope.report.sections.glossary import describe_collapses, joined
from repscope.store.manifest import RunName
from repscope.store.saved_results import why_outdated


def caveats(comparison: Comparison, stale: Mapping[RunName, str] | None = None) -> list[str]:
    """`stale` has the reason for each outdated run."""
    notes, labels = [], comparison.manifest.labels
    reasons: dict[str, dict[str, None]] = {}
    for name, reason in (stale or {}).items():
        if (method := labels.get(name.method, name.method)) in comparison.methods:
            reasons.setdefault(reason, {})[method] = None
    notes += [f"Runs of {joined(own)} are outdated: {reason}." for reason, own in reasons.items()]
    states = Counter(run.state for run in comparison.runs if run.state != "finished")
    if states:
        listed = joined(f"{number} {state}" for state, number in states.items())
        verb = "is" if states.total() == 1 else "are"
        notes.append(
            f"{states.total()} of {len(comparison.runs)} runs {verb} not finished ({listed}). "
            "Their missing results are left out, not filled in."
        )
    if removed := comparison.manifest.removed:
        notes.append(
            f"Left out, as the study file no longer has them: the runs of {joined(removed)}."
        )
    if hidden := len(labels) - len({run.name.method for run in comparison.runs}):
        notes.append(f"{hidden} of {len(labels)} methods are left out, also of Holm's correction.")
    notes += _edited_code(comparison)
    seeds = {m: len(comparison.seeds(m)) for m in comparison.methods}
    if single := [method for method, number in seeds.items() if number == 1]:
        notes.append(f"One seed gives no interval and no test: {joined(single)}.")
    if comparison.manifest.test == "paired" and any(
        comparison.seeds(method) != comparison.seeds(base)
        for method, base in comparison.baselines.items()
    ):
        notes.append("The paired test takes only the seeds that both of its methods have.")
    if sum(seeds.values()) * len(comparison.tasks) < len(comparison.scored):
        notes.append("Across tasks, only the seeds that have finished on every task are counted.")
    if comparison.methods and comparison.baseline not in comparison.methods:
        notes.append(f"The baseline, {comparison.baseline}, has no result to compare with.")
    if comparison.methods and comparison.manifest.normalise not in (None, comparison.normalisation):
        notes.append(f"These returns cannot be normalised by {comparison.manifest.normalise}.")
    if comparison.collapsed:
        notes.append(describe_collapses(comparison))
    notes += dict.fromkeys(
        f"Some runs trained, at least in part, before this was corrected: {text}"
        for run in comparison.scored.values()
        for text in (run.record.corrections if run.record else ())
    )
    keys = [comparison.keys(method) for method in comparison.methods]
    conditions = (key for own in keys for key in own if key == "steps" or key.startswith("env."))
    if uneven := [
        k for k in dict.fromkeys(conditions) if any(o.get(k) != keys[0].get(k) for o in keys)
    ]:
        notes.append(f"The methods did not train under the same {joined(uneven)}.")
    if len(bases := dict.fromkeys([comparison.baseline, *comparison.baselines.values()])) > 1:
        notes.append(f"Each method is tested against {comparison.against}: {joined(bases)}.")
    runs = comparison.scored.values()
    if short := dict.fromkeys(
        r.name.method for r in runs if r.config and "auxiliary" in r.config.untrained_parts
    ):
        notes.append(f"No auxiliary phase, and so no objective, was reached in {joined(short)}.")
    measured = [run.information for run in comparison.runs if run.information]
    notes += dict.fromkeys(
        f"A measurement is outdated, as {why}. `repscope measure` on this folder renews it."
        for each in measured
        if (why := why_outdated(each, each["step"], each["settings"]))
    )
    notes += dict.fromkeys(n for each in measured for n in each["notes"] if "was not probed" in n)
    if any("probe of level reads low" in note for each in measured for note in each["notes"]):
        notes.append("Some levels have only one episode among the rows, so their probe reads low.")
    if len({(each["rows"], each["settings"]["neighbours"]) for each in measured}) > 1:
        notes.append("Runs were measured with different n or k, so their nats do not compare.")
    if len({(run.name.task, str(run.provenance)) for run in runs}) > len(comparison.tasks):
        notes.append("The runs differ in their renderer, physics engine or videos.")
    if "smoke" in {run.scale for run in comparison.scored.values()}:
        notes.append("Smoke scale only checks that a study runs. These agents are barely trained.")
    return notes


def _edited_code(comparison: Comparison) -> Iterator[str]:
    versions: dict[str, dict[str, dict[str, None]]] = {}
    for name, run in comparison.scored.items():
        for reference in references(run.experiment_keys()).values():
            file, pin = reference.partition(":")[0], reference.rpartition("@")[2]
            versions.setdefault(file, {}).setdefault(pin, {})[name.method] = None
    for file, methods in versions.items():
        if len(methods) > 1:
            listed = "; ".join(f"{joined(each)} with @{pin}" for pin, each in methods.items())
            yield f"These runs were made with different versions of {file}: {listed}."
