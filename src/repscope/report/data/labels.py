"""What a report calls its methods. A name is plain text, but for maths that the user asked for."""

import re
from collections.abc import Callable, Mapping

from repscope.errors import UserError

_OPEN, _CLOSE = "\ue000", "\ue001"
"""Private-use characters, which carry maths through sentences, cells and legends."""


def check_labels(labels: Mapping[str, str], *, math: bool) -> None:
    """Maths must be what Matplotlib can set, which has no command that reaches outside it."""
    for method, label in labels.items():
        if not (label.strip() and "".join(label.split()).isprintable()):
            raise UserError(f"the label of {method} is blank, or has a control character.")
        if math and label.count("$") % 2:
            raise UserError(f"the label {label} opens maths with a $ that nothing closes.")
        for formula in label.split("$")[1::2] if math else ():
            from matplotlib.mathtext import MathTextParser

            try:
                MathTextParser("path").parse(f"${formula}$")
            except ValueError as error:
                cause = str(error).strip().splitlines()[-1].partition(": ")[2].split("  (")[0]
                raise UserError(f"cannot set the maths in the label {label}: {cause}") from None


def marked(label: str, *, math: bool) -> str:
    return re.sub(r"\$(.*?)\$", rf"{_OPEN}\1{_CLOSE}", label) if math else label


def has_math(text: str) -> bool:
    return _OPEN in text


def rendered(text: str, words: Callable[[str], str], formula: Callable[[str], str]) -> str:
    """The text, with its words and its formulas each put through a function."""
    parts = re.split(f"{_OPEN}(.*?){_CLOSE}", text)
    return "".join((formula if i % 2 else words)(part) for i, part in enumerate(parts))


def with_formulas_changed(text: str, change: Callable[[str], str]) -> str:
    return rendered(text, str, lambda formula: f"{_OPEN}{change(formula)}{_CLOSE}")


def as_text(text: str) -> str:
    """As the user typed it."""
    return rendered(text, str, "${}$".format)


def as_seen(text: str) -> str:
    """About as long as it looks, with one letter for each symbol of a formula."""
    return rendered(
        text, str, lambda formula: "w" * len(re.findall(r"\\[a-zA-Z]+|[^{}_^ ]", formula))
    )
