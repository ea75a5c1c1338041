"""What a report can be asked about: the name of a measure, and its meaning in words."""

from collections.abc import Iterable
from typing import NamedTuple

from repscope.errors import unknown

ROLES = ("actor", "critic")
EACH = "*"
"""In the place of a network: every network of a method, side by side."""
REFERENCES = ("untrained", "observation", "optimal_actor", "optimal_critic")
"""Measured beside a method's own encoders, to give their figures a scale."""
NEIGHBOURS = "_neighbours"
SAME_DATA = "_same_data"
"""Follows a metric that `repscope compare` measured on the pooled steps of all methods."""
SUBJECTS = {
    "level": "the level",
    "value": "the return",
    "inverse": "the action",
    "forward": "the next step",
}
"""What each of the four metrics is information about."""
MEANINGS = {
    "effective_rank": "The effective rank counts the directions in which a latent varies.",
    "dormant_share": "A unit is dormant if its activation is at most 2.5% of its layer's mean.",
    "mig": "MIG is high if one feature holds much more of a factor than any other does.",
}
FLAGS = {
    "no_information": ("~", "no information was found: the estimate is within its noise of 0"),
    "saturated": ("^", "the estimate is saturated: it is at the most that its sample can show"),
    "mostly_repeats": (
        "=",
        "the rows take only a few distinct values, so any encoder that keeps those apart scores "
        "alike",
    ),
    "heavy_tails": ("!", "a variable has heavy tails, whose outliers can hide information"),
    "repeated_rows": ("r", "rows are repeated, and each set of copies counts as one"),
    "serial_rows": (
        "t",
        "the rows are consecutive steps and have no groups, so the estimate may read high",
    ),
}
"""What an estimate can be flagged for, each with its mark in a terminal and its meaning."""
_TITLES = {
    "train": "training",
    "gap_return": "generalisation gap",
    "gap_score": "generalisation gap",
    "relative_gap_return": "generalisation gap",
    "score": "score while training",
    "mean_return": "return while training",
    "relative_mean_return": "relative return while training",
    "mig": "MIG",
    "markov": "Markov score",
}


class Measure(NamedTuple):
    """One kind of number that runs have, such as `critic/effective_rank`."""

    name: str
    network: str = ""
    layer: str = ""
    from_log: bool = False
    """Whether a run's figure is its log's mean at the end, as no run has this as a result."""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.network.strip(EACH), self.layer, self.name)))

    def of(self, network: str) -> "Measure":
        return self._replace(network=network)

    def field(self, suffix: str) -> "Measure":
        """Another number about the same estimate, such as `_neighbours` or `/accuracy`."""
        return self._replace(name=self.name + suffix)

    @property
    def is_raw_return(self) -> bool:
        """Such a measure has no common scale across tasks."""
        in_rewards = self.name.endswith(("return", "reward")) or self.name in (
            "gap",
            "empirical_bound",
        )
        return in_rewards and not self.name.startswith("relative_")

    @property
    def subject(self) -> str:
        """What it is information about, if it is a metric, a factor or a target.

        A probed target is a network's. That tells it from the `target_value` in SAC's log.
        """
        kind, _, variable = self.name.partition("_")
        is_probed = kind == "factor" or (kind == "target" and self.network and not self.from_log)
        if is_probed and "/" not in variable:
            return variable.replace("_", " ")
        return SUBJECTS.get(self.name, "")

    @property
    def title(self) -> str:
        """For a sentence, after "the"."""
        if self.name.endswith(SAME_DATA):
            metric = self._replace(name=self.name.removesuffix(SAME_DATA))
            return f"{metric.title} on the same observations"
        words = _TITLES.get(self.name) or " ".join(
            _TITLES[word] if word == "train" else word for word in self.name.split("_")
        )
        if self.subject:
            words = f"information about {self.subject}"
        if self.network not in ("", EACH):
            owner = self.network if self.network in ROLES else f"{self.network} encoder"
            words = f"{owner}'s {words}"
        return f"{words} in {self.layer}" if self.layer else words

    @property
    def unit(self) -> str:
        """To follow a number."""
        return " nats" if "information about" in self.title else ""

    @property
    def heading(self) -> str:
        """For a column or a panel."""
        if self.name.removesuffix(SAME_DATA) not in SUBJECTS:
            return self.title
        nats = self.title.replace("information", "nats")
        return nats if self.name == "level" else f"{nats} ({self.name})"


def find_measure(name: str, known: Iterable[Measure]) -> Measure:
    """The measure that a user means by `[NETWORK/][LAYER/]MEASURE`.

    Without a network, it is that of each. `actor` and `critic` also stand for a shared encoder.
    """
    known = sorted(known)
    options = {str(each.of(EACH)): each.of(EACH) for each in known if each.network}
    for each in known:
        networks = (each.network, *ROLES) if each.network == "shared" else (each.network,)
        options |= {str(each.of(network)): each.of(network) for network in networks}
    found = options.get(name) or options.get(name.replace("_", "/", 1))  # as `load_runs` has it
    if found is None:
        plain = [each for each in options if "/" not in each]
        raise unknown("measure", name, options if "/" in name else plain)
    return found
