"""The measures that a report leads with."""

from repscope.components.settings import listed
from repscope.errors import UserError
from repscope.report.data.comparison import Comparison
from repscope.report.data.measures import EACH, ROLES, SUBJECTS, Measure, find_measure
from repscope.system.messages import warn

RETURNS, ENCODERS = "returns", "encoders"
"""Names for several measures at once: the test score with its gap, and the four metrics."""


def measures_called(comparison: Comparison, name: str) -> list[Measure]:
    """A name that no run has is refused."""
    if name == RETURNS:
        found = [comparison.score("test"), comparison.score("gap")]
        found = found if comparison.tasks_of(found[0]) == [None] else found[:1]
    elif name == ENCODERS:
        found = [Measure(metric, EACH) for metric in SUBJECTS]
    elif name == "test_score":
        found = [comparison.score("test")]
    else:
        measure = find_measure(name, comparison.samples.measures())
        is_result = _has_data(comparison, measure)
        found = [measure._replace(from_log=not is_result)]
    return [each for each in found if _has_data(comparison, each)]


def headline(comparison: Comparison) -> list[Measure]:
    """Those that were asked for. A study's report is still written if one is missing.

    Returns say little of one method alone, so what its encoders hold is added to them.
    """
    found: list[Measure] = []
    names = listed(comparison.manifest.headline)
    for name in names:
        try:
            found += measures_called(comparison, name)
        except UserError as error:
            warn(f"the report leaves out part of its headline: {error}")
    if not found or (names == [RETURNS] and len(comparison.methods) == 1):
        found = [*measures_called(comparison, RETURNS), *measures_called(comparison, ENCODERS)]
    return list(dict.fromkeys(found or comparison.samples.measures("result")[:4]))


def by_role(comparison: Comparison, measure: Measure) -> list[Measure]:
    """A measure of each network, as one measure for each part that a network plays."""
    if measure.network != EACH:
        return [measure]
    networks = {name for m in comparison.methods for name in networks_with(comparison, m, measure)}
    if networks & set(ROLES) and "shared" in networks:
        networks = networks - {"shared"} | set(ROLES)
    return [measure.of(network) for network in sorted(networks)]


def networks_with(comparison: Comparison, method: str, measure: Measure) -> list[str]:
    """Those of a method's own networks that have a measure."""
    own = dict.fromkeys([*comparison.encoders[method], *ROLES])
    return [each for each in own if comparison.samples.has(method, measure.of(each))]


def _has_data(comparison: Comparison, measure: Measure) -> bool:
    return any(
        comparison.by_seed(method, each, task)
        for each in by_role(comparison, measure)
        for method in comparison.methods
        for task in comparison.tasks
    )
