"""What `measure` gives. The manual's reference is made from these fields' docstrings."""

from typing import NotRequired

from typing_extensions import TypedDict  # pydantic cannot read typing's own on Python 3.11


class EstimateFields(TypedDict):
    """Those of an `Estimate`."""

    nats: float
    shuffled: float | None
    shuffled_deviation: float | None
    ceiling: float | None
    rows: int
    dropped: int
    repeats: float
    no_information: bool | None
    saturated: bool
    mostly_repeats: bool
    heavy_tails: bool
    ranked: bool
    repeated_rows: bool
    serial_rows: bool


class ProbeFields(TypedDict):
    """Those of a `Probe`."""

    nats: float
    low: float
    high: float
    linear: float
    ceiling: float
    accuracy: float | None
    chance: float | None
    r2: float | None
    rows: int
    groups: int
    model: str
    no_information: bool
    saturated: bool
    serial_rows: bool
    held_out_by: NotRequired[str]
    """`blocks` of time, or `rows`, if the data has no episodes to hold out. It may read high."""


Probes = dict[str, ProbeFields]
Lags = dict[str, dict[str, Probes]]


class NeighbourEntry(EstimateFields):
    compression: float | None
    """The same ratio as `compression`, from neighbours."""
    across_episodes: float | None
    """`nats` with a row's own episode left out. The excess is recognition of the episode."""


class Entry(TypedDict):
    nats: float | None
    """The held-out probe's figure. Null, with a note, if the rows cannot support a probe."""
    probe: ProbeFields | None
    """That `Probe` in full, with episodes as its groups."""


class MetricEntry(Entry):
    compression: float | None
    """I(Z; ·) / I(O; ·), clipped to [0, 1]. Null where the observation O shows no information."""
    neighbours: NeighbourEntry
    """The estimate of Garcin et al.: an `Estimate`, which counts recognising an episode too."""


class FactorEntry(Entry):
    neighbours: EstimateFields
    """An `Estimate` for the whole latent."""
    features: list[float]
    """I(Z[n]; factor) for each feature alone, from neighbours, on at most 1,024 of the rows."""
    gathered: float | None
    """The best three features' share of the sum of those. CMID should raise it for colour, and need
    not lower the whole. Null where the latent shows no information."""
    moves: NotRequired[list[float]]
    """For colour: each feature's mean absolute change, when only the colour is swapped."""


class Disentangled(TypedDict):
    mig: float
    disentanglement: float
    completeness: float
    informativeness: float
    information: list[list[float]]
    """Nats, by factor and feature."""


class Disentanglement(TypedDict):
    factors: list[str]
    """Their names."""
    rows: int
    """How many were scored."""
    dependence: float
    """The largest share of one factor's entropy that another explains. It should be near 0."""
    encoders: dict[str, Disentangled]
    """By encoder: `mig`, `disentanglement`, `completeness`, `informativeness`, `information`."""


class Geometry(TypedDict):
    effective_rank: float
    dormant_share: float


class LatentMap(TypedDict):
    """Some rows, on each encoder's first two principal components."""

    points: dict[str, list[list[float]]]
    """By encoder: the first coordinates, and the second."""
    variance: dict[str, float]
    """By encoder: those two components' share of it."""
    level: list[int] | None
    """Of each row."""
    value: list[float] | None
    """Its V."""
    action: list[float] | None
    """Its number if it is discrete, else its first entry."""
    discrete_action: bool
    """Which of the two that is."""


class Sums(TypedDict, total=False):
    markov: float
    """`inverse` + `forward`."""
    bound: float
    """`empirical_bound` for this encoder, with D from the measured episodes alone."""


class NeighbourSums(Sums, total=False):
    value_given_level: EstimateFields
    """I(Z; V | L): what is left once the level is known."""
    forward_given_level: EstimateFields
    """I(Z; Z′ | L), likewise."""


class Derived(Sums):
    neighbours: NeighbourSums
    """The same from neighbours, and two estimates that only they give."""


Metrics = dict[str, dict[str, MetricEntry]]
"""By encoder and metric."""


class Measurement(TypedDict):
    rows: int
    """n, as drawn."""
    rows_per_episode: float
    """Fewer is better, as steps of one episode resemble each other."""
    largest_return: float
    """In absolute value, among the measured episodes."""
    encoders: Metrics
    """By encoder and metric."""
    derived: dict[str, Derived]
    """By encoder."""
    factors: NotRequired[dict[str, dict[str, FactorEntry]]]
    """By factor and encoder."""
    disentanglement: NotRequired[Disentanglement]
    """Where there are factors."""
    targets: NotRequired[dict[str, Probes]]
    """By target and encoder."""
    lags: NotRequired[Lags]
    """By target, encoder and lag: the probe for that target so many steps earlier."""
    layers: NotRequired[dict[str, dict[str, Probes]]]
    """By encoder, layer and metric."""
    geometry: NotRequired[dict[str, Geometry]]
    """By encoder: `effective_rank` and `dormant_share`."""
    cka: NotRequired[dict[str, dict[str, float | None]]]
    """By encoder and encoder."""
    map: NotRequired[LatentMap]
    """512 rows on each encoder's first two principal components."""
    notes: list[str]
    """What was left out, or may mislead."""
