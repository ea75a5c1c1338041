"""A table's cells: text for a reader, and the numbers behind it for a CSV file."""

import math
import re
from dataclasses import dataclass, field

from repscope.analysis.statistics.intervals import Sample, Statistic, interval, mean, standard_error
from repscope.analysis.statistics.t_tests import MOST_SEEDS
from repscope.report.data.contrasts import Contrast

MISSING = "n/a"


@dataclass(frozen=True)
class Cell:
    text: str
    numbers: dict[str, float | str | None] | None = None
    """By the suffix of their CSV column. None for a cell of words."""
    strong: bool = False

    @property
    def typeset(self) -> str:
        """The text, with true minus signs in a number."""
        return self.text if self.numbers is None else re.sub(r"-(?=\d)", "−", self.text)


@dataclass(frozen=True)
class Table:
    name: str
    """Of its files."""
    title: str
    header: list[str]
    rows: list[list[Cell]]
    note: str = ""
    brief: int | None = field(default=None, kw_only=True)
    """How many of the columns a terminal shows."""
    keys: int | None = field(default=None, kw_only=True)
    """How many columns name a row. By default, the leading ones of words."""


def count(number: int) -> Cell:
    return Cell(str(number), {"": number})


def mean_and_error(sample: Sample | None, digits: int = 2) -> Cell:
    """The mean ± its standard error. One seed gives the mean alone."""
    if sample is None:
        return Cell(MISSING, {})
    centre, error = float(mean(sample)), standard_error(sample)
    text = f"{centre:z.{digits}f}" + ("" if error is None else f" ± {error:.{digits}f}")
    return Cell(text, {"": centre, "standard error": error})


def with_interval(statistic: Statistic, *samples: Sample | None, form: str, unit: str = "") -> Cell:
    """A statistic with its 95% interval. One seed gives the statistic alone."""
    whole = [sample for sample in samples if sample is not None]
    if len(whole) < len(samples) or math.isnan(centre := float(statistic(*whole))):
        return Cell(MISSING, {})
    text = f"{centre:{form}}{unit}"
    if (bounds := interval(statistic, *whole)) is None:
        return Cell(text, {"": centre})
    low, high = map(float, bounds)
    top = "over +9999" if unit == "%" and high > 9999 else f"{high:{form}}"
    return Cell(f"{text} [{low:{form}}, {top}]", {"": centre, "low": low, "high": high})


def p_value(contrast: Contrast | None) -> Cell:
    if contrast is None or contrast.p is None:
        return Cell(MISSING, {})
    text = "< 0.001" if contrast.p < 0.001 else f"{contrast.p:.3f}"
    return Cell(text, {"": contrast.p}, strong=contrast.significant)


def difference(contrast: Contrast) -> Cell:
    """Of the two means, with the test's own 95% interval."""
    value = float(mean(contrast.sample) - mean(contrast.other))
    if not contrast.difference:
        return Cell(f"{value:+z.3f}", {"": value})
    low, high = contrast.difference.interval
    text = f"{value:+z.3f} [{low:+z.3f}, {high:+z.3f}]"
    return Cell(text, {"": value, "low": low, "high": high}, contrast.significant)


def seeds_needed(contrast: Contrast, tests: int) -> Cell:
    if not contrast.difference:
        return Cell(MISSING, {})
    needed = contrast.difference.seeds_needed(tests)
    return count(needed) if needed else Cell(f"> {MOST_SEEDS:,}", {})
