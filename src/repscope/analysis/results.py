"""What `measure` gives. The docs on metrics say what each field means.

Results of repscope 0.1.0 have nothing of probes or geometry, so those fields are not required.
"""

from typing import NotRequired, TypedDict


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
    heavy_tails: NotRequired[bool]
    repeated_rows: NotRequired[bool]
    serial_rows: NotRequired[bool]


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


Probes = dict[str, ProbeFields]


class MetricEntry(EstimateFields):
    compression: float | None
    across_episodes: NotRequired[float | None]
    probe: NotRequired[ProbeFields | None]


class FactorEntry(EstimateFields):
    features: list[float]
    gathered: float | None
    moves: NotRequired[list[float]]
    probe: NotRequired[ProbeFields | None]


class Disentangled(TypedDict):
    mig: float
    disentanglement: float
    completeness: float
    informativeness: float
    information: list[list[float]]
    """Nats, by factor and feature."""


class Disentanglement(TypedDict):
    factors: list[str]
    rows: int
    dependence: float
    encoders: dict[str, Disentangled]


class Geometry(TypedDict):
    effective_rank: float
    dormant_share: float


class LatentMap(TypedDict):
    """Some rows, on each encoder's first two principal components."""

    points: dict[str, list[list[float]]]
    """By encoder: the first coordinates, and the second."""
    variance: dict[str, float]
    level: list[int] | None
    value: list[float]
    action: list[float]
    """Its number if it is discrete, else its first entry."""
    discrete_action: bool


class Derived(TypedDict, total=False):
    value_given_level: EstimateFields
    forward_given_level: EstimateFields
    markov: float
    bound: float


Metrics = dict[str, dict[str, MetricEntry]]
"""By encoder and metric."""


class Measurement(TypedDict):
    rows: int
    rows_per_episode: float
    largest_return: float
    encoders: Metrics
    derived: dict[str, Derived]
    factors: NotRequired[dict[str, dict[str, FactorEntry]]]
    """By factor and encoder."""
    disentanglement: NotRequired[Disentanglement]
    targets: NotRequired[dict[str, Probes]]
    """By target and encoder."""
    layers: NotRequired[dict[str, dict[str, Probes]]]
    """By encoder, layer and metric."""
    geometry: NotRequired[dict[str, Geometry]]
    cka: NotRequired[dict[str, dict[str, float | None]]]
    map: NotRequired[LatentMap]
    notes: list[str]
