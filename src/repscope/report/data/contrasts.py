"""One quantity in two samples, with a t-test of their difference."""

from collections.abc import Iterable
from dataclasses import dataclass

from repscope.analysis.statistics.intervals import SIGNIFICANCE, Sample, mean
from repscope.analysis.statistics.t_tests import Difference, difference, holm


@dataclass(frozen=True)
class Contrast:
    sample: Sample
    other: Sample
    difference: Difference | None
    """None where there is no noise to test against."""
    p: float | None
    """After Holm's correction across methods."""

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < SIGNIFICANCE

    @property
    def verdict(self) -> int:
        """1 if significantly higher, −1 if significantly lower, and else 0."""
        return self.significant * (1 if self.higher else -1)

    @property
    def higher(self) -> bool:
        return bool(mean(self.sample) > mean(self.other))


def contrasts(
    pairs: Iterable[tuple[str, Sample | None, Sample | None]], *, paired: bool = False
) -> dict[str, Contrast]:
    """Each method's sample against another, where both exist."""
    whole = {method: (a, b) for method, a, b in pairs if a is not None and b is not None}
    found = {method: difference(*pair, paired=paired) for method, pair in whole.items()}
    adjusted = holm([each.p if each else None for each in found.values()])
    return {m: Contrast(*whole[m], found[m], p) for m, p in zip(whole, adjusted, strict=True)}
