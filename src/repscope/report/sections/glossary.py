"""What the page's words mean, for a reader who has seen neither paper."""

from collections.abc import Iterable
from typing import NamedTuple

from repscope.analysis.statistics.intervals import SIGNIFICANCE
from repscope.report.data.comparison import Comparison


class Meaning(NamedTuple):
    """A metric in plain words."""

    subject: str
    """Completes "holds more about …"."""
    question: str
    explanation: str


MEANINGS = {
    "level": Meaning(
        "the level",
        "Which training level is this?",
        "A level is one fixed layout of the task. An encoder that can tell the training levels "
        "apart lets the agent memorise them, which does not help on new ones.",
    ),
    "value": Meaning(
        "the return to come",
        "How much reward is still to come?",
        "V is the discounted reward from this step to the end of the episode. Predicting it is "
        "the critic's job. The actor can choose well without it.",
    ),
    "inverse": Meaning(
        "the action taken",
        "Which action was just taken?",
        "Given the latents of two steps in a row, Z and Z′, can the action A between them be "
        "told? It is high when the encoder keeps what matters for acting.",
    ),
    "forward": Meaning(
        "the next step",
        "What comes next?",
        "How well one step's latent Z picks out the next one, Z′. It is high when the encoder "
        "keeps what lasts from step to step, whether or not that matters for acting.",
    ),
}

SCORE_NAMES = {"range": "score", "baseline": "relative return", "raw": "return"}
SCORE_MEANINGS = {
    "range": "The score is the return on the task's own scale, where 1 is {best}.",
    "baseline": "The relative return is the return over the baseline's mean on the same task and "
    "split.",
    "raw": "The return is the sum of an episode's rewards, not normalised.",
}
FLAGS = {
    "no_information": ("~", "no information: within 3 standard deviations of shuffled data"),
    "saturated": ("^", "saturated: at the most that these rows can show"),
    "mostly_repeats": ("=", "most rows are exact repeats, so all one-to-one encoders score alike"),
    "heavy_tails": (
        "!",
        "heavy tails: outliers set a variable's scale, which can hide information",
    ),
    "repeated_rows": ("r", "repeated rows: each set of copies counts as one row"),
    "serial_rows": (
        "t",
        "serial rows: following on in time passes for information, without groups",
    ),
}


def describe_test(comparison: Comparison) -> str:
    """The test behind every claim, with its correction where there is one."""
    test = (
        "a paired t-test over seeds" if comparison.manifest.test == "paired" else "Welch's t-test"
    )
    tests = len(comparison.baselines)
    return f"{test} at p < {SIGNIFICANCE}" + f", after Holm's correction for {tests} methods" * (
        tests > 1
    )


def describe_collapses(comparison: Comparison) -> str:
    """Which methods' means take in a run whose encoder has collapsed. Empty if none does."""
    listed = joined(f"{count} of {method}" for method, count in comparison.collapsed.items())
    return f"The means include runs whose encoder has collapsed: {listed}." if listed else ""


def joined(items: Iterable[str]) -> str:
    *rest, last = list(items) or [""]
    return f"{', '.join(rest)} and {last}" if rest else last
