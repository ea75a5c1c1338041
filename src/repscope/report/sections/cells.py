"""A table's cells: text for a reader, and the numbers behind it for a CSV file."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from string import ascii_lowercase

from repscope.analysis.statistics.intervals import Sample, mean, standard_error
from repscope.report.data.contrasts import Contrast

MISSING = "n/a"
ERRORS = "Numbers are means over seeds, ± their standard errors."


@dataclass(frozen=True)
class Cell:
    text: str
    numbers: dict[str, float | None] | None = None
    """By the suffix of their CSV column. None for a cell of words."""
    strong: bool = False
    caveats: tuple[str, ...] = ()
    """Sentences. Each becomes a mark on the cell, and a footnote of its table."""

    @property
    def typeset(self) -> str:
        """The text, with true minus signs in a number."""
        return self.text if self.numbers is None else re.sub(r"(?<!e)-(?=\d)", "−", self.text)

    def with_caveats(self, caveats: Iterable[str]) -> "Cell":
        return replace(self, caveats=tuple(dict.fromkeys([*self.caveats, *caveats])))


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    note: str = ""
    keys: int | None = field(default=None, kw_only=True)
    """How many columns name a row. By default, the leading ones of words."""

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def footnotes(self) -> dict[str, str]:
        """Each caveat's mark: a, b, … z, aa, bb, …"""
        caveats = dict.fromkeys(each for row in self.rows for cell in row for each in cell.caveats)
        return {text: ascii_lowercase[i % 26] * (1 + i // 26) for i, text in enumerate(caveats)}


def count(number: int) -> Cell:
    return Cell(str(number), {"": number})


def digits_for(*samples: Sample | None) -> int:
    """The decimals that show three figures of the largest mean, or two of its standard error."""
    given = [each for each in samples if each is not None]
    sizes = [max(abs(mean(each)), 10 * (standard_error(each) or 0)) for each in given]
    largest = max(sizes, default=0)
    return max(0, 2 - math.floor(math.log10(largest))) if largest > 1e-9 else 2


def mean_and_error(sample: Sample | None, digits: int = 2) -> Cell:
    """The mean ± its standard error. One seed gives the mean alone."""
    if sample is None:
        return Cell(MISSING, {})
    centre, error = float(mean(sample)), standard_error(sample)
    text = f"{centre:z.{digits}f}" + ("" if error is None else f" ± {error:.{digits}f}")
    return Cell(text, {"": centre, "standard error": error})


def difference(contrast: Contrast | None, *, percent: bool = False) -> Cell:
    """Of the two means, with the test's own interval, in their units or in percent of the other."""
    if contrast is None or (percent and not contrast.has_firm_base):
        return Cell(MISSING, {})
    scale, unit = (100 / float(mean(contrast.other)), "%") if percent else (1.0, "")
    digits = 0 if percent else digits_for(contrast.sample, contrast.other)
    value = scale * contrast.change
    if not contrast.test:
        return Cell(f"{value:+z.{digits}f}{unit}", {"": value})
    low, high = (scale * end for end in contrast.test.interval)
    while contrast.verdict and round(min(abs(low), abs(high)), digits) == 0:
        digits += 1  # so that an interval that leaves out 0 is seen to
    text = f"{value:+z.{digits}f}{unit} [{low:+.{digits}f}, {high:+.{digits}f}]"
    numbers = {"": value, "low": low, "high": high, "p": contrast.test.p}
    return Cell(text, dict(numbers), strong=bool(contrast.verdict))


def p_value(contrast: Contrast | None) -> Cell:
    if contrast is None or contrast.test is None:
        return Cell(MISSING, {})
    p = contrast.test.p
    text = "< 0.001" if p < 0.001 else f"{math.floor(1000 * p) / 1000:.3f}"  # never up to 0.050
    return Cell(text, {"": p}, strong=bool(contrast.verdict))


def joined(items: Iterable[object]) -> str:
    *rest, last = list(map(str, items)) or [""]
    return f"{', '.join(rest)} and {last}" if rest else last
