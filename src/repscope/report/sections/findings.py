"""The finding, worded from the data. A difference is claimed only where a test supports it."""

from collections.abc import Iterator

from repscope.analysis.measuring.measurer import METRICS
from repscope.analysis.statistics.intervals import mean
from repscope.report.data.comparison import NEIGHBOURS, PROBE, Comparison
from repscope.report.data.contrasts import Contrast
from repscope.report.sections.cells import (
    MISSING,
    difference,
    mean_and_error,
    p_value,
    seeds_needed,
)
from repscope.report.sections.glossary import MEANINGS, SCORE_NAMES, joined
from repscope.report.sections.tables import change_cell, compared_roles

_MOST_SPELT_OUT = 3
_VERDICTS = {1: "more", -1: "less", 0: "no significant difference"}


def findings(comparison: Comparison) -> list[str]:
    """Sentences, with the one to lead with first."""
    if not comparison.scored:
        return ["No run has finished yet, so there is no result."]
    returns, roles = list(_returns(comparison)), list(_roles(comparison))
    roles_differ = any(
        c.significant for m in METRICS for c in comparison.role_contrasts(m + PROBE).values()
    )
    asked = comparison.manifest.headline == "encoders" or (
        roles_differ and not comparison.baselines
    )
    ordered = [*roles, *returns] if asked else [*returns, *roles]
    return [*ordered, *_changes(comparison), *_disagreements(comparison)]


def _returns(comparison: Comparison) -> Iterator[str]:
    where = "Zero-shot on the test split" if comparison.shifted else f"On {comparison.test_split}"
    if not comparison.pools_tasks:
        yield "The tasks' returns have no common scale, so each task is compared by itself."
        for task in comparison.tasks:
            if verdict := _verdict(comparison, comparison.score_contrasts("test", task)):
                yield f"{task}: {where}, {verdict}."
        return
    scores = {m: s for m in comparison.methods if (s := comparison.scores(m, "test")) is not None}
    name, baseline = SCORE_NAMES[comparison.normalisation], comparison.baseline
    if not scores:
        yield "No seed has finished on every task, so there are only results by task."
        return
    contrasts = comparison.score_contrasts("test")
    gaps = comparison.score_contrasts("gap")
    if verdict := _verdict(comparison, contrasts):
        yield f"{where}, {verdict}. {_gap_verdict(gaps)}".strip()
    for method, contrast in contrasts.items() if len(contrasts) <= _MOST_SPELT_OUT else ():
        if contrast.difference:
            yield (
                f"Against {comparison.baselines[method]}, {method} changes the test {name} by "
                f"{_sized(contrast, len(contrasts))}, and the generalisation gap by "
                f"{_sized(gaps[method], len(gaps))}."
            )

    ranked = sorted(scores, key=lambda method: -mean(scores[method]))
    shown = [m for i, m in enumerate(ranked) if i < _MOST_SPELT_OUT or m == baseline]
    numbers = joined(f"{mean_and_error(scores[method], 3).text} for {method}" for method in shown)
    rest = f", with {len(ranked) - len(shown)} more in the table" if shown != ranked else ""
    yield f"The mean test {name} is {numbers}{rest}."


def _verdict(comparison: Comparison, contrasts: dict[str, Contrast]) -> str:
    """Nothing, if no test could be made."""
    verdicts = [
        f"{joined(methods)} {'is' if len(methods) == 1 else 'are'} {word} than {comparison.against}"
        for word, verdict in (("better", 1), ("worse", -1))
        if (methods := [m for m, c in contrasts.items() if c.verdict == verdict])
    ]
    if verdicts or all(contrast.p is None for contrast in contrasts.values()):
        return "; ".join(verdicts)
    subject = "no method differs" if len(contrasts) > 1 else f"{joined(contrasts)} does not differ"
    return f"{subject} significantly from {comparison.against}"


def _gap_verdict(gaps: dict[str, Contrast]) -> str:
    verdicts = [
        f"{word} for {joined(methods)}"
        for word, verdict in (("wider", 1), ("narrower", -1))
        if (methods := [m for m, c in gaps.items() if c.verdict == verdict])
    ]
    if all(contrast.p is None for contrast in gaps.values()):
        return ""
    return f"The generalisation gap is {', and '.join(verdicts) or 'not significantly different'}."


def _sized(contrast: Contrast, tests: int) -> str:
    """A difference with its interval and p; and if it is in doubt, what would settle it."""
    text, p = difference(contrast).typeset, p_value(contrast).text
    if p == MISSING:
        return text
    needed = seeds_needed(contrast, tests).text.replace(">", "over")
    more = f"; to show that much would take {needed} seeds" * (not contrast.significant)
    return f"{text} (p {p if p.startswith('<') else f'= {p}'}{more})"


def _roles(comparison: Comparison) -> Iterator[str]:
    """How actor and critic differ, with the methods that differ alike in one sentence."""
    contrasts = {metric: comparison.role_contrasts(metric + PROBE) for metric in METRICS}
    alike: dict[str, list[str]] = {}
    for method in comparison.methods:
        own = {metric: each[method] for metric, each in contrasts.items() if method in each}
        if not any(contrast.p is not None for contrast in own.values()):
            continue
        actor, critic = (
            joined(
                MEANINGS[m].subject for m, c in own.items() if c.significant and c.higher == side
            )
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
        yield f"In {joined(methods)}, {claim}."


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
            yield f"In {joined(methods)}, {claim}."
        elif place:
            yield f"{count}: {joined(methods)}."
        else:  # this may be the heading, which has no room for the names
            yield from (f"{count}.", f"These are {joined(methods)}.")


def _changes(comparison: Comparison) -> Iterator[str]:
    sentences, tested = [], False
    for method, role, label in compared_roles(comparison):
        parts = []
        for metric in METRICS:
            contrast = comparison.metric_contrasts(role, quantity := metric + PROBE).get(method)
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
                f"Against {against}, the {encoder} encoder of {method} holds {joined(parts)}."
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
    for metric in METRICS:
        pairs: dict[str, list[Contrast | None]] = {}
        for quantity in (metric + PROBE, metric + NEIGHBOURS):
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
            f"about {joined(subjects)}, probes find {_VERDICTS[probe]} "
            f"and neighbours {_VERDICTS[paper]}"
            for (probe, paper), subjects in found[what].items()
        )
        yield f"The paper's estimate disagrees on {what}: {'; '.join(parts)}."
    if rest := ordered[_MOST_SPELT_OUT:]:
        yield f"It disagrees on {len(rest)} more: compare the tables."
