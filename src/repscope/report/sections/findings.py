"""The finding, worded from the data. A difference is claimed only where a test supports it."""

from collections import Counter
from collections.abc import Iterable, Iterator

from repscope.analysis.metrics import METRICS
from repscope.analysis.statistics import Sample, mean
from repscope.config.code import references
from repscope.report.data.comparison import PROBE, Comparison, Contrast
from repscope.report.sections.cells import MISSING, mean_and_error, p_value
from repscope.report.sections.glossary import MEANINGS, SCORE_NAMES
from repscope.report.sections.tables import change_cell, compared_roles

_MOST_SPELT_OUT = 3
_VERDICTS = {1: "more", -1: "less", 0: "no significant difference"}


def findings(comparison: Comparison) -> list[str]:
    """Sentences, with the one to lead with first."""
    if not comparison.scored:
        return ["No run has finished yet, so there is no result."]
    returns, roles = list(_returns(comparison)), list(_roles(comparison))
    returns_differ = any(c.significant for c in comparison.score_contrasts("test").values())
    roles_differ = any(
        c.significant
        for m in METRICS
        for c in comparison.role_contrasts(m + comparison.lead).values()
    )
    ordered = [*roles, *returns] if roles_differ and not returns_differ else [*returns, *roles]
    return [*ordered, *_changes(comparison), *_disagreements(comparison)]


def caveats(comparison: Comparison) -> list[str]:
    """What a reader must know before trusting the finding."""
    notes = []
    states = Counter(run.state for run in comparison.runs if run.state != "finished")
    if states:
        listed = _join(f"{number} {state}" for state, number in states.items())
        verb = "is" if states.total() == 1 else "are"
        notes.append(
            f"{states.total()} of {len(comparison.runs)} runs {verb} not finished ({listed}). "
            "Their missing results are left out, not filled in."
        )
    if removed := comparison.manifest.removed:
        notes.append(
            f"Left out, as the study file no longer has them: the runs of {_join(removed)}."
        )
    notes += _edited_code(comparison)
    seeds = {m: _seed_count(comparison.scores(m, "test")) for m in comparison.methods}
    if single := [method for method, number in seeds.items() if number == 1]:
        notes.append(f"One seed gives no interval and no test: {_join(single)}.")
    if sum(seeds.values()) * len(comparison.tasks) < len(comparison.scored):
        notes.append("Across tasks, only the seeds that have finished on every task are counted.")
    if comparison.methods and comparison.baseline not in comparison.methods:
        notes.append(f"The baseline, {comparison.baseline}, has no result to compare with.")
    if comparison.methods and comparison.manifest.normalise not in (None, comparison.normalisation):
        notes.append(f"These returns cannot be normalised by {comparison.manifest.normalise}.")
    if comparison.normalisation == "raw" and len(comparison.tasks) > 1:
        notes.append("Raw returns are averaged across tasks, so large-reward tasks weigh the most.")
    keys = [comparison.keys(method) for method in comparison.methods]
    conditions = (key for own in keys for key in own if key == "steps" or key.startswith("env."))
    if uneven := [
        k for k in dict.fromkeys(conditions) if any(o.get(k) != keys[0].get(k) for o in keys)
    ]:
        notes.append(f"The methods did not train under the same {_join(uneven)}.")
    if others := dict.fromkeys(
        b for b in comparison.baselines.values() if b != comparison.baseline
    ):
        notes.append(
            f"Each method is tested against the baseline's agent at its own correlations: "
            f"{_join([comparison.baseline, *others])}."
        )
    runs = comparison.scored.values()
    if short := dict.fromkeys(
        r.name.method for r in runs if r.config and "auxiliary" in r.config.untrained_parts
    ):
        notes.append(f"No auxiliary phase, and so no objective, was reached in {_join(short)}.")
    measured = [run.information for run in comparison.runs if run.information]
    if measured and not comparison.lead:
        notes.append(
            "Some runs were measured without probes, so these findings rest on neighbours alone. "
            "Run the study again, or `repscope measure` on each, to add them."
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
            listed = "; ".join(f"{_join(each)} with @{pin}" for pin, each in methods.items())
            yield f"These runs were made with different versions of {file}: {listed}."


def _returns(comparison: Comparison) -> Iterator[str]:
    scores = {m: s for m in comparison.methods if (s := comparison.scores(m, "test")) is not None}
    name, baseline = SCORE_NAMES[comparison.normalisation], comparison.baseline
    if not scores:
        yield "No seed has finished on every task, so there are only results by task."
        return
    contrasts = comparison.score_contrasts("test")
    where = "Zero-shot on the test split" if comparison.shifted else "On unseen levels"
    verdicts = [
        f"{_join(methods)} {'is' if len(methods) == 1 else 'are'} {word} than {comparison.against}"
        for word, higher in (("better", True), ("worse", False))
        if (methods := [m for m, c in contrasts.items() if c.significant and c.higher == higher])
    ]
    if verdicts:
        yield f"{where}, {'; '.join(verdicts)}."
    elif any(contrast.p is not None for contrast in contrasts.values()):
        subject = (
            f"{next(iter(contrasts))} does not differ"
            if len(contrasts) == 1
            else "no method differs"
        )
        yield f"{where}, {subject} significantly from {comparison.against}."

    ranked = sorted(scores, key=lambda method: -mean(scores[method]))
    shown = [m for i, m in enumerate(ranked) if i < _MOST_SPELT_OUT or m == baseline]
    numbers = _join(
        f"{mean_and_error(scores[method], 3).text} for {method}{_p(contrasts.get(method))}"
        for method in shown
    )
    rest = f", with {len(ranked) - len(shown)} more in the table" if shown != ranked else ""
    yield f"The mean test {name} is {numbers}{rest}."


def _roles(comparison: Comparison) -> Iterator[str]:
    """How actor and critic differ, with the methods that differ alike in one sentence."""
    contrasts = {metric: comparison.role_contrasts(metric + comparison.lead) for metric in METRICS}
    alike: dict[str, list[str]] = {}
    for method in comparison.methods:
        own = {metric: each[method] for metric, each in contrasts.items() if method in each}
        if not any(contrast.p is not None for contrast in own.values()):
            continue
        actor, critic = (
            _join(MEANINGS[m].subject for m, c in own.items() if c.significant and c.higher == side)
            for side in (True, False)
        )
        if actor and critic:
            claim = f"the actor holds more about {actor}, and the critic more about {critic}"
        elif actor or critic:
            more, less = ("actor", "critic") if actor else ("critic", "actor")
            claim = f"the {more} holds more than the {less} about {actor or critic}"
        else:
            claim = "actor and critic do not differ significantly in what they hold"
        alike.setdefault(claim, []).append(method)
    if (tested := sum(map(len, alike.values()))) > _MOST_SPELT_OUT:
        yield from _roles_counted(contrasts, tested)
        return
    for claim, methods in sorted(alike.items(), key=lambda item: "not differ" in item[0]):
        yield f"In {_join(methods)}, {claim}."


def _roles_counted(contrasts: dict[str, dict[str, Contrast]], tested: int) -> Iterator[str]:
    """For many methods: each way in which actor and critic differ, the commonest first."""
    claims = {
        f"the {more} holds more than the {less} about {MEANINGS[metric].subject}": methods
        for metric, each in contrasts.items()
        for more, less, side in (("actor", "critic", True), ("critic", "actor", False))
        if (methods := [m for m, c in each.items() if c.significant and c.higher == side])
    }
    if not claims:
        yield f"Actor and critic differ significantly in none of the {tested} methods tested."
    for place, (claim, methods) in enumerate(sorted(claims.items(), key=lambda c: -len(c[1]))):
        count = f"In {len(methods)} of the {tested} decoupled methods tested, {claim}"
        if len(methods) == tested:
            yield f"In all {tested} decoupled methods tested, {claim}."
        elif len(methods) <= _MOST_SPELT_OUT:
            yield f"In {_join(methods)}, {claim}."
        elif place:
            yield f"{count}: {_join(methods)}."
        else:  # this may be the heading, which has no room for the names
            yield from (f"{count}.", f"These are {_join(methods)}.")


def _changes(comparison: Comparison) -> Iterator[str]:
    sentences, tested = [], False
    for method, role, label in compared_roles(comparison):
        parts = []
        for metric in METRICS:
            contrast = comparison.metric_contrasts(role, quantity := metric + comparison.lead).get(
                method
            )
            tested |= contrast is not None and contrast.p is not None
            if contrast and contrast.significant:
                change = change_cell(comparison, contrast, method, role, quantity).text.split()[0]
                size = "" if change == MISSING else f" ({change})"
                word = "more" if contrast.higher else "less"
                parts.append(f"{word} about {MEANINGS[metric].subject}{size}")
        if parts:
            encoder, against = comparison.encoder(method, role), comparison.baselines[method]
            if encoder != label:  # a shared encoder, set against each of the baseline's two
                against = f"the {role} of {against}"
            sentences.append(
                f"Against {against}, the {encoder} encoder of {method} holds {_join(parts)}."
            )
    if len(sentences) > 2 * _MOST_SPELT_OUT:
        yield f"{len(sentences)} encoders differ significantly from the baseline's: see below."
    elif sentences:
        yield from sentences
    elif tested:
        yield f"No encoder differs significantly from that of {comparison.against} in any metric."


def _disagreements(comparison: Comparison) -> Iterator[str]:
    """The contrasts on which the probes and the paper's estimate give different verdicts."""
    found: dict[str, dict[tuple[int, int], list[str]]] = {}
    for metric in METRICS if comparison.lead else ():
        pairs: dict[str, list[Contrast | None]] = {}
        for quantity in (metric + PROBE, metric):
            for method in comparison.methods:
                own = comparison.role_contrasts(quantity).get(method)
                pairs.setdefault(f"the actor of {method} against its critic", []).append(own)
            for method, role, label in compared_roles(comparison):
                own = comparison.metric_contrasts(role, quantity).get(method)
                what = f"the {label} encoder of {method} against {comparison.baselines[method]}"
                pairs.setdefault(what, []).append(own)
        for what, (probe, paper) in pairs.items():
            if probe and paper and (verdicts := (probe.verdict, paper.verdict))[0] != verdicts[1]:
                found.setdefault(what, {}).setdefault(verdicts, []).append(MEANINGS[metric].subject)
    ordered = sorted(found, key=lambda each: "its critic" not in each)
    for what in ordered[:_MOST_SPELT_OUT]:
        parts = (
            f"about {_join(subjects)}, probes find {_VERDICTS[probe]} "
            f"and neighbours {_VERDICTS[paper]}"
            for (probe, paper), subjects in found[what].items()
        )
        yield f"The paper's estimate disagrees on {what}: {'; '.join(parts)}."
    if rest := ordered[_MOST_SPELT_OUT:]:
        yield f"It disagrees on {len(rest)} more: compare the tables."


def _p(contrast: Contrast | None) -> str:
    if (text := p_value(contrast).text) == MISSING:
        return ""
    return f" (p {text})" if text.startswith("<") else f" (p = {text})"


def _seed_count(sample: Sample | None) -> int:
    return 0 if sample is None else len(sample)


def _join(items: Iterable[str]) -> str:
    *rest, last = list(items) or [""]
    return f"{', '.join(rest)} and {last}" if rest else last
