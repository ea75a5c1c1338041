"""The answer in at most three sentences. A difference is claimed only where a test supports it."""

import re
from collections.abc import Iterator
from itertools import product

from repscope.analysis.statistics.intervals import mean
from repscope.report.data.comparison import Comparison
from repscope.report.data.contrasts import Case, actor_against_critic, against_baseline
from repscope.report.data.measures import EACH, Measure
from repscope.report.data.question import by_role, networks_with
from repscope.report.sections.cells import difference, digits_for, joined, mean_and_error

_MOST_SENTENCES = _MOST_NAMED = 3


def sentences(comparison: Comparison, measures: list[Measure]) -> list[str]:
    """One for each measure, in the order in which they were asked for."""
    if not comparison.scored:
        return ["No run has finished yet, so there is no result."]
    found = list(_actor_and_critic(comparison, [m for m in measures if m.network == EACH]))
    rest = [measure for measure in measures if not (found and measure.network == EACH)]
    for measure in rest:
        tests = [
            line for m in by_role(comparison, measure) for line in _against_baseline(comparison, m)
        ]
        found += tests or _values(comparison, measure)
    return found[:_MOST_SENTENCES] or ["No seed has finished on every task yet."]


def _asks_about_decoupling(comparison: Comparison) -> bool:
    """Whether actor against critic is the question, as when the baseline shares its encoder."""
    return not comparison.baselines or comparison.baseline not in comparison.decoupled


def _actor_and_critic(comparison: Comparison, measures: list[Measure]) -> Iterator[str]:
    """What holds in the one decoupled method, or in most of them."""
    contrasts = {measure: actor_against_critic(comparison, measure) for measure in measures}
    tested = {case for each in contrasts.values() for case, own in each.items() if own.test}
    if not (tested and _asks_about_decoupling(comparison)):
        return
    claims = []
    for role, verdict in (("actor", 1), ("critic", -1)):
        won = [
            measure
            for measure, each in contrasts.items()
            if sum(own.verdict == verdict for own in each.values()) > len(tested) / 2
        ]
        subjects = joined(each.subject for each in won if each.subject)
        more = [f"more information about {subjects}"] if subjects else []
        more += [f"the higher {each.title}" for each in won if not each.subject]
        if more:
            claims.append(f"the {role} has {joined(more)}")
    where = f"most of the {len(tested)} decoupled methods" if len(tested) > 1 else joined(tested)
    if len(claims) == 1:
        claims[0] += f" than the {'critic' if claims[0].startswith('the actor') else 'actor'}"
    if claims:
        yield f"In {where}, {', and '.join(claims)}."
        return
    differing = {case for each in contrasts.values() for case, own in each.items() if own.verdict}
    if differing:
        yield (
            f"Actor and critic differ significantly in {len(differing)} of the {len(tested)} "
            "decoupled methods, but no one difference holds in most of them."
        )
    else:
        yield "No difference between actor and critic is significant."


def _against_baseline(comparison: Comparison, measure: Measure) -> list[str]:
    """Nothing, if no test could be made."""
    contrasts = against_baseline(comparison, measure)
    tested = {case: contrast for case, contrast in contrasts.items() if contrast.test}
    if not tested:
        return []
    start = f"Compared with {comparison.against}, the {measure.title}"
    if len(contrasts) == 1:
        ((case, contrast),) = tested.items()
        verdict = ("does not differ significantly", "is higher", "is lower")[contrast.verdict]
        change, low, high = re.findall(r"[^][, ]+", difference(contrast).typeset)
        size = f"{change}{measure.unit}, with a 95% interval from {low} to {high}"
        return [f"{start} {verdict} for {case}. The difference is {size}."]
    parts, untested = [], [case for case in contrasts if case not in tested]
    for word, sign in (("higher", 1), ("lower", -1)):
        cases = [case for case, contrast in tested.items() if contrast.verdict == sign]
        if cases:
            parts.append(f"{word} for {_named(cases, [] if untested else list(tested))}")
    rest = f"; no test is possible for {_named(untested, [])}" if untested else ""
    if not parts:
        subject = "any tested method" if untested else "any method"
        return [f"{start} does not differ significantly for {subject}{rest}."]
    return [f"{start} is {', and '.join(parts)}{rest}."]


def _named(cases: list[Case], every: list[Case]) -> str:
    """By their names, as `every` case but some, or else by their number."""
    others = [case for case in every if case not in cases]
    kind = "pairs of method and task" if cases[0].task else "methods"
    if len(cases) <= _MOST_NAMED:
        return joined(cases)
    if not every or len(others) > _MOST_NAMED:
        return f"{len(cases)} {kind}"
    return f"all {kind} but {joined(others)}" if others else f"all {len(every)} {kind}"


def _values(comparison: Comparison, measure: Measure) -> list[str]:
    """The means themselves; of many methods, the highest and the lowest."""
    found = {}
    for task, method in product(comparison.tasks_of(measure), comparison.methods):
        case = Case(method, task)
        if measure.network != EACH:
            found[str(case)] = comparison.sample(method, measure, task)
        for network in (
            networks_with(comparison, method, measure) if measure.network == EACH else ()
        ):
            name = f"the {network} encoder" + (f" of {case}" if comparison.methods[1:] else "")
            found[name] = comparison.sample(method, measure.of(network), task)
    samples = {case: sample for case, sample in found.items() if sample is not None}
    digits = digits_for(*samples.values())
    shown = [
        f"{mean_and_error(samples[case], digits).typeset}{measure.unit} for {case}"
        for case in sorted(samples, key=lambda case: -mean(samples[case]))
    ]
    if len(shown) > _MOST_NAMED:
        return [f"The {measure.title} is lowest at {shown[-1]}, and highest at {shown[0]}."]
    return [f"The {measure.title} is {joined(shown)}."] if shown else []
